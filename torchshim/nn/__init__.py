"""Neural network layers."""

from torchshim.nn.parameter import Parameter
