"""Turning samples into a batch."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import Tensor


def _numeric(item: Any) -> bool:
    return isinstance(item, (np.ndarray, np.generic)) and item.dtype.kind not in "SUO"


def _rebuilt(model: Any, contents: Any) -> Any:
    """A container like `model` with new contents, a dict or a list. A plain tuple becomes a list."""
    if isinstance(model, tuple):
        return type(model)(*contents) if hasattr(model, "_fields") else contents
    with contextlib.suppress(TypeError):
        if not isinstance(model, (MutableMapping, MutableSequence)):
            return type(model)(contents)
        result = copy.copy(model)  # a subclass may hold more than its items
        for key, item in contents.items() if isinstance(contents, dict) else enumerate(contents):
            result[key] = item
        return result
    return contents


def default_convert(data: Any) -> Any:
    """Turn the NumPy arrays in one sample into tensors."""
    if _numeric(data):
        return torch.as_tensor(data)
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: default_convert(item) for key, item in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _rebuilt(data, [default_convert(item) for item in data])
    return data


def _arrays(batch: Sequence[Any], **_: Any) -> Tensor:
    if not _numeric(batch[0]):
        raise TypeError(f"default_collate cannot make a tensor of arrays of {batch[0].dtype}")
    return torch.stack([torch.as_tensor(item) for item in batch])


default_collate_fn_map: dict[Any, Callable[..., Any]] = {
    Tensor: lambda batch, **_: torch.stack(list(batch)),
    np.ndarray: _arrays,
    (np.bool_, np.number, np.object_): lambda batch, **_: torch.as_tensor(batch),
    float: lambda batch, **_: torch.tensor(batch, dtype=torch.float64),
    int: lambda batch, **_: torch.tensor(batch),
    str: lambda batch, **_: batch,
    bytes: lambda batch, **_: batch,
}


def collate(batch: Sequence[Any], *, collate_fn_map: Mapping[Any, Callable[..., Any]] | None = None) -> Any:
    """Batch each field of the samples with the function for its type."""
    first, table = batch[0], collate_fn_map or {}
    handler = table.get(type(first)) or next((item for kind, item in table.items() if isinstance(first, kind)), None)
    if handler is not None:
        return handler(batch, collate_fn_map=table)
    if isinstance(first, Mapping):
        return _rebuilt(first, {key: collate([item[key] for item in batch], collate_fn_map=table) for key in first})
    if isinstance(first, Sequence):
        if len(set(map(len, batch))) > 1:
            raise RuntimeError("the samples of a batch hold sequences of different lengths, "
                               f"{sorted(set(map(len, batch)))}. Pass a collate_fn that pads them.")
        return _rebuilt(first, [collate(column, collate_fn_map=table) for column in zip(*batch)])
    raise TypeError(f"default_collate takes tensors, arrays, numbers, strings, and dicts or lists of them, but found "
                    f"{type(first).__name__}. Pass a collate_fn.")


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples into a batch with the same structure."""
    return collate(batch, collate_fn_map=default_collate_fn_map)
