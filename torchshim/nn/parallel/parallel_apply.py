"""Calling a module on each of several devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim import cuda
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.module import Module

__all__ = ["parallel_apply"]


@constrained(differences="The modules are called one after another in the calling thread, which records their work.")
def parallel_apply(modules: Sequence[Module], inputs: Sequence[Any], kwargs_tup: Sequence[dict[str, Any]] | None = None,
                   devices: Sequence[Any] | None = None) -> list[Any]:
    """Each module's result on its own arguments, with its device (by default that of its input) as the current one."""
    count = len(modules)
    if any(item is not None and len(item) != count for item in (inputs, kwargs_tup, devices)):
        raise AssertionError(f"inputs, kwargs_tup and devices must have an entry for each of the {count} modules")
    results = []
    for index, module in enumerate(modules):
        arguments = inputs[index] if isinstance(inputs[index], (tuple, list)) else (inputs[index],)
        device = devices[index] if devices else None
        if device is None:
            device = next((item.device for item in arguments if isinstance(item, Tensor) and item.is_cuda), None)
        try:
            with cuda.device(device):
                results.append(module(*arguments, **(kwargs_tup[index] if kwargs_tup else {})))
        except Exception as error:
            error.add_note(f"Raised in replica {index} on device {device}.")
            raise
    return results
