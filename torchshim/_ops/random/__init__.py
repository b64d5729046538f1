"""Random tensors: the public functions, which check their arguments, and the two sources that draw for them."""
