"""Moving global tensors between sets of ranks. Every rank of the job takes part, also those that hold nothing."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from torchshim._engine import META, Shape, spec_of
from torchshim._tensor import devices
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, wrap
from torchshim.distributed._c10d import exchanges
from torchshim.distributed._c10d.buffers import NOTHING
from torchshim.distributed._c10d.world import world
from torchshim.distributed._transport.base import Transport
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._contents import piece_of
from torchshim.distributed.tensor._dtensor import DTensor, from_piece
from torchshim.distributed.tensor._geometry import Placements
from torchshim.distributed.tensor._moves import Back, Route, carried

Lie = tuple[DeviceMesh, Placements]


class _Carrier(threading.local):
    carry: Callable[..., Sequence[Tensor]] | None = None


_carrier = _Carrier()


@contextlib.contextmanager
def carried_by(carry: Callable[..., Sequence[Tensor]]) -> Iterator[None]:
    """For a while, moves call a function instead of a collective of the whole job, which a pipeline cannot wait for.

    It gets both meshes' ranks, a description, the part for each receiver, the senders and a device. It returns the
    senders' parts.
    """
    previous, _carrier.carry = _carrier.carry, carry
    try:
        yield
    finally:
        _carrier.carry = previous


def mesh_of(device_type: str, grid: np.ndarray) -> DeviceMesh:
    """The mesh that a `placement` stands for."""
    mesh = DeviceMesh._made(device_type, grid)
    mesh._balanced = True
    return mesh


def whole_job(mesh: DeviceMesh) -> DeviceMesh:
    """A mesh of every rank, on the same type of device: the one given, if it has them all."""
    size = world().default.size()
    return mesh if mesh.size() == size else mesh_of(mesh.device_type, np.arange(size))


def _boxes(shape: Shape, lie: Lie) -> dict[int, list[range]]:
    """The indices that each rank of a mesh holds along every dimension."""
    return {int(rank): [range(start, start + size) for ((start, size),) in _geometry.global_spans(shape, *lie, place)]
            for place, rank in np.ndenumerate(lie[0]._ranks)}


def _overlap(first: Sequence[range], second: Sequence[range]) -> list[range]:
    return [range(max(one.start, two.start), min(one.stop, two.stop)) for one, two in zip(first, second)]


def _index(part: Sequence[range], box: Sequence[range]) -> tuple[slice, ...]:
    return tuple(slice(inner.start - outer.start, inner.stop - outer.start) for inner, outer in zip(part, box))


def _deliveries(held: dict[int, list[range]], wanted: dict[int, list[range]]) -> dict[tuple[int, int], list[range]]:
    """What each rank sends to each. Of the replicas of a piece, a receiver takes its own, or else they take turns."""
    holders: dict[tuple[range, ...], list[int]] = {}
    for rank, box in held.items():
        holders.setdefault(tuple(box), []).append(rank)
    return {(receiver if receiver in ranks else ranks[turn % len(ranks)], receiver): part
            for turn, (receiver, target) in enumerate(wanted.items()) for box, ranks in holders.items()
            if all(part := _overlap(box, target))}


def _sent(piece: Tensor, shape: Shape, source: Lie, target: Lie) -> Tensor:
    """This rank's piece on another mesh. Neither side is partial."""
    group, dtype = world().default, piece._layout.spec.dtype
    here, held, wanted = group.rank(), _boxes(shape, source), _boxes(shape, target)
    parts = _deliveries(held, wanted)
    sizes = np.zeros((group.size(), group.size()), np.int64)
    for pair, part in parts.items():
        sizes[pair] = np.prod([len(run) for run in part]) * dtype.itemsize
    own = _geometry.local_shape(shape, *target)
    result = wrap(filled(spec_of(own, dtype, devices.resolve(target[0].device_type) if here in wanted else META), 0))

    def move(transport: Transport, *arrays: np.ndarray) -> list[np.ndarray]:
        source_array = arrays[0].reshape(piece.shape) if arrays else NOTHING
        outgoing = [np.ascontiguousarray(source_array[_index(parts[here, rank], held[here])]).reshape(-1)
                    if (here, rank) in parts else NOTHING for rank in range(transport.size)]
        joined = np.empty(own if here in wanted else 0, dtype)
        for rank, data in enumerate(exchanges.all_to_all(transport, outgoing, sizes)):
            if (part := parts.get((rank, here))) is not None:
                joined[_index(part, wanted[here])] = np.array(data).view(dtype).reshape([len(run) for run in part])
        return [joined.reshape(-1)]

    sides = (f"{' '.join(map(str, placements))} on {mesh._key[2]}" for mesh, placements in (source, target))
    what = f"moving a {dtype.name}{tuple(shape)} from {' to '.join(sides)}"
    if _carrier.carry is None:
        group._run(what, move, [piece] if here in held else [], [result] if here in wanted else [])
        return result
    leaving = {pair[1]: piece[_index(part, held[here])] for pair, part in parts.items() if pair[0] == here}
    senders = [sender for sender, receiver in parts if receiver == here]
    for sender, data in zip(senders, _carrier.carry((source[0]._key[2], target[0]._key[2]), what, leaving, senders,
                                                    result._layout.spec.device)):
        result[_index(parts[sender, here], wanted[here])] = data
    return result


def _transferred(piece: Tensor, shape: Shape, there: tuple[Lie, Lie], back: tuple[Lie, Lie] | None = None) -> Tensor:
    source, target = there
    leaving, arriving = ((mesh, _geometry.reduced(placements)) for mesh, placements in there)
    with grad_enabled(False):
        result = _sent(carried(piece, source[0], shape, Route(source[1], leaving[1])), shape, leaving, arriving)
        result = carried(result, target[0], shape, Route(arriving[1], target[1]))
    if mode.grad and (edge := edge_of(piece)):
        result._edge = (Back(edge, result, _transferred, shape, back or (arriving, leaving), there), 0)
    return result


def transferred(tensor: DTensor, mesh: DeviceMesh, placements: Placements) -> DTensor:
    """A global tensor on the ranks of another placement, on the tape."""
    piece = _transferred(piece_of(tensor), tensor.shape, ((tensor._mesh, tensor._placements), (mesh, placements)))
    return from_piece(piece, mesh, placements, tensor.shape)


def everywhere(tensor: DTensor) -> Tensor:
    """The whole tensor, for reading. That of a `placement` reaches every rank of the job."""
    mesh = tensor._mesh
    if mesh._balanced and (everybody := whole_job(mesh)) is not mesh:
        return transferred(tensor, everybody, _geometry.replicated(everybody))._local_tensor
    mesh._own_coordinate()
    return tensor.full_tensor()
