"""Copies of a module on several devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._ops.training import replicas
from torchshim._ops.training.device_sums import sum_over_devices
from torchshim._tensor.tensor import Tensor
from torchshim.autograd.function import Function
from torchshim.nn.modules.module import Module

__all__ = ["replicate"]

# pylint: disable=abstract-method,arguments-differ


class _SumOverDevices(Function):
    """The sum of vectors on different devices, on the first."""

    @staticmethod
    def forward(ctx: Any, *flats: Tensor) -> Tensor:  # type: ignore[override]
        ctx.devices = [item.device for item in flats]
        return sum_over_devices(flats)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(grad.to(device) for device in ctx.devices)


class _Broadcast(Function):
    """Copies of tensors of one dtype for each device in turn. Their gradients return in one sum over the devices."""

    @staticmethod
    def forward(ctx: Any, devices: Sequence[Any], *tensors: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        ctx.set_materialize_grads(False)
        copies = tuple(item.to(device) for device in devices for item in tensors)
        ctx.devices, ctx.dtype = [item.device for item in copies[::len(tensors)]], tensors[0].dtype
        ctx.shapes = [item._layout.shape for item in tensors]
        return copies

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        count = len(ctx.shapes)
        used = [place for place in range(count) if any(grad is not None for grad in grads[place::count])]
        if not used:
            return (None,) * (1 + count)
        flats: dict[Any, Tensor] = {}
        for first, device in zip(range(0, len(grads), count), ctx.devices):
            pieces = [torch.zeros(ctx.shapes[place], dtype=ctx.dtype, device=device) if grads[first + place] is None
                      else grads[first + place] for place in used]
            flat = replicas.pack(pieces, torch.promote_types(ctx.dtype, torch.float32))
            flats[device] = flats[device] + flat if device in flats else flat
        totals = dict(zip(used, replicas.unpack(_SumOverDevices.apply(*flats.values()), None,
                                                tuple(ctx.shapes[place] for place in used), ctx.dtype)))
        return None, *map(totals.get, range(count))


def _copies(network: Module, devices: Sequence[Any], detach: bool) -> list[dict[int, Any]]:
    """For each device, the copy of every parameter and buffer by the original's id."""
    found: list[dict[int, Any]] = [{} for _ in devices]
    trained: dict[Any, list[Tensor]] = {}
    for item in (*network.parameters(), *network.buffers()):
        if item.requires_grad and not detach and devices:
            trained.setdefault(item.dtype, []).append(item)
        else:
            for table, device in zip(found, devices):
                table[id(item)] = (item.detach() if detach else item).to(device)
    for tensors in trained.values():
        copies = iter(_Broadcast.apply(devices, *tensors))
        for table in found:
            table.update(zip(map(id, tensors), copies))
    return found


def _replica(network: Module, copies: dict[int, Any]) -> Module:
    # By identity, so that tied tensors and shared modules stay so.
    copies.update((id(module), object.__new__(type(module))) for module in network.modules())
    for module in network.modules():
        parameters, buffers, children = ({name: copies.get(id(item)) for name, item in table.items()}
                                         for table in (module._parameters, module._buffers, module._modules))
        # The copied parameters are results on the tape, so they become plain attributes.
        copies[id(module)].__dict__.update(module.__dict__, **parameters, _parameters={}, _former_parameters=parameters,
                                           _buffers=buffers, _modules=children, _is_replica=True)
    return copies[id(network)]


def replicate(network: Module, devices: Sequence[Any], detach: bool = False) -> list[Module]:
    """A copy of a module for each device. Unless detached, the copies' gradients add up in the original's."""
    return [_replica(network, copies) for copies in _copies(network, devices, detach)]
