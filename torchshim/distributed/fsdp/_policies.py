"""The options of `fully_shard` for precision and offloading."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.dtypes import dtype as DType
from torchshim._tensor.tensor import Tensor


@constrained(differences="Gradients travel in `reduce_dtype`, and 16-bit ones are added up in float32.")
@dataclasses.dataclass(frozen=True)
class MixedPrecisionPolicy:
    """The dtypes in which a module computes, sends its gradients and returns. The shards keep their own.

    Without `reduce_dtype`, gradients are sent as they were computed.
    """

    param_dtype: DType | None = None
    reduce_dtype: DType | None = None
    output_dtype: DType | None = None
    cast_forward_inputs: bool = True


@dataclasses.dataclass
class OffloadPolicy:
    """Keeps the shards on the device that computes."""


@constrained(ignored={"pin_memory": "It only changes the speed of copies."})
@dataclasses.dataclass
class CPUOffloadPolicy(OffloadPolicy):
    """Keeps the shards, their gradients and so the optimizer's state on the CPU."""

    pin_memory: bool = True


def cast_floats(item: Any, dtype: DType | None) -> Any:
    """The item with its floating tensors in `dtype`. A container in which nothing changes stays the same object."""
    if dtype is None:
        return item
    if isinstance(item, Tensor):
        return item.to(dtype) if item.dtype.is_floating_point and item.dtype is not dtype else item
    record = dataclasses.is_dataclass(item) and not isinstance(item, type)
    if isinstance(item, (list, tuple, dict)):
        entries = dict(item.items() if isinstance(item, dict) else enumerate(item))
    else:
        entries = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)} if record else {}
    changed = {key: new for key, entry in entries.items() if (new := cast_floats(entry, dtype)) is not entry}
    if not changed:
        return item
    if isinstance(item, tuple):
        return getattr(item, "_make", type(item))((entries | changed).values())
    result = copy.copy(item)
    for key, entry in changed.items():
        if isinstance(item, (list, dict)):
            result[key] = entry
        else:
            object.__setattr__(result, str(key), entry)
    return result
