"""FastMoE's path to `ZeroGate`."""

from torchshim.moe._gates import ZeroGate

__all__ = ["ZeroGate"]
