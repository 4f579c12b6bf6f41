"""What happens around training: explanations, checkpoints, W&B media and throughput."""
