"""Batch normalisation over the batches of several ranks."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._ops.training import replicas
from torchshim._tensor.aliasing import write_value
from torchshim._tensor.tensor import Tensor, host_array, value_of
from torchshim.distributed.nn.functional import all_gather
from torchshim.nn.modules.batchnorm import _BatchNorm
from torchshim.nn.modules.module import Module


@constrained(differences="It also trains on the CPU.")
class SyncBatchNorm(_BatchNorm):
    """In training, normalises each channel of (batch, channels, ...) over the batches of all ranks of a group.

    The batches may differ in size, and some may be empty. Outside a distributed job it is plain batch normalisation.
    """

    def __init__(self, num_features: int, eps: float = 1e-05, momentum: float | None = 0.1, affine: bool = True,
                 track_running_stats: bool = True, process_group: Any = None, device: Any = None, dtype: Any = None, *,
                 bias: bool = True) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2 or not input.shape[1]:
            raise ValueError(f"expected at least 2D input with at least one channel (got {list(input.shape)})")

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not dist.is_initialized() or dist.get_world_size(self.process_group) == 1:
            return super().forward(input)
        self._check_input_dim(input)
        momentum = self._count_batch()
        running: Any = (self.running_mean, self.running_var) if self.track_running_stats else (None, None)
        moments = all_gather(replicas.moments(input), self.process_group)
        # Reading the counts waits for the device, so it is left to a rank that has too few values by itself.
        if input.numel() < 2 * input.shape[1] and (count := sum(host_array(item)[0, 0] for item in moments)) < 2:
            raise ValueError(f"all ranks together have {count:g} values per channel, "
                             "too few for a variance in training. Use a larger batch, or eval().")
        output, *updated = replicas.normalize(input, torch.stack(moments), self.weight, self.bias, *running, momentum,
                                              self.eps)
        for target, new in zip(running, updated):
            write_value(target, value_of(new))
        return output

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """The module, with a `SyncBatchNorm` on the same tensors in the place of each batch normalisation layer."""
        result = module
        if isinstance(module, _BatchNorm):
            result = SyncBatchNorm(module.num_features, module.eps, module.momentum, module.affine,
                                   module.track_running_stats, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(result, name, getattr(module, name))
        for name, child in module.named_children():
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result
