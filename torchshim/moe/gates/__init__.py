"""FastMoE's path to the gates."""

from torchshim.moe._gates import BaseGate, GShardGate, NaiveGate, NoisyGate, SwitchGate, ZeroGate

__all__ = ["BaseGate", "GShardGate", "NaiveGate", "NoisyGate", "SwitchGate", "ZeroGate"]
