"""Batch normalisation layers."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._catalog.missing import module_getattr
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F, init
from torchshim.nn.modules.lazy import LazyModuleMixin
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter, UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "LazyBatchNorm1d", "LazyBatchNorm2d", "LazyBatchNorm3d"]


class _NormBase(Module):  # pylint: disable=abstract-method
    """What batch and instance normalisation share: a scale, a shift and running statistics for each channel."""

    _version = 2  # state dicts of version 1 have no num_batches_tracked
    _input_ranks: tuple[int, ...]
    weight: Any
    bias: Any
    running_mean: Any
    running_var: Any
    num_batches_tracked: Any

    def __init__(self, num_features: int, eps: float = 1e-05, momentum: float | None = 0.1, affine: bool = True,
                 track_running_stats: bool = True, device: Any = None, dtype: Any = None, *, bias: bool = True) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        for name, wanted in (("weight", affine), ("bias", affine and bias)):
            self.register_parameter(name, self._new_vector(True, device=device, dtype=dtype) if wanted else None)
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, self._new_vector(False, device=device, dtype=dtype) if track_running_stats
                                 else None)
        self.register_buffer("num_batches_tracked", torch.zeros((), dtype=torch.int64, device=device)
                             if track_running_stats else None)
        self.reset_parameters()

    def _new_vector(self, learned: bool, **options: Any) -> Any:
        vector = torch.empty(self.num_features, **options)
        return Parameter(vector) if learned else vector

    def reset_running_stats(self) -> None:
        """Forget every batch seen so far."""
        if self.track_running_stats:
            init.zeros_(self.running_mean)
            init.ones_(self.running_var)
            init.zeros_(self.num_batches_tracked)

    def reset_parameters(self) -> None:
        """Reset the running statistics, the scale to 1 and the shift to 0."""
        self.reset_running_stats()
        if self.affine:
            init.ones_(self.weight)
            if self.bias is not None:
                init.zeros_(self.bias)

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._input_ranks:
            accepted = " or ".join(f"{rank}D" for rank in self._input_ranks)
            raise ValueError(f"{type(self).__name__} takes a {accepted} input, but got a {input.ndim}D one")

    def extra_repr(self) -> str:
        return (f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine}, "
                f"bias={self.bias is not None}, track_running_stats={self.track_running_stats}")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, local_metadata: Any, *args: Any) -> None:
        if self.track_running_stats and (local_metadata.get("version") or 1) < 2:
            count = self.num_batches_tracked
            state_dict.setdefault(prefix + "num_batches_tracked",
                                  torch.tensor(0) if count is None or count.is_meta else count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args)


class _BatchNorm(_NormBase):
    def _count_batch(self) -> Any:
        """Count a training batch, and return its weight in the running statistics."""
        if self.training and self.track_running_stats and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:
                count = self.num_batches_tracked
                return 1 / (count.double() if torch.compiler.is_compiling() else float(count))
        return self.momentum or 0.0

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        momentum, mean, variance = self._count_batch(), self.running_mean, self.running_var
        if self.training and not self.track_running_stats:
            mean = variance = None
        return F.batch_norm(input, mean, variance, self.weight, self.bias,
                            self.training or mean is None and variance is None, momentum, self.eps)


class _LazyNormBase(LazyModuleMixin, _NormBase):  # pylint: disable=abstract-method
    def __init__(self, eps: float = 1e-05, momentum: float | None = 0.1, affine: bool = True,
                 track_running_stats: bool = True, device: Any = None, dtype: Any = None, *, bias: bool = True) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def _new_vector(self, learned: bool, **options: Any) -> Any:
        return (UninitializedParameter if learned else UninitializedBuffer)(**options)

    def reset_parameters(self) -> None:
        if self.num_features and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:  # pylint: disable=arguments-differ
        if self.has_uninitialized_params():
            self.num_features = input.shape[1]
            for vector in filter(is_lazy, (self.weight, self.bias, self.running_mean, self.running_var)):
                vector.materialize((self.num_features,))
            self.reset_parameters()


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of (batch, channels) or (batch, channels, length) over the batch."""

    _input_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of (batch, channels, height, width) over the batch."""

    _input_ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Normalises each channel of (batch, channels, depth, height, width) over the batch."""

    _input_ranks = (5,)


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    """Becomes `BatchNorm1d` at its first call, and takes `num_features` from that input."""

    cls_to_become = BatchNorm1d
    _input_ranks = BatchNorm1d._input_ranks


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    """Becomes `BatchNorm2d` at its first call, and takes `num_features` from that input."""

    cls_to_become = BatchNorm2d
    _input_ranks = BatchNorm2d._input_ranks


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    """Becomes `BatchNorm3d` at its first call, and takes `num_features` from that input."""

    cls_to_become = BatchNorm3d
    _input_ranks = BatchNorm3d._input_ranks


__getattr__ = module_getattr(__name__)  # for SyncBatchNorm, which needs `torchshim.distributed`
