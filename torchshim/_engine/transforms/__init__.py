"""Kernels that are derived from others, or from strides: gradients, batches and views."""
