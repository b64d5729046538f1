"""The operators of `aten` that no public function matches, written with those that there are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor, wrap_dim


def _to_copy(input: Tensor, *, layout: Any = None, pin_memory: bool | None = None, **options: Any) -> Tensor:
    del pin_memory
    if layout not in (None, input.layout):
        raise RuntimeError(f"a copy keeps the layout {input.layout}, but {layout} was asked for. Use to_sparse() or "
                           "to_dense().")
    return input.to(copy=True, **options)


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    if not input.ndim:
        raise IndexError("a tensor without dimensions cannot be sliced")
    return input[(*[slice(None)] * wrap_dim(dim, input.ndim), slice(start, end, step))]


def _index(input: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return input[tuple(slice(None) if item is None else item for item in indices)]


def _sparse_mm_reduce(input: Tensor, other: Tensor, reduce: str) -> tuple[Tensor, Tensor]:
    """The second result is scratch space of PyTorch's backward pass, and empty where there is none."""
    return torch.sparse.mm(input, other, reduce), torch.empty(0, dtype=torch.int64, device=other.device)


def _softmax(name: str) -> Callable[..., Tensor]:
    return lambda input, dim, half_to_float: getattr(input, name)(dim, dtype=torch.float32 if half_to_float else None)


KERNELS: dict[str, Callable[..., Any]] = {
    "_to_copy": _to_copy, "slice": _slice, "index": _index, "_sparse_mm_reduce_impl": _sparse_mm_reduce,
    "_softmax": _softmax("softmax"), "_log_softmax": _softmax("log_softmax"),
    "alias": lambda input: input[...],
    "_local_scalar_dense": lambda input: input.item(),
    "_pin_memory": lambda input, device=None: input.pin_memory(device),
    "_unsafe_view": lambda input, size: input.view(size),
    "_sparse_addmm": lambda *args, **kwargs: torch.sparse.addmm(*args, **kwargs),  # pylint: disable=unnecessary-lambda
    "split": lambda input, sizes, dim=0: input.split(sizes, dim),
}
