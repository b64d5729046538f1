"""Mixtures of experts that are spread over ranks, with FastMoE's interface. See docs/experts.md."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.moe._gates import BaseGate, GShardGate, NaiveGate, NoisyGate, SwitchGate, ZeroGate
from torchshim.moe._layer import FMoE, FMoETransformerMLP
from torchshim.moe._linear import FMoELinear
from torchshim.moe._parallel import DistributedGroupedDataParallel
from torchshim.moe._state import full_state_dict, load_full_state_dict

__all__ = ["BaseGate", "DistributedGroupedDataParallel", "FMoE", "FMoELinear", "FMoETransformerMLP", "GShardGate",
           "NaiveGate", "NoisyGate", "SwitchGate", "ZeroGate", "full_state_dict", "load_full_state_dict"]

_common("torch.moe", "PyTorch has no such namespace. The names are FastMoE's, and docs/experts.md describes them.")
_populate(globals())
