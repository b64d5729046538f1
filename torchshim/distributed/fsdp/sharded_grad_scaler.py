"""Loss scaling where each rank sees only a part of the gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchshim._tensor.tensor import wrap_host
from torchshim.amp.grad_scaler import GradScaler
from torchshim.distributed._c10d.collectives import all_reduce
from torchshim.distributed._c10d.group import ProcessGroup

__all__ = ["ShardedGradScaler"]


class ShardedGradScaler(GradScaler):
    """A `GradScaler` that skips a step on all ranks of `process_group` if a gradient overflowed on any."""

    def __init__(self, device: str = "cuda", init_scale: float = 2.0 ** 16, backoff_factor: float = 0.5,
                 growth_factor: float = 2.0, growth_interval: int = 2000, enabled: bool = True,
                 process_group: ProcessGroup | None = None) -> None:
        super().__init__(device, init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self.process_group = process_group

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the scale now. Every rank must call this."""
        super().unscale_(optimizer)
        if self._enabled:
            progress = self._progress[id(optimizer)]
            progress.flags = [wrap_host(np.array(progress.overflowed()))]
            all_reduce(progress.flags[0], group=self.process_group)
