"""The settings of a whole graph."""

from __future__ import annotations

import operator
from typing import NamedTuple

from torchshim._tensor import dtypes


class Zero(NamedTuple):
    """The arguments of `enable_zero`."""

    stage: int
    shard_min_size: int
    restore: bool


class GraphConfig:
    """A graph's `config`. A change takes effect at the next call."""

    def __init__(self) -> None:
        self._microbatches = 1
        self._zero: Zero | None = None
        self._amp: dtypes.dtype | None = None

    def set_gradient_accumulation_steps(self, value: int) -> None:
        """Cut each batch into this many micro-batches, and update once by the mean of their gradients."""
        if operator.index(value) < 1:
            raise ValueError(f"the number of gradient accumulation steps must be at least 1, but is {value}")
        self._microbatches = operator.index(value)

    def enable_amp(self, mode: bool = True, *, dtype: dtypes.dtype = dtypes.float16) -> None:
        """Run `build` under `autocast`."""
        if dtype not in (dtypes.float16, dtypes.bfloat16):
            raise ValueError(f"enable_amp takes the dtype float16 or bfloat16, not {dtype}")
        self._amp = dtype if mode else None

    def enable_zero(self, mode: bool = True, *, stage: int = 2, shard_min_size: int = 1024,
                    shard_restore_level: int = 1) -> None:
        """Divide the optimizer state of each broadcast parameter among its ranks.

        Stage 2 also divides the accumulated gradient, and stage 3 the parameter, which is gathered while its module
        runs unless `shard_restore_level` is 0. No shard gets fewer than `shard_min_size` elements.
        """
        if stage not in (1, 2, 3) or shard_restore_level not in (0, 1, 2):
            raise ValueError("enable_zero takes a stage from 1 to 3 and a shard_restore_level from 0 to 2, but got "
                             f"{stage!r} and {shard_restore_level!r}")
        self._zero = Zero(stage, operator.index(shard_min_size), shard_restore_level > 0) if mode else None
