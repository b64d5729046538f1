"""FastMoE's path to `GShardGate`."""

from torchshim.moe._gates import GShardGate

__all__ = ["GShardGate"]
