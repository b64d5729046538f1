"""The kernels behind `nn.functional`."""
