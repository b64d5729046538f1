"""Working with the tape itself: its edges, the tensors that it saves, and hooks on several gradients."""

from __future__ import annotations

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor import backward, saving
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.modes import mode as _mode
from torchshim._tensor.nodes import Node, RemovableHandle
from torchshim._tensor.tensor import Tensor

__all__ = ["GradientEdge", "Node", "allow_mutation_on_saved_tensors", "disable_saved_tensors_hooks",
           "get_gradient_edge", "increment_version", "register_multi_grad_hook", "save_on_cpu", "saved_tensors_hooks"]


class GradientEdge(NamedTuple):
    """The place on the tape at which a tensor's gradient arrives."""

    node: Node
    output_nr: int
    ownership_token: Node | None = None


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """The edge that `autograd.grad` can take in place of the tensor, also after the tensor has changed or gone."""
    edge = edge_of(tensor)
    if edge is None:
        raise RuntimeError("this tensor has requires_grad=False, and so no gradient edge")
    return GradientEdge(*edge)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Say that tensors were changed in a way that the tape could not see."""
    for item in [tensor] if isinstance(tensor, Tensor) else tensor:
        if item._counter is None:
            item._storage.version += 1
        else:
            item._counter[0] += 1


class _Refusal(threading.local):
    message: str | None = None


_refusal = _Refusal()


class _Hooked:
    """What a user's pack hook returned."""

    def __init__(self, hooks: saved_tensors_hooks, tensor: Tensor) -> None:
        self.unpack_hook, self.spec = hooks.unpack_hook, tensor._layout.spec
        with grad_enabled(False):
            self.packed = hooks.pack_hook(tensor)

    def unpack(self, _: Sequence[Any]) -> Tensor:
        """The tensor that the unpack hook gives."""
        with grad_enabled(False):
            tensor = self.unpack_hook(self.packed)
            if not isinstance(tensor, Tensor):
                raise TypeError(f"an unpack_hook must return a Tensor, not {type(tensor).__name__}")
        if tensor._layout.spec is not self.spec:
            raise RuntimeError(f"an unpack_hook returned {tensor._layout.spec}, but {self.spec} was packed")
        return tensor


@constrained(differences="The hooks see what torchshim's backward passes need, which is not always what PyTorch's "
             "save. A tensor that is no leaf reaches `pack_hook` detached.")
class saved_tensors_hooks:
    """In this block the tape keeps `pack_hook(tensor)`, and gets the tensor back from `unpack_hook`."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        if _refusal.message is not None:
            raise RuntimeError(_refusal.message)
        _mode.packers += (functools.partial(_Hooked, self),)

    def __exit__(self, *_: Any) -> None:
        _mode.packers = _mode.packers[:-1]


@constrained(ignored={"pin_memory": "It changes only the speed of copies.",
                      "device_type": "It only says whose pinned memory to use."})
class save_on_cpu(saved_tensors_hooks):
    """In this block the tape keeps its tensors in host memory."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        del pin_memory, device_type
        super().__init__(lambda tensor: (tensor.device, tensor if tensor.is_meta else saving.snapshot(tensor).cpu()),
                         lambda packed: packed[1].to(packed[0]))


@constrained(differences="Built-in operations allow that anywhere, and the backward pass may come after the block.")
@contextlib.contextmanager
def allow_mutation_on_saved_tensors() -> Iterator[None]:
    """What the tape saves in this block keeps its value, whatever is written to the tensor afterwards."""
    with saved_tensors_hooks(saving.snapshot, lambda tensor: tensor):
        yield


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """In this block any use of `saved_tensors_hooks` raises with the given message."""
    if _mode.packers:
        raise RuntimeError(error_message)
    previous, _refusal.message = _refusal.message, error_message
    try:
        yield
    finally:
        _refusal.message = previous


class _Handles(RemovableHandle):
    """Removes several hooks."""

    def __init__(self, handles: Sequence[RemovableHandle]) -> None:
        super().__init__({})
        self.handles = handles

    def remove(self) -> None:
        for handle in self.handles:
            handle.remove()


def register_multi_grad_hook(tensors: Sequence[Tensor], fn: Callable[[Any], Any], *,
                             mode: str = "all") -> RemovableHandle:
    """Call `fn` once per backward pass: with all the gradients of `tensors` that it makes, or with the first one."""
    if mode not in ("all", "any"):
        raise ValueError(f"mode takes 'all' or 'any', not {mode!r}")
    if mode == "any":
        tensors = [tensor for tensor in tensors if tensor.requires_grad]
    nodes = [weakref.ref(get_gradient_edge(tensor).node) for tensor in tensors]
    passes: weakref.WeakKeyDictionary[Any, dict[int, Tensor | None]] = weakref.WeakKeyDictionary()

    def arrived(position: int, grad: Tensor) -> None:
        grads = passes.setdefault(backward.current_pass(), {})
        grads[position] = grad if mode == "all" else None
        if mode == "any" and len(grads) == 1:
            fn(grad)
        elif mode == "all" and len(grads) == sum(backward.will_run(node()) for node in nodes):
            fn([grads.pop(index, None) for index in range(len(nodes))])

    return _Handles([tensor.register_hook(functools.partial(arrived, position))
                     for position, tensor in enumerate(tensors)])


_populate(globals())
