"""Cutting a batch across devices, and joining the results. Tensors may lie within tuples, lists and dicts."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor

__all__ = ["gather", "scatter", "scatter_kwargs"]


def _rebuilt(like: Any, items: Any) -> Any:
    return type(like)(*items) if hasattr(like, "_fields") else type(like)(items)


def _as_device(device: Any) -> Any:
    return "cpu" if device == -1 else device


def _moved(item: Any, device: Any) -> Any:
    """`item` with all its tensors on one device."""
    if isinstance(item, Tensor) or hasattr(item, "batch_sizes"):  # a PackedSequence keeps those on the CPU
        return item.to(device)
    if isinstance(item, (tuple, list)):
        return _rebuilt(item, [_moved(part, device) for part in item])
    if isinstance(item, dict):
        moved = copy.copy(item)
        for key, part in item.items():
            moved[key] = _moved(part, device)
        return moved
    return item


def scatter(inputs: Any, target_gpus: Sequence[Any], dim: int = 0) -> Any:
    """A piece of `inputs` for each device, or for fewer if the batch is small. Other objects are shared by all."""
    if isinstance(inputs, Tensor):
        return tuple(piece.to(_as_device(device))
                     for piece, device in zip(inputs.chunk(len(target_gpus), dim), target_gpus))
    if not isinstance(inputs, (tuple, list, dict)) or not inputs:
        return [inputs] * len(target_gpus)
    parts = zip(*(scatter(item, target_gpus, dim) for item in (inputs.items() if isinstance(inputs, dict) else inputs)))
    return [_rebuilt(inputs, items) for items in parts]


def scatter_kwargs(inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, target_gpus: Sequence[Any],
                   dim: int = 0) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...]]:
    """The positional and the keyword arguments for each device."""
    pieces = scatter((tuple(inputs), kwargs or {}), target_gpus, dim) if inputs or kwargs else []
    return tuple(piece[0] for piece in pieces), tuple(dict(piece[1]) for piece in pieces)


def gather(outputs: Any, target_device: Any, dim: int = 0) -> Any:
    """The results of several devices joined along `dim` on one; -1 is the CPU. Scalars become a vector."""
    first = outputs[0]
    if isinstance(first, Tensor):
        pieces = [item.to(_as_device(target_device)) for item in outputs]
        if dim or any(item.ndim for item in pieces):
            return torch.cat(pieces, dim)
        warnings.warn("the outputs to gather are scalars, so they become a vector with an entry for each device")
        return torch.stack(pieces)
    if first is None:
        return None
    if not isinstance(first, (Mapping, tuple, list)):
        raise TypeError(f"cannot gather outputs of type {type(first).__name__}; return tensors, or tuples, lists or "
                        "dicts of them")
    if any(len(item) != len(first) for item in outputs):
        raise ValueError("the outputs of all devices must have the same number of entries")
    if isinstance(first, Mapping):
        return _rebuilt(first, [(key, gather([item[key] for item in outputs], target_device, dim)) for key in first])
    return _rebuilt(first, [gather(items, target_device, dim) for items in zip(*outputs)])
