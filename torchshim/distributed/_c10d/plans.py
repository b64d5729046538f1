"""What the accelerators do for each kind of collective. The first arguments are bound before the call.

A body is the same on every rank. Whatever depends on the rank, such as the padding of uneven parts, is an ordinary op
before it or after it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from torchshim._engine import Shape, vouch_for
from torchshim._ops.training import replicas
from torchshim._tensor.tensor import Tensor, value_of
from torchshim.distributed._c10d import exchanges
from torchshim.distributed._c10d.group import Call
from torchshim.distributed._c10d.reductions import Reduction
from torchshim.distributed._transport import wire
from torchshim.distributed._transport.devices import Plan


def shapes_of(tensors: Sequence[Tensor]) -> tuple[Shape, ...]:
    """The shape of each tensor."""
    return tuple(item._layout.shape for item in tensors)


def all_reduce(reduction: Reduction, _: Call, *tensors: Tensor) -> Plan:
    """The reduction of each tensor."""
    return Plan(wire.all_reduce, (reduction,), tensors)


def broadcast(root: int, _: Call, *tensors: Tensor) -> Plan:
    """The root's tensors. On the other ranks only their shapes count."""
    return Plan(wire.broadcast, (root,), tensors)


def all_gather_rows(_: Call, tensor: Tensor) -> Plan:
    """One tensor with a row from each rank."""
    return Plan(wire.all_gather, (), [tensor])


def all_gather(shapes: Sequence[Shape], _: Call, tensor: Tensor) -> Plan:
    """Each rank's tensor, in these shapes."""
    counts = set(map(math.prod, shapes))
    return Plan(wire.all_gather, (), [tensor if len(counts) == 1 else replicas.as_rows([tensor], max(counts))],
                lambda results: replicas.from_rows(results[0], shapes))


def all_gather_each(call: Call, *tensors: Tensor) -> Plan:
    """All tensors of the first rank, then those of the second, and so on."""
    dtype, shapes = tensors[0].dtype, shapes_of(tensors) * call.size
    return Plan(wire.all_gather, (), tensors,
                lambda results: replicas.unpack(replicas.pack(results, dtype), None, shapes, dtype))


def reduce_scatter_evenly(reduction: Reduction, _: Call, tensor: Tensor) -> Plan:
    """This rank's part of a tensor's reduction."""
    return Plan(wire.reduce_scatter, (reduction,), [tensor])


def reduce_scatter(reduction: Reduction, call: Call, *parts: Tensor) -> Plan:
    """The reduction of the part that every rank has for this one."""
    shapes = shapes_of(parts)
    return Plan(wire.reduce_scatter, (reduction,), [replicas.as_rows(parts, max(map(math.prod, shapes)))],
                lambda results: replicas.from_rows(results[0], [shapes[call.index]]))


def all_to_all(counts: np.ndarray, shapes: Sequence[Shape], _: Call, *parts: Tensor) -> Plan:
    """The part that each rank has for this one, in these shapes. Rank i sends `counts[i, j]` elements to rank j."""
    width = int(counts.max())
    if (counts < width).any():  # uneven parts keep changing, and each new width is a compilation
        width += -width % (1 << max(0, width.bit_length() - 3))
    return Plan(wire.all_to_all, (), [replicas.as_rows(parts, width)],
                lambda results: replicas.from_rows(results[0], shapes))


def checked_all_to_all(shapes: Sequence[Shape], call: Call, *parts: Tensor) -> Plan:
    """As `all_to_all`, where each rank knows only what it sends and expects."""
    sent, expected = ([math.prod(shape) for shape in side] for side in (shapes_of(parts), shapes))
    for part in parts:  # an error in them comes before the others count on this rank
        vouch_for(value_of(part), "a collective")
    counts = call.on_host(lambda transport: exchanges.checked_counts(transport, sent, expected),
                          stage=", for its sizes")
    return all_to_all(counts, shapes, call, *parts)


def all_to_all_single(sent: Sequence[int], expected: Sequence[int], call: Call, tensor: Tensor) -> Plan:
    """As `checked_all_to_all`, on runs of so many elements."""
    parts = replicas.unpack(replicas.pack([tensor], tensor.dtype), None, [(count,) for count in sent], tensor.dtype)
    plan = checked_all_to_all([(count,) for count in expected], call, *parts)
    return plan._replace(finish=lambda results: [replicas.pack(plan.finish(results), tensor.dtype)])


def scatter(root: int, call: Call, *parts: Tensor) -> Plan:
    """The root's part for this rank. On the other ranks only the shapes count."""
    plan = all_to_all(np.array(parts[0].numel()), shapes_of(parts), call, *parts)
    return plan._replace(finish=lambda results: [plan.finish(results)[root]])
