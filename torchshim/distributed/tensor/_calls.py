"""A public call that has DTensors among its arguments, and the table of the rules for such calls."""

from __future__ import annotations

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from torchshim._engine import META
from torchshim._tensor import autocasting, primitives
from torchshim._tensor.publish import _NUMPY_SPELLINGS
from torchshim._tensor.tensor import Tensor, wrap_dim
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import _geometry, _plans
from torchshim.distributed.tensor._dtensor import DTensor, from_piece
from torchshim.distributed.tensor._plans import Labels, Rule

# A rule returns the call's result, or NotImplemented to have the operands gathered.
Handler = Callable[["Call"], Any]
RULES: dict[str, Handler] = {}


class _Mixing(threading.local):
    names: frozenset[str] = frozenset()


_mixing = _Mixing()


@contextlib.contextmanager
def replicating(*names: str) -> Iterator[None]:
    """Within the block, the functions of these names take plain tensors as replicated. "*" stands for all."""
    previous, _mixing.names = _mixing.names, _mixing.names.union(names)
    try:
        yield
    finally:
        _mixing.names = previous


def rule_for(names: str) -> Callable[[Handler], Handler]:
    """Enter a rule for the functions and methods of some names, given with spaces between them."""

    def enter(handler: Handler) -> Handler:
        for name in names.split():
            if RULES.setdefault(name, handler) is not handler:
                raise ValueError(f"{name} has two sharding rules")
        return handler

    return enter


def mapped(item: Any, change: Callable[[Tensor], Any]) -> Any:
    """An argument with each tensor in it changed."""
    if isinstance(item, Tensor):
        return change(item)
    if item.__class__ in (tuple, list):
        return item.__class__([mapped(part, change) for part in item])
    if item.__class__ is dict:
        return {key: mapped(part, change) for key, part in item.items()}
    if item.__class__ is slice:
        return slice(*(mapped(part, change) for part in (item.start, item.stop, item.step)))
    return item


def tensors_in(item: Any) -> list[Any]:
    """The tensors in an argument, in order."""
    found: list[Any] = []
    mapped(item, found.append)
    return found


_signature = functools.cache(inspect.signature)


class Call:
    """The arguments are bound to their names, and can be read and replaced by them."""

    def __init__(self, function: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function, self.name = function, name
        self.parameters = _signature(function).parameters
        spelt = {key if key in self.parameters or _NUMPY_SPELLINGS.get(key) not in self.parameters
                 else _NUMPY_SPELLINGS[key]: item for key, item in kwargs.items()}
        try:
            self._bound = _signature(function).bind(*args, **spelt)
        except TypeError as error:
            raise TypeError(f"{name}() {error}") from None
        self.arguments = self._bound.arguments
        self.mesh: DeviceMesh = next(item._mesh for item in self.tensors if isinstance(item, DTensor))
        self.plain: list[DTensor] = []  # the wrappers that `admit` has made

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name] if name in self.arguments else self.parameters[name].default

    def get(self, name: str, default: Any = None) -> Any:
        """An argument that not every function of the name has."""
        return self[name] if name in self.parameters else default

    def __setitem__(self, name: str, item: Any) -> None:
        self.arguments[name] = item
        for key in self.parameters:  # they are passed on in this order
            if key in self.arguments:
                self.arguments[key] = self.arguments.pop(key)

    @property
    def first(self) -> Any:
        """The first argument, whatever its name."""
        return next(iter(self.arguments.values()))

    @property
    def tensors(self) -> list[DTensor]:
        """Every tensor among the arguments, in order."""
        return tensors_in(list(self.arguments.values()))

    @property
    def in_place(self) -> bool:
        """Whether the result is written to the first argument."""
        operator = self.name.startswith("__")
        return (self.name.startswith("__i") and self.name != "__invert__" if operator else self.name.endswith("_")
                ) or bool(self.get("inplace"))

    def dim(self, name: str = "dim") -> int:
        """An argument that is a dimension of the first one."""
        return wrap_dim(self[name], self.first.ndim)

    def admit(self) -> None:
        """Make every tensor among the arguments a DTensor on one mesh, or raise."""
        for key, item in self.arguments.items():
            self.arguments[key] = mapped(item, self._admitted)

    def _admitted(self, tensor: Tensor) -> DTensor:
        if isinstance(tensor, DTensor):
            if tensor._mesh != self.mesh:
                if tensor._mesh._balanced and self.mesh._balanced:
                    raise RuntimeError(f"{self.name}: the operands must share a placement, but lie on the ranks "
                                       f"{self.mesh._ranks.tolist()} ({self.mesh.device_type}) and "
                                       f"{tensor._mesh._ranks.tolist()} ({tensor._mesh.device_type}). Move one with "
                                       "to_global(placement=...).")
                raise RuntimeError(f"{self.name}: the operands must lie on one mesh, but got {self.mesh} and "
                                   f"{tensor._mesh}")
            return tensor
        if tensor.numel() != 1 and _mixing.names.isdisjoint(("*", self.name)):
            raise RuntimeError(f"{self.name} got mixed torch.Tensor and DTensor operands, and cannot know how the "
                               f"plain one, of shape {list(tensor.shape)}, lies on the ranks. Convert it with "
                               "distribute_tensor, DTensor.from_local or to_global.")
        self.plain.append(replica(tensor, self.mesh))
        return self.plain[-1]

    def local(self, *pieces: Tensor) -> Any:
        """Make the call with a piece for each of `tensors`."""
        given = iter(pieces)
        bound = inspect.BoundArguments(self._bound.signature, {  # type: ignore[arg-type]
            key: mapped(item, lambda _: next(given)) for key, item in self.arguments.items()})
        return self.function(*bound.args, **bound.kwargs)

    def run(self, rule: Rule | None = None) -> Any:
        """Make the call on the pieces, by default those of the gathered operands."""
        return _plans.on_pieces(self.name, self.local, self.tensors, rule or _plans.whole(self.tensors))

    def rule(self, result: Labels, factors: Sequence[str] = (), terms: Sequence[str] = (), **labels: Labels) -> Rule:
        """A rule whose operands are given by name. Those without labels are needed whole."""
        names = [key for key, item in self.arguments.items() for _ in tensors_in(item)]
        linear, added = ([place for place, key in enumerate(names) if key in group] for group in (factors, terms))
        return Rule([labels.get(key, [None] * tensor.ndim) for key, tensor in zip(names, self.tensors)], result, linear,
                    added, self.in_place)


def replica(tensor: Tensor, mesh: DeviceMesh) -> DTensor:
    """A plain tensor that is the same on every rank, as a DTensor."""
    piece = primitives.move(tensor, META) if mesh._coordinate is None and tensor.ndim else tensor
    return from_piece(piece, mesh, _geometry.replicated(mesh), tensor._layout.shape)


def aligned(tensor: Tensor, shape: Sequence[int], labels: Labels | None = None) -> list[Any]:
    """The labels of a tensor that broadcasts to `shape`, whose own are by default the numbers of its dimensions."""
    labels, skipped = range(len(shape)) if labels is None else labels, len(shape) - tensor.ndim
    return [labels[dim] if dim >= 0 and size == shape[dim] else None
            for dim, size in enumerate(tensor._layout.shape, skipped)]


def cuts_along(tensor: DTensor, dim: int) -> tuple[_geometry.Cut, ...]:
    """The cuts of one dimension; none if it is whole."""
    return _geometry.cuts_of(tensor._mesh, tensor._placements).get(dim, ())


def is_occupied(tensor: DTensor, dim: int) -> bool:
    """Whether every rank holds some of a dimension. The last one holds the least."""
    last = [size - 1 for size in tensor._mesh.shape]
    return _geometry.lengths(tensor._mesh, cuts_along(tensor, dim), tensor.shape[dim], last)[-1] > 0


def settled(tensor: DTensor) -> DTensor:
    """A tensor that is not partial: itself, or its terms combined."""
    placements = _geometry.reduced(tensor._placements)
    return tensor if placements == tensor._placements else tensor.redistribute(placements=placements)


def widened(tensor: Any) -> Any:
    """A tensor in the dtype in which a formula of several ops works: 16-bit floats are rounded once, at its end."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor


def narrowed(result: Any, call: Call, dtype: Any) -> Any:
    """The end of such a formula. Where autocast runs the function in float32, the result stays so."""
    kind = result.device.type
    kept = kind != META and autocasting.settings(kind)[0] and call.name not in autocasting._LEFT_ALONE[kind]
    return result if kept or result.dtype is dtype else settled(result).to(dtype)


def all_but(ndim: int, *dims: int) -> list[Any]:
    """Labels that are the numbers of the dimensions, with some needed whole."""
    return [None if dim in dims else dim for dim in range(ndim)]
