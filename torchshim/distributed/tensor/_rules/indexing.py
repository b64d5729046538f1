"""Ops that pick, place or reorder elements along some dimensions. The other dimensions keep their shards."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._ops.arguments import new_shape
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor, wrap_dim, wrap_host
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._calls import Call, all_but, cuts_along, is_occupied, mapped, rule_for
from torchshim.distributed.tensor._dtensor import twin_of
from torchshim.distributed.tensor._plans import Rule, Run
from torchshim.distributed.tensor._rules.views import viewed

_WHOLE = slice(None)


def _entries(call: Call) -> list[Any] | None:
    """An index with an entry for each dimension, if it has only numbers, slices, None and one tensor of positions."""
    tensor, index = call.first, call["index"]
    given = [mapped(item, lambda part: part if part.ndim else part.item())
             for item in (index if isinstance(index, tuple) else (index,))]
    positions = [item for item in given if isinstance(item, Tensor) and item.dtype in (dtypes.int64, dtypes.int32)]
    plain = [item for item in given if item is None or item is ... or isinstance(item, slice)
             or isinstance(item, numbers.Integral) and not isinstance(item, bool)]
    spare = tensor.ndim - sum(item is not None and item is not ... for item in given)
    dots = [place for place, item in enumerate(given) if item is ...]
    if len(positions) > 1 or len(plain) + len(positions) < len(given) or spare < 0 or len(dots) > 1:
        return None
    place = dots[0] if dots else len(given)
    return [*given[:place], *[_WHOLE] * spare, *given[place + 1:]]


@rule_for("__getitem__")
def _getitem(call: Call) -> Any:
    tensor, entries = call.first, _entries(call)
    if entries is None:
        return NotImplemented
    labels: list[Any] = []
    result: list[Any] = []
    for place, item in enumerate(entries):
        if item is None:
            result.append(None)
            continue
        dim, size = len(labels), tensor.shape[len(labels)]
        whole = isinstance(item, slice) and item.indices(size) == (0, size, 1)
        labels.append(dim if whole else None)
        result += ([f"position {axis}" for axis in range(item.ndim)] if isinstance(item, Tensor)
                   else labels[-1:] if isinstance(item, slice) else [])
        entries[place] = _WHOLE if whole else item
    call["index"] = tuple(entries)
    if len(call.tensors) == 1:
        return viewed(call, labels, result)
    return call.run(Rule([labels, [item for item in result if isinstance(item, str)]], result, (0,)))


@rule_for("__setitem__")
def _setitem(call: Call) -> Any:
    tensor, index, value = call.first, call["index"], call["value"]
    if not isinstance(value, (Tensor, numbers.Number)):
        return NotImplemented
    if isinstance(index, Tensor) and index.dtype is dtypes.bool_ and index.shape == tensor.shape and index.ndim:
        if isinstance(value, Tensor) and value.ndim:
            return NotImplemented
        tensor.masked_fill_(index, value)
        return None
    entries = _entries(call)
    if entries is None or any(isinstance(item, Tensor) for item in entries):
        return NotImplemented
    view = tensor[tuple(entries)]
    while isinstance(value, Tensor) and value.ndim > view.ndim and value.shape[0] == 1:
        value = value[0]
    if isinstance(value, Tensor):
        view.copy_(value)
    else:
        view.fill_(value)
    return None


@rule_for("""cumsum cumsum_ cumprod cumprod_ cummax cummin logcumsumexp sort argsort topk glu gather take_along_dim
          scatter scatter_ scatter_add scatter_add_ scatter_reduce scatter_reduce_""")
def _along(call: Call) -> Any:
    """All the tensors have one shape, but for the dimension `dim`."""
    if call["dim"] is None or not call.first.ndim:
        return NotImplemented
    labels = all_but(call.first.ndim, call.dim())
    return call.run(Rule([labels if tensor.ndim else () for tensor in call.tensors], labels, in_place=call.in_place))


@rule_for("index_select")
def _index_select(call: Call) -> Any:
    if not call.first.ndim or call["index"].ndim != 1:
        return NotImplemented
    return call.run(call.rule(range(call.first.ndim), ["input"], input=all_but(call.first.ndim, call.dim()),
                              index=[call.dim()]))


@rule_for("flip roll tril tril_ triu triu_")
def _rearrange(call: Call) -> Any:
    ndim = call.first.ndim
    dims = (-2, -1) if call.name.startswith("tri") else call.arguments.get("axes") or call["dims"]
    dims = np.ravel(dims).tolist() if dims is not None else ()
    if not dims or ndim < 2:
        return NotImplemented
    labels = all_but(ndim, *(wrap_dim(dim, ndim) for dim in dims))
    return call.run(Rule([labels], labels, (0,), in_place=call.in_place))


@rule_for("cat concat concatenate stack")
def _join(call: Call) -> Any:
    tensors = call.tensors
    ndim, stacking = tensors[0].ndim, call.name == "stack"
    if any(tensor.ndim != ndim for tensor in tensors) or not (ndim or stacking):
        return NotImplemented
    dim = wrap_dim(call["dim"], ndim + stacking)
    labels = list(range(ndim)) if stacking else all_but(ndim, dim)
    return call.run(Rule([labels] * len(tensors), [*labels[:dim], None, *labels[dim:]] if stacking else labels,
                         terms=range(len(tensors))))


@rule_for("repeat tile")
def _repeat(call: Call) -> Any:
    counts = new_shape(call.arguments.get("counts", ()), call.get("repeats", call.get("dims")))
    counts = (1,) * (call.first.ndim - len(counts)) + counts
    labels = [dim if count == 1 else None for dim, count in enumerate(counts)]
    return call.run(Rule([labels[len(labels) - call.first.ndim:]], labels, (0,)))


@rule_for("repeat_interleave")
def _repeat_interleave(call: Call) -> Any:
    tensor, count = call.first, call["repeats"]
    if not isinstance(count, int) or call["dim"] is None or not tensor.ndim:
        return NotImplemented
    call.local(twin_of(tensor))
    dim = call.dim()
    spread = tensor.unsqueeze(dim + 1).expand(*tensor.shape[:dim + 1], count, *tensor.shape[dim + 1:])
    return spread.clone(memory_format=torch.contiguous_format).flatten(dim, dim + 1)


@rule_for("one_hot")
def _one_hot(call: Call) -> Any:
    labels = range(call.first.ndim)
    return call.run(Rule([labels], labels)) if call["num_classes"] > 0 else NotImplemented


@rule_for("embedding")
def _embedding(call: Call) -> Any:
    """With a table that is cut into rows, each rank looks up the ids that it has, and the result is their sum."""
    ids, weight = call["input" if "input" in call.parameters else "indices"], call["weight"]
    if call.get("max_norm") is not None or call["scale_grad_by_freq"] or call["sparse"] or weight.ndim != 2:
        return NotImplemented
    padding, count = call["padding_idx"], len(weight)
    call.local(*map(twin_of, call.tensors))
    padding = None if padding is None or padding < 0 and "indices" in call.parameters else padding % count
    rows = "rows" if cuts_along(weight, 0) and is_occupied(weight, 0) else None
    run = Run(call.name, [ids, weight], Rule([range(ids.ndim), [rows, "width"]], [*range(ids.ndim), "width"], (1,)))
    if len(run.pieces[1]) == count:
        return run.wrapped(torch.nn.functional.embedding(run.pieces[0], run.pieces[1], padding))
    own = np.concatenate([np.arange(start, start + size)
                          for start, size in _geometry.global_spans(weight.shape, call.mesh, run.placements[1])[0]])
    table = np.full((count, 1), -1)
    table[own, 0] = np.arange(len(own))
    places = torch.nn.functional.embedding(run.pieces[0], wrap_host(table).to(run.pieces[0].device))
    found = torch.nn.functional.embedding(places.squeeze(-1).clamp(min=0), run.pieces[1],
                                          None if padding is None or table[padding, 0] < 0 else int(table[padding, 0]))
    return run.wrapped(found.masked_fill(places < 0, 0))
