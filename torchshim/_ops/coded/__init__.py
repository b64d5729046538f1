"""Tensors of the dtypes that XLA lacks: `complex32` and the quantized ones. Each is held as plain integers."""
