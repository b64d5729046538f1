"""Process groups and their collectives, behind PyTorch's c10d interface."""
