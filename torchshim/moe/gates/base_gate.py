"""FastMoE's path to `BaseGate`."""

from torchshim.moe._gates import BaseGate

__all__ = ["BaseGate"]
