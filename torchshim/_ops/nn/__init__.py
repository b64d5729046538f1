"""The kernels behind `nn.functional`, and those of the optimizers."""
