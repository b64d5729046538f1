"""Pinning the tensors of a batch, for loaders that do so themselves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torchshim.utils.data._utils.collate import _rebuilt


def pin_memory(data: Any, device: Any = None) -> Any:
    """The batch with `pin_memory()` called on each part that has such a method."""
    if hasattr(data, "pin_memory"):
        return data.pin_memory()
    if isinstance(data, Mapping):
        return _rebuilt(data, {key: pin_memory(item, device) for key, item in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _rebuilt(data, [pin_memory(item, device) for item in data])
    return data
