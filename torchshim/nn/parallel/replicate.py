"""Copies of a module on several devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim.nn.modules.module import Module

__all__ = ["replicate"]


def _replica(network: Module, device: Any, detach: bool) -> Module:
    # By identity, so that tied tensors and shared modules stay so.
    copies: dict[int, Any] = {id(module): object.__new__(type(module)) for module in network.modules()}
    copies.update((id(item), (item.detach() if detach else item).to(device))
                  for item in (*network.parameters(), *network.buffers()))
    for module in network.modules():
        parameters, buffers, children = ({name: copies.get(id(item)) for name, item in table.items()}
                                         for table in (module._parameters, module._buffers, module._modules))
        # The copied parameters are results on the tape, so they become plain attributes.
        copies[id(module)].__dict__.update(module.__dict__, **parameters, _parameters={}, _former_parameters=parameters,
                                           _buffers=buffers, _modules=children, _is_replica=True)
    return copies[id(network)]


def replicate(network: Module, devices: Sequence[Any], detach: bool = False) -> list[Module]:
    """A copy of a module for each device. Unless detached, the copies' gradients add up in the original's."""
    return [_replica(network, device, detach) for device in devices]
