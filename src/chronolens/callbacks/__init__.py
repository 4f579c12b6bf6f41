"""What happens around training: explanations, checkpoints, W&B media, throughput and memory."""
