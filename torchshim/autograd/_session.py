"""A profiling session that also has a span for each call that is recorded, and marks for memory and arithmetic."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from torchshim._engine import META, on_host, profiling, report
from torchshim._ops import flops
from torchshim._tensor import interception
from torchshim._tensor.backward import AccumulateGrad
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor
from torchshim._tensor.watching import Recording, watching

_DEPTH = interception.AUTOCAST_DEPTH - 1


def _storages(items: Any) -> list[Storage]:
    if isinstance(items, (tuple, list)):
        return [storage for item in items for storage in _storages(item)]
    return [items._storage] if isinstance(items, Tensor) else []


class Session(profiling.Session):
    """With `shapes` a call's span has the shapes of its tensors, and with `stacks` the line that made it.

    With `memory` each storage that a call or a backward pass makes is marked, and so is its end. With `arithmetic`,
    each product, convolution and attention is.
    """

    def __init__(self, shapes: bool, stacks: bool, memory: bool, arithmetic: bool) -> None:
        super().__init__(stacks)
        self._shapes, self._stacks, self._memory = shapes, stacks, memory
        self._living: dict[int, weakref.ref[Storage]] = {}
        self._hooks.callback(self._living.clear)
        interception.install(self._layer, _DEPTH)
        self._hooks.callback(interception.remove, self._layer, _DEPTH)
        for name in ("backward", "backward_on_values") if memory else ():
            self._mark_gradients(name)
        if arithmetic:
            self._hooks.enter_context(watching(self._mark_arithmetic))

    def _layer(self, target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
               proceed: Callable[..., Any]) -> Any:
        shapes = tuple(item._layout.shape if isinstance(item, Tensor) else () for item in args) if self._shapes else ()
        line = report.user_line() if self._stacks else ""
        name = target.public.__name__
        name = name.strip("_") if name.startswith("__") else name
        with self.span(profiling.Label(f"call::{name}", profiling.CALL, shapes, line)):
            result = proceed(args, kwargs)
            if self._memory:
                self._mark_new(_storages(result), _storages([*args, *kwargs.values()]))
            return result

    def _mark(self, kind: str, amount: int) -> None:
        with self.span(profiling.Label("[flops]" if kind == profiling.FLOPS else "[memory]", kind, amount=amount)):
            pass

    def _mark_new(self, made: list[Storage], given: list[Storage]) -> None:
        for storage in made:
            spec = storage.layout.spec
            if (id(storage) not in self._living and id(storage) not in map(id, given) and spec.device != META
                    and storage.host is None):
                kind = profiling.HOST_MEMORY if on_host(spec.device) else profiling.DEVICE_MEMORY
                self._living[id(storage)] = weakref.ref(
                    storage, functools.partial(self._mark_end, id(storage), kind, spec.nbytes))
                self._mark(kind, spec.nbytes)

    def _mark_end(self, key: int, kind: str, nbytes: int, _: Any) -> None:
        self._living.pop(key, None)
        self._mark(kind, -nbytes)

    def _mark_gradients(self, name: str) -> None:
        plain = getattr(AccumulateGrad, name)

        def accumulate(node: AccumulateGrad, grads: Any) -> Any:
            leaf = node.owner()
            earlier = _storages(None if leaf is None else leaf._grad)
            result = plain(node, grads)
            self._mark_new(_storages(None if leaf is None else leaf._grad), earlier)
            return result

        setattr(AccumulateGrad, name, accumulate)
        self._hooks.callback(setattr, AccumulateGrad, name, plain)

    def _mark_arithmetic(self, recording: Recording, proceed: Callable[[], list[Any]]) -> list[Any]:
        if counted := flops.count(recording):
            self._mark(profiling.FLOPS, counted[1])
        return proceed()
