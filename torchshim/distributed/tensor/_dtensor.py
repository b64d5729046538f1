"""The DTensor class: a rank's piece of a global tensor, with a mesh and placements.

The tape knows only the pieces. A piece's gradient is that rank's piece of the global gradient, which lies as the tensor
does but is never partial. Where the tape meets a DTensor all the same, two small nodes wrap and unwrap the gradient.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._api.pickling import _rebuild_meta_tensor_no_storage
from torchshim._catalog.records import constrained
from torchshim._engine import META, Shape, spec_of
from torchshim._ops import gradients
from torchshim._ops.shapes import views
from torchshim._tensor import devices, dtypes, overrides, primitives
from torchshim._tensor.aliasing import edge_of, set_history
from torchshim._tensor.backward import check_not_deferred
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_of, strides_in_order
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge, Node, RemovableHandle
from torchshim._tensor.publish import EXPORTS, TORCH
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, alias, wrap
from torchshim.distributed._c10d.collectives import broadcast
from torchshim.distributed._c10d.world import world
from torchshim.distributed.device_mesh import DeviceMesh, _agree, _given_or_current, _grid
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._contents import Contents, piece_of
from torchshim.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torchshim.distributed.tensor._geometry import SHARDS, Placements
from torchshim.distributed.tensor._moves import Route, copied, moved
from torchshim.distributed.tensor.placement_types import Partial, Placement, Replicate

_FIELDS = frozenset({"_local_tensor", "_mesh", "_placements", "_wrapped_grad"})


def _of_piece(name: str) -> Any:
    return property(lambda self: getattr(self._local_tensor, name),
                    lambda self, value: setattr(self._local_tensor, name, value), doc=getattr(Tensor, name).__doc__)


def _derived(name: str, getter: Callable[[Any], Tensor]) -> Any:
    def read(tensor: Tensor) -> Tensor:
        getattr(twin_of(tensor), name)  # for its errors
        return getter(tensor)

    return property(read, doc=getattr(Tensor, name).__doc__)


@constrained(differences=(
    "An op without a sharding rule gathers its operands and shows in `torchshim.report()`, where PyTorch raises. A "
    "result may have other placements than in PyTorch; docs/global_tensors.md has the rules.",
    "A gradient has the placements of its tensor, with Replicate for Partial. PyTorch may leave it Partial.",
    "`item`, `tolist`, `numpy` and `bool` give a copy of the global value, so every rank of the mesh must call "
    "them.",
    "`_local_tensor` carries the tensor's history."))
class DTensor(Tensor):
    """A tensor that lies on the ranks of a mesh. Its shape is the global one, and ops on it act on the whole."""

    __module__ = "torchshim.distributed.tensor"
    # `_dispatch` puts the real one here. Were it here now, importing the class would slow every call of every program.
    __torch_function__: Any = staticmethod(overrides.disabled_torch_function)

    _local_tensor: Tensor  # on the `meta` device, on a rank outside the mesh
    _mesh: DeviceMesh
    _placements: Placements
    _wrapped_grad: DTensor | None = None

    def __new__(cls, local_tensor: Tensor, spec: DTensorSpec, *, requires_grad: bool = False) -> DTensor:
        if spec.tensor_meta is None:
            raise ValueError("the spec needs a tensor_meta. DTensor.from_local works one out.")
        return cls.from_local(alias(local_tensor), spec.mesh, spec.placements, shape=spec.tensor_meta.shape,
                              stride=spec.tensor_meta.stride).detach().requires_grad_(requires_grad)  # type: ignore

    @staticmethod
    def from_local(local_tensor: Tensor, device_mesh: DeviceMesh | None = None,
                   placements: Sequence[Placement] | None = None, *, run_check: bool = False,
                   shape: Sequence[int] | None = None, stride: Sequence[int] | None = None,
                   grad_placements: Sequence[Placement] | None = None) -> DTensor:
        """A DTensor of which this rank holds `local_tensor`. Uneven pieces need the global `shape`.

        With `run_check` the ranks compare their arguments, and replicas take the first rank's values. The gradient that
        reaches `local_tensor` is this rank's piece under `grad_placements`.
        """
        if not isinstance(local_tensor, Tensor) or isinstance(local_tensor, DTensor):
            raise (RuntimeError if isinstance(local_tensor, Tensor) else TypeError)(
                f"from_local takes a plain tensor, not a {type(local_tensor).__name__}")
        mesh = _given_or_current(device_mesh)
        wanted = _geometry.checked(placements, mesh, local_tensor.ndim if shape is None else len(shape))
        whole = tuple(shape) if shape is not None else tuple(
            size * math.prod(mesh.size(axis) for axis, item in enumerate(wanted)
                             if isinstance(item, SHARDS) and item.dim == dim)
            for dim, size in enumerate(local_tensor.shape))
        expected = _geometry.local_shape(whole, mesh, wanted)
        piece = on_mesh_device(local_tensor, mesh, expected)
        if run_check:
            piece = _checked(piece, mesh, wanted, whole)
        if piece.shape != expected:
            if piece.numel() or math.prod(expected):
                raise RuntimeError(f"with {list(wanted)}, rank {mesh.get_rank()} holds a piece of shape "
                                   f"{list(expected)} of a tensor of shape {list(whole)}, but got {list(piece.shape)}")
            piece = views.reshape(piece, expected)
        if grad_placements is not None:
            piece = _regraded(piece, mesh, whole, Route(_geometry.reduced(wanted),
                                                        _geometry.checked(grad_placements, mesh, len(whole))))
        if stride is None and not piece._layout.contiguous:
            stride = strides_in_order(whole, sorted(range(piece.ndim), key=lambda dim: -piece.stride(dim)))
        return with_strides(from_piece(_new_handle(piece), mesh, wanted, whole), stride)

    def to_local(self, *, grad_placements: Sequence[Placement] | None = None) -> Tensor:
        """This rank's piece, which is empty outside the mesh. `grad_placements` says how its gradient will lie."""
        piece = piece_of(self)
        if grad_placements is not None:
            piece = _regraded(piece, self._mesh, self._layout.shape, Route(
                _geometry.checked(grad_placements, self._mesh, self.ndim), _geometry.reduced(self._placements)))
        return _new_handle(piece) if self._mesh._coordinate is not None else stand_in(piece, (0,), str(self.device))

    @constrained(ignored={"async_op": "The result is complete on return."})
    def redistribute(self, device_mesh: DeviceMesh | None = None, placements: Sequence[Placement] | None = None, *,
                     async_op: bool = False, forward_dtype: dtypes.dtype | None = None,
                     backward_dtype: dtypes.dtype | None = None) -> DTensor:
        """The same tensor with other placements. It and its gradient travel in the dtypes given."""
        del async_op
        if placements is None:
            raise RuntimeError("redistribute needs `placements`")
        if device_mesh is not None and device_mesh != self._mesh:
            raise NotImplementedError(f"redistribute cannot move a tensor from {self._mesh} to {device_mesh}. Use "
                                      "to_global with a placement, or distribute_tensor on its full_tensor().")
        wanted, shape = _geometry.checked(placements, self._mesh, self.ndim), self._layout.shape
        if wanted == self._placements and forward_dtype in (None, self.dtype):
            return self._beside(_new_handle(piece_of(self)))
        back = Route(_geometry.reduced(wanted), _geometry.reduced(self._placements), backward_dtype or self.dtype)
        piece = moved(piece_of(self), self._mesh, shape, Route(self._placements, wanted, forward_dtype), back)
        return from_piece(piece, self._mesh, wanted, shape)

    def full_tensor(self, *, grad_placements: Sequence[Placement] | None = None) -> Tensor:
        """The whole tensor, as a plain one on every rank of the mesh. All of them must call this."""
        whole = _geometry.replicated(self._mesh)
        if grad_placements is None or self._mesh._coordinate is None:
            return self.redistribute(placements=whole).to_local()
        back = Route(_geometry.checked(grad_placements, self._mesh, self.ndim), _geometry.reduced(self._placements))
        return moved(piece_of(self), self._mesh, self._layout.shape, Route(self._placements, whole), back)

    @property
    def device_mesh(self) -> DeviceMesh:
        """The ranks that hold the tensor."""
        return self._mesh

    @property
    def placements(self) -> Placements:
        """How the tensor lies along each dimension of the mesh."""
        return self._placements

    @property
    def _spec(self) -> DTensorSpec:
        return DTensorSpec(self._mesh, self._placements, TensorMeta(self.shape, self._layout.strides, self.dtype))

    def _beside(self, piece: Tensor) -> DTensor:
        """A DTensor that lies as this one does, around another piece or another handle on the same one."""
        shared = piece._storage is self._local_tensor._storage
        result = from_piece(piece, self._mesh, self._placements, self._layout.shape, self._storage if shared else None)
        result._layout = self._layout
        return result

    def _whole(self) -> Tensor:
        """As `full_tensor`, but a rank outside the mesh gets a `meta` tensor of the whole shape."""
        return self._piece_from(self, _geometry.replicated(self._mesh))

    def _piece_from(self, other: Tensor, placements: Placements) -> Tensor:
        """This rank's piece, under `placements`, of a DTensor like this one or of a plain whole tensor."""
        return _piece_under(other, self._mesh, placements)

    requires_grad = _of_piece("requires_grad")
    grad_fn = _of_piece("grad_fn")
    is_leaf = _of_piece("is_leaf")
    retains_grad = _of_piece("retains_grad")
    _version = _of_piece("_version")

    T = _derived("T", lambda self: self.permute(*reversed(range(self.ndim))))
    mT = _derived("mT", lambda self: self.transpose(-2, -1))
    H = _derived("H", lambda self: self.t().conj())
    mH = _derived("mH", lambda self: self.transpose(-2, -1).conj())
    real = _derived("real", EXPORTS[TORCH]["real"])
    imag = _derived("imag", EXPORTS[TORCH]["imag"])

    @property
    def grad(self) -> DTensor | None:  # type: ignore[override]
        """The gradient that backward passes have accumulated."""
        piece, known = self._local_tensor._grad, self._wrapped_grad
        if piece is None:
            check_not_deferred()
        if piece is None or known is None or known._local_tensor is not piece:
            self._wrapped_grad = None if piece is None else self._as_gradient(piece)
        return self._wrapped_grad

    @grad.setter
    def grad(self, new: Tensor | None) -> None:
        if new is not None and (not isinstance(new, DTensor) or new.shape != self.shape):
            raise RuntimeError(f"the gradient of a DTensor of shape {list(self.shape)} must be a DTensor of that shape")
        self._local_tensor.grad = None if new is None else self._piece_from(new, _geometry.reduced(self._placements))
        self._wrapped_grad = new

    _grad = grad  # type: ignore[assignment]

    def _as_gradient(self, piece: Tensor) -> DTensor:
        return from_piece(piece, self._mesh, _geometry.reduced(self._placements), self._layout.shape)

    @property
    def data(self) -> DTensor:  # type: ignore[override]
        """The tensor without history, and with a version counter of its own."""
        return self._beside(gradients.data(piece_of(self)))

    @data.setter
    def data(self, new: Tensor) -> None:
        if not isinstance(new, DTensor):
            raise RuntimeError("the data of a DTensor must be a DTensor. Make one with distribute_tensor, or replace "
                               "the parameter.")
        grad, lay = self.grad, (self._mesh, self._placements)
        gradients.set_data(self._local_tensor, piece_of(new))
        self._storage, self._layout = new._storage, new._layout
        self._mesh, self._placements = new._mesh, new._placements
        if grad is not None and lay != (new._mesh, new._placements):
            self.grad = grad if (grad.shape, grad.dtype, grad._mesh) == (new.shape, new.dtype, new._mesh) else None

    @property
    def _edge(self) -> Edge | None:  # type: ignore[override]
        edge = edge_of(self._local_tensor)
        return edge and (_Unwrap(edge, self._layout, self), 0)

    @_edge.setter
    def _edge(self, edge: Edge | None) -> None:
        piece = self._local_tensor
        if edge is not None:
            edge = edge[0].edges[0] if isinstance(edge[0], _Unwrap) else (_Wrap(edge, piece._layout, self), 0)
        if piece._view is not None and piece._view.taped and piece._view.base._edge is not None:
            set_history(piece, edge)
            return
        if piece._view is not None and piece._view.base._edge is None:
            piece._view = None
        edge_of(piece)
        piece._edge = edge

    def register_hook(self, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:  # type: ignore[override]
        """Call `hook(grad)` with this tensor's gradient, a DTensor. It may return a replacement."""
        mesh, placements, shape = self._mesh, _geometry.reduced(self._placements), self._layout.shape

        def on_piece(piece: Tensor) -> Tensor | None:
            result = hook(from_piece(piece, mesh, placements, shape))
            return None if result is None else _piece_under(result, mesh, placements)

        return gradients.register_hook(self._local_tensor, on_piece)

    def register_post_accumulate_grad_hook(  # type: ignore[override]
            self, hook: Callable[[Tensor], None]) -> RemovableHandle:
        """Call `hook(tensor)` each time this leaf's `.grad` has been updated."""
        return gradients.register_post_accumulate_grad_hook(self._local_tensor, lambda _: hook(self))

    def __repr__(self) -> str:  # type: ignore[override]
        piece = self.to_local().detach()
        if self._mesh._balanced:
            return f"global_tensor({piece} of {tuple(self.shape)}, placement={self.placement}, sbp={self.sbp})"
        return f"DTensor(local_tensor={piece!r}, device_mesh={self._mesh}, placements={self._placements})"

    def _attributes(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in _FIELDS}

    def __deepcopy__(self, memo: dict[Any, Any]) -> DTensor:
        result = memo[id(self)] = self._beside(copy.deepcopy(piece_of(self), memo))
        vars(result).update(copy.deepcopy(self._attributes(), memo))
        return result

    def __reduce_ex__(self, proto: Any) -> Any:
        mesh = self._mesh
        placements = [(type(item).__name__, vars(item)) for item in self._placements]
        grid = (mesh.device_type, mesh._ranks.tolist(), mesh.mesh_dim_names, mesh._balanced)
        return _rebuild_dtensor, (piece_of(self), tuple(self.shape), placements, grid, mesh._coordinate,
                                  self._attributes())


def _rebuild_dtensor(piece: Tensor, shape: Shape, placements: Sequence[tuple[str, Any]], grid: Sequence[Any],
                     coordinate: Sequence[int] | None, attributes: dict[str, Any]) -> DTensor:
    """A DTensor from a pickle, which holds one rank's piece. It takes only plain values, so that it is safe to load."""
    device_type, ranks, names, balanced = grid
    mesh = DeviceMesh._made(device_type, _grid(ranks, world().default.size()), names)
    mesh._balanced = bool(balanced)
    kinds = {kind.__name__: kind for kind in (*SHARDS, Replicate, Partial)}
    wanted = _geometry.checked([kinds[name](**fields) for name, fields in placements], mesh, len(shape))
    if (coordinate is None) != (mesh._coordinate is None) or any(
            item != Replicate() and saved != own
            for item, saved, own in zip(wanted, coordinate or (), mesh._coordinate or ())):
        raise RuntimeError(f"this piece of a DTensor was saved at {coordinate} of {mesh}, but this rank is at "
                           f"{mesh._coordinate}. Load each rank's own file, or save with global_dst_rank= or with "
                           "torch.distributed.checkpoint.")
    if piece.shape != _geometry.local_shape(shape, mesh, wanted) or not _FIELDS.isdisjoint(attributes):
        raise RuntimeError(f"the saved piece does not belong to a DTensor of shape {list(shape)} with {wanted}")
    result = from_piece(piece, mesh, wanted, shape)
    vars(result).update(attributes)
    return result


def from_piece(piece: Tensor, mesh: DeviceMesh, placements: Placements, shape: Sequence[int],
               contents: Any = None) -> DTensor:
    """A DTensor around this very piece, with its history. Nothing is checked."""
    return become(object.__new__(DTensor), piece, mesh, placements, shape, contents)


def become(tensor: Any, piece: Tensor, mesh: DeviceMesh, placements: Placements, shape: Sequence[int],
           contents: Any = None) -> DTensor:
    """Make an object of the class DTensor stand for a piece."""
    overrides.install()
    if Duals.level:
        Duals.level.refuse("DTensor", piece)
    spec = piece._layout.spec
    device = spec.device if mesh._coordinate is not None else devices.resolve(mesh.device_type)
    tensor._layout = layout = contiguous_layout(spec_of(tuple(shape), spec.dtype, device))
    tensor._storage, tensor._offset = contents or Contents(layout), 0
    tensor._view = tensor._leaf = tensor._counter = None
    tensor._local_tensor, tensor._mesh, tensor._placements = piece, mesh, placements
    return tensor


def with_strides(tensor: DTensor, strides: Sequence[int] | None) -> DTensor:
    """Set a new DTensor's global strides. They decide what is a view and what a copy, whatever those of the piece."""
    if strides is not None:
        tensor._layout = layout_of(tensor._layout.spec, tuple(strides))
    return tensor


def twin_of(tensor: Tensor) -> Tensor:
    """A plain `meta` tensor with the global shape and strides, on which a call shows its result's, and its errors."""
    layout = tensor._layout
    return _rebuild_meta_tensor_no_storage(layout.dtype, layout.shape, layout.strides, False)


def _new_handle(piece: Tensor) -> Tensor:
    """A view of a whole piece, so that `requires_grad_` or a hook on one holder does not reach the other."""
    return overrides.as_subclass(piece, Tensor) if edge_of(piece) else alias(piece)


class _Nothing(Node):
    """The backward of `stand_in`. Its zeros keep a rank without data on the same path through the tape as the rest."""

    __slots__ = ("source",)

    def __init__(self, edge: Edge, source: Layout, result: Layout) -> None:
        super().__init__((edge,), (result,))
        self.source = source

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (wrap(filled(self.source.spec, 0)),)


def stand_in(tensor: Tensor, shape: Shape, device: str = META) -> Tensor:
    """What a rank outside a mesh has in place of a tensor: no data, but the same dtype and a place on the tape."""
    result = wrap(filled(spec_of(shape, tensor._layout.spec.dtype, device), 0))
    if mode.grad and (edge := edge_of(tensor)):
        result._edge = (_Nothing(edge, tensor._layout, result._layout), 0)
    return result


def on_mesh_device(tensor: Tensor, mesh: DeviceMesh, shape: Shape) -> Tensor:
    """A tensor on the mesh's type of device, unless it is on `meta`. Outside the mesh, a stand-in of `shape`."""
    if mesh._coordinate is None:
        return stand_in(tensor, shape)
    if tensor.is_meta or tensor.device.type == mesh.device_type:
        return tensor
    return primitives.move(tensor, devices.resolve(mesh.device_type))


def _piece_under(tensor: Tensor, mesh: DeviceMesh, placements: Placements) -> Tensor:
    if not isinstance(tensor, DTensor):
        piece, source = on_mesh_device(tensor, mesh, tensor._layout.shape), _geometry.replicated(mesh)
    elif tensor._mesh != mesh:
        raise RuntimeError(f"a tensor on {tensor._mesh} was given for one on {mesh}")
    else:
        piece, source = piece_of(tensor), tensor._placements
    return piece if source == placements else moved(piece, mesh, tensor._layout.shape, Route(source, placements))


def _regraded(piece: Tensor, mesh: DeviceMesh, shape: Shape, back: Route) -> Tensor:
    """A piece whose gradient takes a route of its own."""
    if back.source == back.target or not (mode.grad and edge_of(piece)):
        return piece
    return moved(piece, mesh, shape, Route(back.source, back.source), back)


def from_first_replica(piece: Tensor, mesh: DeviceMesh, placements: Placements) -> Tensor:
    """A copy of a piece, with its history, in which replicas have the values of the first of them."""
    piece = copied(piece)
    for axis, item in enumerate(placements):
        if isinstance(item, Replicate) and not piece.is_meta and mesh.size(axis) > 1:
            broadcast(piece, group=mesh.get_group(axis), group_src=0)
    return piece


def _checked(piece: Tensor, mesh: DeviceMesh, placements: Placements, shape: Shape) -> Tensor:
    if mesh._coordinate is not None:
        fits = piece.shape == _geometry.local_shape(shape, mesh, placements)
        _agree(mesh._whole_group(), f"from_local of a {piece.dtype._name}{shape} with {placements}"
                                    + ("" if fits else f", from a piece of the wrong shape {tuple(piece.shape)}"))
    return from_first_replica(piece, mesh, placements)


class _Wrap(Node):
    """Hands a piece's gradient on as a DTensor, to a node that made a DTensor."""

    __slots__ = ("mesh", "placements", "shape")

    def __init__(self, edge: Edge, layout: Layout, tensor: DTensor) -> None:
        super().__init__((edge,), (layout,))
        self.mesh, self.placements, self.shape = tensor._mesh, _geometry.reduced(tensor._placements), tensor.shape

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (from_piece(grads[0], self.mesh, self.placements, self.shape),)


class _Unwrap(_Wrap):
    """Takes the gradient of a DTensor, which may also be a plain whole tensor, to its piece."""

    __slots__ = ()

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (_piece_under(grads[0], self.mesh, self.placements),)
