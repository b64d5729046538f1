"""FastMoE's path to `SwitchGate`."""

from torchshim.moe._gates import SwitchGate

__all__ = ["SwitchGate"]
