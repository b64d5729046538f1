"""FastMoE's path to `FMoELinear`."""

from torchshim.moe._linear import FMoELinear

__all__ = ["FMoELinear"]
