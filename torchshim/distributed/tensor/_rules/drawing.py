"""Random ops. Whatever the mesh, they give the numbers that a single process draws."""

from __future__ import annotations

import contextlib
from typing import Any

import torchshim as torch
from torchshim._tensor.generator import stream_for
from torchshim._tensor.modes import grad_enabled
from torchshim.distributed.tensor import _geometry, _random
from torchshim.distributed.tensor._calls import Call, replica, rule_for
from torchshim.distributed.tensor._distribute import from_whole
from torchshim.distributed.tensor._dtensor import twin_of


@rule_for("uniform_ normal_ random_ exponential_ cauchy_ geometric_ log_normal_ rand_like randn_like randint_like")
def _draw(call: Call) -> Any:
    """Each rank draws the whole tensor, as one process would, and keeps its piece."""
    tensor = call.first
    if len(call.tensors) > 1:
        return NotImplemented
    with grad_enabled(False):
        whole = call.local(torch.empty_like(twin_of(tensor), device=tensor.device))
    made = from_whole(whole, call.mesh, _geometry.reduced(tensor._placements))
    return tensor.copy_(made) if call.in_place else made.requires_grad_(whole.requires_grad)


@rule_for("trunc_normal_ orthogonal_ sparse_ eye_ dirac_")
def _initialize(call: Call) -> Any:
    """The functions of `nn.init` that look at the whole tensor."""
    with grad_enabled(False), contextlib.ExitStack() as stack:
        if call.name == "sparse_" and call.mesh._coordinate is not None and not call.first.is_meta:
            # On the CPU it places its zeros by the default stream, whichever generator it is given.
            stack.enter_context(_random.first_stream(call.mesh._whole_group(), call.name, stream_for("cpu")))
        return _draw(call)


@rule_for("dropout dropout_ dropout1d dropout2d dropout3d feature_dropout feature_dropout_")
def _dropout(call: Call) -> Any:
    """The mask is this rank's piece of the one that a single process would use."""
    tensor = call.first
    ones = torch.ones((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
    if not call["p"] or not call.get("training", call.get("train")):
        call.local(ones)
        return tensor
    mask = replica(call.local(ones.clone()), call.mesh)
    return tensor.mul_(mask) if call.in_place else tensor * mask
