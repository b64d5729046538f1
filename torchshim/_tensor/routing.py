"""Tensors whose elements lie in no storage of their own, and the layer that takes their calls elsewhere.

The layer is there only while such a tensor exists.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from torchshim._tensor import dtypes, interception
from torchshim._tensor.layouts import Layout
from torchshim._tensor.nodes import Node
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor

_DEPTH = 50
# The calls that need no element, and so work on any tensor.
_DESCRIBING = frozenset("""
    is_tensor is_storage typename is_floating_point is_complex is_signed is_inference is_conj is_neg is_same_size numel
    element_size get_device result_type __format__ __repr__""".split())
_ATTRIBUTES = ("T", "mT", "H", "mH", "real", "imag", "data")

# By coded dtype and name, what carries out a call on plain tensors whose result turns out to have that dtype. It gets
# the public function and then the arguments.
FALLBACKS: dict[dtypes.dtype, dict[str, Callable[..., Any]]] = {}

_alive: weakref.WeakSet[Routed] = weakref.WeakSet()
_changing = threading.RLock()
_watched: set[str] = set()


class Routed(Storage):
    """Stands for the storage of such a tensor. Code that knows nothing of it fails here, and never gets a number."""

    __slots__ = ()
    precedence = 0  # of several kinds in one call, the highest takes it

    def __init__(self, layout: Layout) -> None:
        super().__init__(None, layout)
        self.direct = None
        with _changing:
            _alive.add(self)
            if interception.install(_layer, _DEPTH) and not _watched:
                _watched.update(map(_watch, _ATTRIBUTES))

    def take(self, name: str, target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
             proceed: Callable[..., Any]) -> Any:
        """Carry out a public call, whose `name` is such as "add" or "linalg.norm"."""
        raise NotImplementedError

    def attribute(self, name: str, tensor: Tensor) -> Any:
        """Read one of the attributes that give a new tensor."""
        raise NotImplementedError

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Say that a plain tensor is needed."""
        raise NotImplementedError

    def as_gradient(self, grad: Tensor, node: Node, layout: Layout) -> Tensor:
        """A tensor on this storage, in the form in which a node takes the gradient of an output with that layout."""
        return self.refuse(grad, node, layout)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse()

    read = write = share = host_view = saved = replace = _refuse  # type: ignore[assignment]


def is_routed(tensor: Tensor) -> bool:
    """Whether a tensor is sparse, of a coded dtype, or a wrapper of others."""
    return isinstance(tensor._storage, Routed)


def routed_among(items: Iterable[Any]) -> list[Tensor]:
    """Such tensors among some arguments, and in the lists among those."""
    found = []
    for item in items:
        for part in item if item.__class__ in (list, tuple) else (item,):
            if isinstance(part, Tensor) and isinstance(part._storage, Routed):
                found.append(part)
    return found


def _name(target: interception.Target) -> str:
    return f"{target.public.__module__}.{target.public.__name__}".removeprefix("torchshim.")


def fall_back(error: dtypes.NotHeld, target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Carry out a public call that has failed for the coded dtype of its result, if there is a way."""
    function = FALLBACKS.get(error.kind, {}).get(_name(target))
    if function is None or kwargs.get("out") is not None:
        raise error
    return function(target.plain, *args, **kwargs)


def _layer(target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
           proceed: Callable[..., Any]) -> Any:
    if not _alive:
        with _changing:
            if not _alive and (_DEPTH, _layer) in interception.LAYERS:
                interception.remove(_layer, _DEPTH)
        return proceed(args, kwargs)
    found: list[Any] = routed_among((*args, *kwargs.values()) if kwargs else args)
    if found:
        name = _name(target)
        if name not in _DESCRIBING:
            storage = max((item._storage for item in found), key=lambda item: item.precedence)
            return storage.take(name, target, args, kwargs, proceed)
    return proceed(args, kwargs)


def _watch(name: str) -> str:
    plain: Any = getattr(Tensor, name)

    def read(tensor: Tensor) -> Tensor:
        storage = tensor._storage
        return storage.attribute(name, tensor) if isinstance(storage, Routed) else plain.fget(tensor)

    read.__doc__ = plain.__doc__
    read.__dict__.update(plain.fget.__dict__)
    setattr(Tensor, name, plain.getter(read))
    return name
