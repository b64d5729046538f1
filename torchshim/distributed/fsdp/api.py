"""The options of `FullyShardedDataParallel`."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence

from torchshim._catalog.records import constrained
from torchshim._tensor.dtypes import dtype as DType
from torchshim.nn.modules.batchnorm import _BatchNorm

__all__ = ["BackwardPrefetch", "CPUOffload", "FullOptimStateDictConfig", "FullStateDictConfig", "MixedPrecision",
           "OptimStateDictConfig", "OptimStateKeyType", "ShardedOptimStateDictConfig", "ShardedStateDictConfig",
           "ShardingStrategy", "StateDictConfig", "StateDictSettings", "StateDictType"]


class ShardingStrategy(enum.Enum):
    """What is divided among the ranks.

    FULL_SHARD frees whole parameters after the forward pass, and SHARD_GRAD_OP only after the backward pass. The two
    hybrids do the same within groups of ranks, each of which has a copy. NO_SHARD divides nothing.
    """

    FULL_SHARD, SHARD_GRAD_OP, NO_SHARD, HYBRID_SHARD, _HYBRID_SHARD_ZERO2 = range(1, 6)


class BackwardPrefetch(enum.Enum):
    """When PyTorch starts to gather the next module of a backward pass."""

    BACKWARD_PRE, BACKWARD_POST = 1, 2


@constrained(unsupported={"keep_low_precision_grads": "A gradient has the dtype of its parameter."},
             differences="Gradients travel in `reduce_dtype`, and 16-bit ones are added up in float32.")
@dataclasses.dataclass
class MixedPrecision:
    """The dtypes in which a module computes, sends its gradients and keeps its buffers. The shards keep their own."""

    param_dtype: DType | None = None
    reduce_dtype: DType | None = None
    buffer_dtype: DType | None = None
    keep_low_precision_grads: bool = False
    cast_forward_inputs: bool = False
    cast_root_forward_inputs: bool = True
    _module_classes_to_ignore: Sequence[type] = (_BatchNorm,)  # a wrapping policy leaves these in float32


@dataclasses.dataclass
class CPUOffload:
    """Whether the shards, their gradients and so the optimizer's state stay on the CPU."""

    offload_params: bool = False


@constrained(differences="LOCAL_STATE_DICT is refused, and SHARDED_STATE_DICT always gives DTensors.")
class StateDictType(enum.Enum):
    """Whether a state dict has whole tensors or shards."""

    FULL_STATE_DICT, LOCAL_STATE_DICT, SHARDED_STATE_DICT = range(1, 4)


class OptimStateKeyType(enum.Enum):
    """Whether an optimizer's state dict refers to parameters by name or by number."""

    PARAM_NAME, PARAM_ID = 1, 2


@dataclasses.dataclass
class StateDictConfig:
    """Whether a model's state dict is moved to the CPU."""

    offload_to_cpu: bool = False


@dataclasses.dataclass
class FullStateDictConfig(StateDictConfig):
    """For whole tensors. With `rank0_only`, the other ranks get an empty dict."""

    rank0_only: bool = False


@dataclasses.dataclass
class ShardedStateDictConfig(StateDictConfig):
    """For shards."""


@dataclasses.dataclass
class OptimStateDictConfig:
    """Whether an optimizer's state dict is moved to the CPU."""

    offload_to_cpu: bool = True


@dataclasses.dataclass
class FullOptimStateDictConfig(OptimStateDictConfig):
    """For whole tensors. With `rank0_only`, the other ranks get an empty dict, and need none for loading."""

    rank0_only: bool = False


@dataclasses.dataclass
class ShardedOptimStateDictConfig(OptimStateDictConfig):
    """For shards."""


@dataclasses.dataclass
class StateDictSettings:
    """The form of a model's and its optimizer's state dicts."""

    state_dict_type: StateDictType
    state_dict_config: StateDictConfig
    optim_state_dict_config: OptimStateDictConfig
