"""Moving tokens between ranks. No tensor's shape follows the routing closely, so that graphs repeat."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

import torchshim as torch
from torchshim import distributed as dist
from torchshim._ops.training import replicas
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.autograd import Function
from torchshim.distributed._c10d import buffers, exchanges
from torchshim.distributed._c10d.group import Call, ProcessGroup
from torchshim.distributed._transport import wire
from torchshim.distributed._transport.base import Transport
from torchshim.distributed._transport.devices import Plan

# pylint: disable=arguments-differ,abstract-method

_FEWEST_ROWS = 16


def padded_length(count: int) -> int:
    """The next of 0, 16, 24, 32, 48, 64, 96 and so on."""
    step = 1 << max(0, count.bit_length() - 2)
    return count and max(_FEWEST_ROWS, -(-count // step) * step)


class Side(NamedTuple):
    """Rows on one side of an exchange: how many there are with padding, and which travel, by peer."""

    length: int
    places: np.ndarray
    repeat_first: bool = False  # pad with a real token: an expert may give NaN for zeros


class Route(NamedTuple):
    """An exchange of rows. `table` has how many go from each rank to each."""

    group: ProcessGroup
    table: np.ndarray
    source: Side
    target: Side

    def reversed(self) -> Route:
        """The way back. Padding stays behind, and rows that did not travel come back as zeros."""
        return Route(self.group, self.table.T, self.target._replace(repeat_first=False), self.source)

    def adjoint(self) -> Route:
        """The way of the gradients, which are zero for padding."""
        back = self.reversed()
        return back._replace(target=back.target._replace(repeat_first=False))


def plan(counts: Tensor, length: int, group: ProcessGroup, pad: bool) -> tuple[Route, list[int]]:
    """The route for `length` rows that are sorted by expert, and how many each of this rank's experts will get."""
    everyone = counts.new_zeros(group.size(), len(counts))
    dist.all_gather_into_tensor(everyone, counts, group)
    sent = buffers.read(everyone).reshape(group.size(), group.size(), -1)  # by sender, receiver and expert
    arriving, total = sent[:, group.rank()], int(sent[:, group.rank()].sum())
    experts = np.repeat(np.tile(np.arange(sent.shape[2]), group.size()), arriving.reshape(-1))
    target = Side(padded_length(total) if pad else total, np.argsort(np.argsort(experts, kind="stable")), True)
    source = Side(length, np.arange(sent[group.rank()].sum()))
    return Route(group, sent.sum(2), source, target), arriving.sum(0).tolist()


def _on_devices(route: Route, call: Call, rows: Tensor) -> Plan:
    """Every rank has equal room for each peer's rows, and which rows fill it is an input."""
    room, device, target = padded_length(int(route.table.max())), rows._layout.spec.device, route.target
    leaving, arriving = np.full((call.size, room), -1, np.int32), np.full(target.length, -1, np.int32)
    leaving[np.arange(room) < route.table[call.index, :, None]] = route.source.places
    arriving[target.places] = np.flatnonzero(np.arange(room) < route.table[:, call.index, None])
    if target.repeat_first:
        arriving[len(target.places):] = arriving[:1]
    return Plan(wire.all_to_all, (), [replicas.chosen_rows(rows, wrap_host(leaving, device))],
                lambda results: [replicas.chosen_rows(results[0].flatten(0, 1), wrap_host(arriving, device))])


class Exchange(Function):
    """Sends the rows of a matrix along a route."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, route: Route) -> Tensor:
        ctx.route, width, target = route, rows.shape[1], route.target

        def move(transport: Transport, flat: np.ndarray) -> list[np.ndarray]:
            leaving = flat.reshape(-1, width)[route.source.places].reshape(-1)
            parts = np.split(leaving, np.cumsum(route.table[transport.index])[:-1] * width)
            arrived = np.concatenate(exchanges.all_to_all(transport, parts, route.table * width * flat.itemsize))
            result = np.zeros((target.length, width), flat.dtype)
            result[target.places] = arrived.view(flat.dtype).reshape(-1, width)
            if target.repeat_first:
                result[len(target.places):] = result[:1]
            return [result.reshape(-1)]

        output = rows.new_empty(target.length, width)
        route.group._run(f"the experts' exchange of tokens of {width} {rows.dtype._name}", move, [rows], [output],
                         planner=functools.partial(_on_devices, route))
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return Exchange.apply(grad, ctx.route.adjoint()), None


def _slices(length: int, group: ProcessGroup) -> list[int]:
    return [(length + rank) // group.size() for rank in reversed(range(group.size()))]


class Slice(Function):
    """This rank's share of rows that the whole group holds alike.

    With `Join` it scales the gradients in between by the group's size, as if each rank had a loss for its share alone.
    Averaging over all ranks then gives the right gradient to the parameters inside and outside alike.
    """

    @staticmethod
    def forward(ctx: Any, rows: Tensor, group: ProcessGroup) -> Tensor:
        ctx.group, ctx.length = group, len(rows)
        return rows.split(_slices(len(rows), group))[group.rank()].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return Join.apply(grad, ctx.group, ctx.length) / ctx.group.size(), None


class Join(Function):
    """The reverse of `Slice`."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, group: ProcessGroup, length: int) -> Tensor:
        ctx.group = group
        dist.all_gather(shares := [rows.new_empty(count, rows.shape[1]) for count in _slices(length, group)], rows,
                        group)
        return torch.cat(shares)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return Slice.apply(grad, ctx.group) * ctx.group.size(), None, None
