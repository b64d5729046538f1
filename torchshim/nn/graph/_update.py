"""The update that ends a graph's call. Ranks hold different gradients, and must decide alike on skipping it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._ops.training.loss_scaling import unscale
from torchshim._tensor.tensor import Tensor
from torchshim.amp.grad_scaler import GradScaler, _inverse, _Progress
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed._c10d.world import world
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.nn.utils.clip_grad import clip_grad_norm_
from torchshim.optim.optimizer import Optimizer


def parameters_of(optimizers: Sequence[Optimizer]) -> list[Tensor]:
    """What some optimizers train, once each."""
    return list(dict.fromkeys(item for optimizer in optimizers for group in optimizer.param_groups
                              for item in group["params"]))


def _own_gradients(parameters: Sequence[Tensor]) -> list[Tensor]:
    """This rank's pieces of the gradients."""
    pieces = (getattr(item.grad, "_local_tensor", item.grad) for item in parameters if item.grad is not None)
    return [piece for piece in pieces if not piece.is_meta]


def _overflowed(scaler: GradScaler, parameters: Sequence[Tensor]) -> bool:
    """Take the scale out of the gradients and adapt it. Returns whether a gradient on any rank is not finite."""
    found = _Progress(unscale(_own_gradients(parameters), _inverse(scaler.get_scale()))).overflowed()
    if any(isinstance(item, DTensor) for item in parameters):
        found = any(gather_all(world().default, "nn.Graph's check for overflow", found))
    scaler._used, scaler._progress = True, {0: _Progress([torch.tensor(found, device="cpu")])}
    scaler.update()
    return found


def update(optimizers: Sequence[Optimizer], schedulers: Sequence[Any], scaler: GradScaler | None) -> None:
    """Step the optimizers and their schedulers, unless the scaler finds an overflow."""
    if scaler is not None and scaler.is_enabled() and _overflowed(scaler, parameters_of(optimizers)):
        return
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        if group.get("clip_grad_max_norm") is not None:
            clip_grad_norm_(group["params"], group["clip_grad_max_norm"], group.get("clip_grad_norm_type", 2.0))
    for stepper in (*optimizers, *schedulers):
        stepper.step()
