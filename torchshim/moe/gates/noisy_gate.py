"""FastMoE's path to `NoisyGate`."""

from torchshim.moe._gates import NoisyGate

__all__ = ["NoisyGate"]
