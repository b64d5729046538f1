"""The kernels behind torchvision's native operators."""
