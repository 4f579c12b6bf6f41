"""What Hydra's sweepers and launchers lack."""
