"""FastMoE's path to `FMoE`."""

from torchshim.moe._gates import NaiveGate
from torchshim.moe._layer import FMoE, mark_module_parallel_comm

__all__ = ["FMoE", "NaiveGate", "mark_module_parallel_comm"]
