"""The path at which PyTorch first had `fully_shard`."""
