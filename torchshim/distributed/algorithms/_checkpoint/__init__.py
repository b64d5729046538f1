"""Recomputing activations, as a wrapper around modules. PyTorch has it at this path, and its users import it."""
