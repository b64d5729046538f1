"""FastMoE's path to `FMoETransformerMLP` and its experts."""

from torchshim.moe._layer import FMoETransformerMLP, _Perceptrons as _Expert

__all__ = ["FMoETransformerMLP", "_Expert"]
