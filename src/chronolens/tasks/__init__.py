"""One LightningModule for each thing that can be predicted."""
