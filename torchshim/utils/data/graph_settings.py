"""Sharding, shuffling and seeding all the steps of a DataPipe."""

from __future__ import annotations

import functools
import types
import warnings
from collections.abc import Iterator
from typing import Any

from torchshim import Generator, Tensor
from torchshim._catalog.missing import module_getattr
from torchshim._catalog.records import constrained
from torchshim.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe
from torchshim.utils.data.sampler import _draw_seed

__all__ = ["apply_random_seed", "apply_sharding", "apply_shuffle_settings"]

_OPAQUE = (str, bytes, int, float, Tensor, type, types.ModuleType, types.FunctionType)


def _held(item: Any) -> list[Any]:
    if isinstance(item, (dict, list, tuple, set)):
        return list(item.values() if isinstance(item, dict) else item)
    if isinstance(item, functools.partial):
        return [item.args, item.keywords]
    return list(getattr(item, "__dict__", {}).values())


def _steps(holder: Any, method: str) -> Iterator[Any]:
    """Each DataPipe within an object that has a method, the outer ones first."""
    waiting, seen = [holder], set()
    while waiting:
        if not isinstance(item := waiting.pop(), _OPAQUE) and id(item) not in seen:
            seen.add(id(item))
            if isinstance(item, (IterDataPipe, MapDataPipe)) and hasattr(item, method):
                yield item
            waiting += reversed(_held(item))


@constrained(unsupported={"sharding_group": "Ranks and workers share a stream as one group."})
def apply_sharding(datapipe: Any, num_of_instances: int, instance_id: int, sharding_group: Any = None) -> Any:
    """Tell each step that shards which share to keep."""
    del sharding_group
    for step in list(_steps(datapipe, "apply_sharding")):
        if len(list(_steps(step, "apply_sharding"))) > 1:
            raise RuntimeError(f"{step} would shard what is sharded already, and items would be lost. Keep one "
                               "sharding step on each path.")
        step.apply_sharding(num_of_instances, instance_id)
    return datapipe


def apply_shuffle_settings(datapipe: Any, shuffle: bool | None = None) -> Any:
    """Switch each step that shuffles on or off. If there is none to switch on, the result has one at its end."""
    if shuffle is None:
        return datapipe
    if shuffle and next(_steps(datapipe, "set_shuffle"), None) is None:
        warnings.warn("this DataPipe has no shuffle() to switch on, so a DataLoader keeps its order. Add that step.")
        datapipe = datapipe.shuffle()
    for step in list(_steps(datapipe, "set_shuffle")):
        step.set_shuffle(shuffle)
    return datapipe


def apply_random_seed(datapipe: Any, rng: Generator) -> Any:
    """Give each step that draws a seed of its own from a generator."""
    for step in list(_steps(datapipe, "set_seed")):
        step.set_seed(_draw_seed(rng))
    return datapipe


__getattr__ = module_getattr(__name__)
