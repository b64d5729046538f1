"""Kernels for tracing the custom operators of libraries, whose own kernels read values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._ops.training import row_groups
from torchshim._tensor.tensor import Tensor


def _counts(ends: Tensor) -> Tensor:
    return ends.long().diff(prepend=ends.new_zeros(1, dtype=torch.int64))


def _grouped_product(input: Tensor, weight: Tensor, offs: Tensor, axis: int = 0) -> Tensor:
    """Each run of rows, which ends at an entry of `offs`, times its own matrix. Later rows give zeros."""
    beyond = torch.arange(len(input), device=input.device) >= offs[-1]
    return torch.masked_fill(row_groups.product(input, weight, _counts(offs), axis), beyond[:, None], 0)


def _grouped_gradients(input: Tensor, weight: Tensor, offs: Tensor, grad_output: Tensor) -> tuple[Tensor, Tensor]:
    return _grouped_product(grad_output, weight, offs, 1), row_groups.outer_sums(input, grad_output, _counts(offs))


KERNELS: dict[str, Callable[..., Any]] = {"transformers::grouped_mm_fallback": _grouped_product,
                                          "transformers::grouped_mm_fallback_backward": _grouped_gradients}
