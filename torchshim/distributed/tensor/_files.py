"""`save(global_dst_rank=)` and `load(global_src_rank=)`: one rank has the file, and every rank makes the call."""

from __future__ import annotations

import copy
import io
import operator
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._engine import META, Value, spec_of
from torchshim._tensor import dtypes
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor, alias, wrap
from torchshim.distributed._c10d.objects import broadcast_object_list
from torchshim.distributed.device_mesh import _agree, _join
from torchshim.distributed.tensor import _transfers
from torchshim.distributed.tensor._dtensor import DTensor, from_piece
from torchshim.distributed.tensor._geometry import REPLICATE
from torchshim.nn.parameter import Parameter


def _checked(name: str, given: int, what: str = "") -> tuple[int, bool]:
    """A rank that all name alike, and whether it is this one."""
    everybody, rank = _join("cpu"), operator.index(given)
    _agree(everybody, f"{name}={rank}{what}")
    if not 0 <= rank < everybody.size():
        raise ValueError(f"{name} must be a rank between 0 and {everybody.size() - 1}, but is {rank}")
    return rank, rank == everybody.rank()


def _on_one(rank: int, here: bool, name: str, work: Callable[[], Any]) -> Any:
    """What some work gives on one rank, on all of them. If it fails there, they all raise."""
    outcome: dict[str, Any] = {}
    try:
        if here:
            outcome["result"] = work()
    except BaseException as error:
        outcome["failure"] = f"{name} failed on rank {rank} with {type(error).__name__}: {error}"
        raise
    finally:
        broadcast_object_list(sent := [outcome], rank)
    if "failure" in sent[0]:
        raise RuntimeError(sent[0]["failure"])
    return sent[0]["result"]


def _taken_apart(item: Any, pickle_module: Any) -> tuple[bytes, list[Tensor]]:
    """An object's pickle, in which each tensor is its place in the list of them."""
    places: dict[Tensor, int] = {}
    file = io.BytesIO()
    pickler = pickle_module.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.persistent_id = lambda part: places.setdefault(part, len(places)) if isinstance(part, Tensor) else None
    pickler.dump(item)
    return file.getvalue(), list(places)


def _as_kind(tensor: Tensor, parameter: bool, requires_grad: bool) -> Tensor:
    return Parameter(tensor, requires_grad) if parameter else tensor.requires_grad_(requires_grad)


def _gathered(tensor: DTensor, rank: int) -> Tensor:
    """The whole tensor on one rank. What the others get is to be dropped."""
    if tensor._mesh._balanced:
        return _transfers.transferred(tensor, _transfers.mesh_of(tensor._mesh.device_type, np.array([rank])),
                                      (REPLICATE,))._local_tensor
    return _transfers.everywhere(tensor)


def save(item: Any, given: int, pickle_module: Any, write: Callable[[Any], None]) -> None:
    """Have one rank write an object, with each global tensor whole."""
    tensors = _taken_apart(item, pickle_module)[1]
    spread = [tensor for tensor in tensors if isinstance(tensor, DTensor)]
    rank, here = _checked("global_dst_rank", given, f" for {len(spread)} global tensors")
    memo: dict[int, Any] = {id(tensor): tensor for tensor in tensors}
    for tensor in spread:
        with grad_enabled(False):
            whole = alias(_gathered(tensor, rank))
        if here:
            memo[id(tensor)] = _as_kind(whole, isinstance(tensor, Parameter), tensor.requires_grad)
    _on_one(rank, here, "save", lambda: write(copy.deepcopy(item, memo)))


def load(given: int, pickle_module: Any, read: Callable[[], Any]) -> Any:
    """Have one rank read an object. Every rank gets it, with global tensors that lie on that rank alone."""
    (rank, here), tensors = _checked("global_src_rank", given), []

    def outline() -> tuple[bytes, list[Any]]:
        pickled, found = _taken_apart(read(), pickle_module)
        if any(isinstance(tensor, DTensor) or tensor.is_meta for tensor in found):
            raise ValueError("global_src_rank needs a file of whole tensors with data, as global_dst_rank writes them")
        tensors.extend(found)
        return pickled, [(tuple(tensor.shape), tensor.dtype._name, tensor.device.type, isinstance(tensor, Parameter),
                          tensor.requires_grad) for tensor in found]

    pickled, described = _on_one(rank, here, "load", outline)
    made = []
    for place, (shape, dtype, device, *kind) in enumerate(described):
        piece = alias(tensors[place]) if here else wrap(Value(spec_of(shape, dtypes.BY_NAME[dtype]._numpy, META)))
        mesh = _transfers.mesh_of(device, np.array([rank]))
        made.append(_as_kind(from_piece(piece, mesh, (REPLICATE,), shape), *kind))
    unpickler = pickle_module.Unpickler(io.BytesIO(pickled))
    unpickler.persistent_load = made.__getitem__
    return unpickler.load()
