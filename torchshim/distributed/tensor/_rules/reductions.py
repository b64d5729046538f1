"""Reductions. Over a sharded dimension each rank reduces its piece, and only those results travel."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim import linalg
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.tensor import Tensor, wrap_dim
from torchshim.distributed.tensor._calls import (
    Call, all_but, cuts_along, is_occupied, narrowed, rule_for, settled, widened)
from torchshim.distributed.tensor._dtensor import DTensor, from_piece, twin_of
from torchshim.distributed.tensor._geometry import REPLICATE, SHARDS, SUM
from torchshim.distributed.tensor._plans import Rule
from torchshim.distributed.tensor._rules.pointwise import pointwise
from torchshim.distributed.tensor.placement_types import Partial, Shard


def _dims(call: Call) -> list[int]:
    """The dimensions that a call reduces. Its arguments are checked on the way."""
    tensor, dim = call.first, call["dim"]
    like = call.local(twin_of(tensor))
    if isinstance(dim, (tuple, list)) and not dim:  # some take this for every dimension, and others for none
        return [] if (like[0] if isinstance(like, tuple) else like).shape == tensor.shape else list(range(tensor.ndim))
    if dim is None or isinstance(dim, bool) or not tensor.ndim:
        return list(range(tensor.ndim))
    return [wrap_dim(item, tensor.ndim) for item in (dim if isinstance(dim, (tuple, list)) else (dim,))]


def _result(call: Call, dims: list[int]) -> list[Any]:
    return [label for label in all_but(call.first.ndim, *dims) if label is not None or call.get("keepdim")]


def _over_whole(call: Call, dims: list[int]) -> Any:
    """Reduce dimensions that are whole, or are made so."""
    return call.run(Rule([all_but(call.first.ndim, *dims)], _result(call, dims)))


def is_cut(tensor: DTensor, dims: Any) -> bool:
    """Whether some of these dimensions are sharded."""
    return any(cuts_along(tensor, dim) for dim in dims)


def _can_stage(tensor: DTensor, dims: list[int]) -> bool:
    return is_cut(tensor, dims) and all(is_occupied(tensor, dim) for dim in dims)


def _in_two_stages(tensor: DTensor, dims: list[int], keepdim: bool, reduce: Any) -> DTensor:
    """`reduce(input, dims, keepdim)` of each piece, and then of the results of all the pieces."""
    tensor = settled(tensor)
    mesh, shape = tensor._mesh, list(tensor.shape)
    for dim in dims:
        shape[dim] = math.prod(mesh.size(cut.axis) for cut in cuts_along(tensor, dim))
    cut = [isinstance(item, SHARDS) and item.dim in dims for item in tensor._placements]
    each = from_piece(reduce(tensor._piece_from(tensor, tensor._placements), dims, True), mesh,
                      tuple(Shard(item.dim) if across else item  # type: ignore[attr-defined]
                            for item, across in zip(tensor._placements, cut)), shape)
    return reduce(each.redistribute(placements=[REPLICATE if across else item
                                                for item, across in zip(each._placements, cut)]), dims, keepdim)


def _is_linear(call: Call) -> bool:
    dtype = call["dtype"]
    return dtype is None or dtype.is_floating_point and call.first.is_floating_point()


@rule_for("sum nansum count_nonzero")
def _sum(call: Call) -> Any:
    dims, tensor = _dims(call), call.first
    dtype = call.get("dtype") or tensor.dtype
    if dtype.is_floating_point and dtype.itemsize < 4 and call.name != "count_nonzero" and is_cut(tensor, dims):
        wide = call.function(tensor.to(dtype).float(), dims, call["keepdim"])
        return narrowed(wide, call, dtype)
    linear = call.name == "sum" and _is_linear(call)
    return call.run(Rule([range(tensor.ndim)], _result(call, dims), (0,) if linear else ()))


def as_average(total: DTensor, count: Any, source: DTensor) -> DTensor:
    """A sum over the shards of `source`, divided by a count. As in PyTorch, each rank's term is then its own mean."""
    mean = total / count
    if mean._mesh._balanced:
        return mean
    return mean.redistribute(placements=[Partial("avg") if new == SUM and isinstance(old, SHARDS) else new
                                         for old, new in zip(source._placements, mean._placements)])


@rule_for("mean")
def _mean(call: Call) -> Any:
    dims, tensor = _dims(call), call.first
    if not is_cut(tensor, dims):
        return call.run(Rule([all_but(tensor.ndim, *dims)], _result(call, dims), (0,) if _is_linear(call) else ()))
    dtype, count = call["dtype"] or tensor.dtype, math.prod(tensor.shape[dim] for dim in dims)
    mean = as_average(widened(tensor.to(dtype)).sum(dims, call["keepdim"]), count, tensor)
    return mean if mean.dtype is dtype else settled(mean).to(dtype)


@rule_for("any all")
def _logical(call: Call) -> Any:
    dims = _dims(call)
    if not is_cut(call.first, dims):
        return _over_whole(call, dims)
    return _in_two_stages(call.first, dims, call["keepdim"], call.function)


@rule_for("prod")
def _product(call: Call) -> Any:
    dims = _dims(call)
    if not is_cut(call.first, dims):
        return _over_whole(call, dims)

    def multiply(tensor: Tensor, axes: list[int], keepdim: bool) -> Tensor:
        for axis in sorted(axes, reverse=True):
            tensor = tensor.prod(axis, keepdim, dtype=call["dtype"])
        return tensor

    return _in_two_stages(call.first, dims, call["keepdim"], multiply)


def extreme(tensor: DTensor, dims: list[int], keepdim: bool, largest: bool = True) -> Tensor:
    """`amax` or `amin` over sharded dimensions. Ties share the gradient evenly, whichever ranks hold them."""
    tensor = settled(tensor)
    with grad_enabled(False):
        peak = _in_two_stages(tensor, dims, True, torch.amax if largest else torch.amin)
    if mode.grad and tensor.requires_grad:
        with grad_enabled(False):
            ties = ((tensor == peak) | tensor.isnan()).to(tensor.dtype)
            shares = ties / ties.sum(dims, True)
        result = settled((tensor * shares).sum(dims, True))
        result.data.copy_(peak)  # the sum has the right gradient, but is rounded, and NaN next to an infinity
        peak = result
    return peak if keepdim else peak.squeeze(dims).clone()


@rule_for("amax amin max min")
def _extreme(call: Call) -> Any:
    if len(call.tensors) > 1:
        return pointwise(call)
    dims = _dims(call)
    if not _can_stage(call.first, dims) or call.name in ("max", "min") and call["dim"] is not None:
        return _over_whole(call, dims)
    return extreme(call.first, dims, call["keepdim"], call.name.endswith("max"))


@rule_for("argmax argmin aminmax nanmean median nanmedian mode kthvalue")
def _selecting(call: Call) -> Any:
    return _over_whole(call, _dims(call))


def shift_for_exp(tensor: DTensor, dims: list[int]) -> Tensor:
    """The largest elements, without history, or zero where they are infinite."""
    peak = tensor.detach().amax(dims, True)
    return peak.masked_fill(peak.isinf(), 0)


@rule_for("logsumexp")
def _logsumexp(call: Call) -> Any:
    dims, tensor = _dims(call), call.first
    if not _can_stage(tensor, dims) or not tensor.is_floating_point():
        return _over_whole(call, dims)
    wide = widened(settled(tensor))
    shift = shift_for_exp(wide, dims)
    result = (wide - shift).exp().sum(dims, True).log() + shift
    return narrowed(result if call["keepdim"] else result.squeeze(dims), call, tensor.dtype)


@rule_for("vector_norm norm")
def _norm(call: Call) -> Any:
    tensor, order = call.first, call.get("ord", call.get("p"))
    dims = _dims(call)
    of_matrix = call.name == "norm" and "ord" in call.parameters and len(dims) == 2 and order not in (None, "fro")
    order = 2 if order in (None, "fro") else order
    if not _can_stage(tensor, dims) or of_matrix or order == "nuc" or -math.inf < order < 1:
        return _over_whole(call, dims)
    tensor = tensor.to(call["dtype"] or tensor.dtype)
    if math.isinf(order):
        return extreme(tensor.abs(), dims, call["keepdim"], order > 0)
    norm = _in_two_stages(widened(tensor), dims, call["keepdim"],
                          lambda input, axes, keepdim: linalg.vector_norm(input, order, axes, keepdim))
    return narrowed(norm, call, tensor.dtype.to_real())


@rule_for("var std var_mean std_mean")
def _variance(call: Call) -> Any:
    dims, tensor = _dims(call), call.first
    if not is_cut(tensor, dims) or tensor.is_complex():
        return _over_whole(call, dims)
    unbiased = call["dim"] if isinstance(call["dim"], bool) else call["unbiased"]
    correction = call["correction"] if call["correction"] is not None else 1 if unbiased is None else int(unbiased)
    freedom, wide = math.prod(tensor.shape[dim] for dim in dims) - correction, widened(settled(tensor))
    if freedom <= 0:
        return _over_whole(call, dims)
    mean = settled(wide.mean(dims, True))
    if call.name.startswith("std"):  # a norm's gradient at zero is zero, where that of a root is not finite
        spread = linalg.vector_norm(wide - mean, 2, dims, call["keepdim"]) / math.sqrt(freedom)
    else:
        spread = settled((wide - mean).square().sum(dims, call["keepdim"])) / freedom
    if not call.name.endswith("_mean"):
        return spread.to(tensor.dtype)
    return spread.to(tensor.dtype), (mean if call["keepdim"] else mean.squeeze(dims)).to(tensor.dtype)
