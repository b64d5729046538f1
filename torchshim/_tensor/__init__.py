"""Tensors: storage and views, dtypes and promotion, devices, random state, the tape and dispatch."""
