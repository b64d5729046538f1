"""FastMoE's path to `NaiveGate`."""

from torchshim.moe._gates import NaiveGate

__all__ = ["NaiveGate"]
