"""A tensor's side of autograd: `requires_grad`, `.grad`, `.data`, `backward` and hooks."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from torchshim._catalog.records import common
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.backward import AccumulateGrad, check_not_deferred, run_backward
from torchshim._tensor.modes import Anomalies, Duals
from torchshim._tensor.nodes import SINK, Hooks, Node, RemovableHandle, add_hook
from torchshim._tensor.publish import TENSOR, TORCH, attribute, public
from torchshim._tensor.routing import is_routed
from torchshim._tensor.tensor import Tensor, alias

common(TENSOR, "Where PyTorch refuses a backward pass because a saved tensor was changed in place, or refuses an "
       "in-place write to a view that `split` or `unbind` made, torchshim goes on and gives the gradient of the "
       "program as written. Tensors saved by an `autograd.Function` raise as in PyTorch.",
       "A write through `.data`, or an assignment to it, between forward and backward reaches the gradient if the "
       "backward pass reads that tensor. For some functions, such as `prod`, `logsumexp` and `weight_norm`, it reads "
       "an input where PyTorch's reads a result, or the other way round.")


def requires_grad(input: Tensor) -> bool:
    """Whether gradients flow to this tensor."""
    return edge_of(input) is not None


@public(TENSOR)
def requires_grad_(input: Tensor, requires_grad: bool = True) -> Tensor:  # pylint: disable=redefined-outer-name
    """Have a leaf collect its gradient in `.grad`, or stop."""
    if not is_leaf(input):
        if not requires_grad:
            raise RuntimeError("requires_grad can be turned off only for a leaf, "
                               "and this tensor was computed from others. Use detach().")
        return input
    if not requires_grad:
        input._edge = None
    elif input._edge is None or input._edge is SINK:
        if not (input.dtype.is_floating_point or input.dtype.is_complex):
            raise RuntimeError(f"a {input.dtype} tensor cannot require grad. "
                               "Convert it to floating point or complex first, as with .float().")
        input._leaf = input._leaf or AccumulateGrad(input)
        input._leaf.layouts = (input._layout,)
        if Duals.level:
            Duals.level.share(input, input)
        input._edge, input._view = (input._leaf, 0), None
    return input


def _set_requires_grad(input: Tensor, wanted: bool) -> None:
    if not isinstance(wanted, bool) or not is_leaf(input):
        raise RuntimeError("requires_grad must be a bool, and you can only change it on leaf variables")
    (Tensor.requires_grad_ if is_routed(input) else requires_grad_)(input, wanted)


def grad_fn(input: Tensor) -> Node | None:
    """The node of the tape that made this tensor; None for a leaf."""
    edge = edge_of(input)
    return None if edge is None or edge is SINK or edge[0] is input._leaf else edge[0]


def is_leaf(input: Tensor) -> bool:
    """Whether no taped operation made this tensor."""
    return grad_fn(input) is None


def grad(input: Tensor) -> Tensor | None:
    """The gradient that backward passes have accumulated."""
    if input._grad is None:
        check_not_deferred()
    return input._grad


def _set_grad(input: Tensor, new: Tensor | None) -> None:
    if new is not None:
        if not isinstance(new, Tensor):
            raise TypeError(f"`.grad` takes a Tensor or None, not {type(new).__name__}")
        if new._layout.spec is not input._layout.spec or new is input:
            raise RuntimeError(f"a gradient must be another tensor with the shape, dtype and device of its own "
                               f"({input._layout.spec}), but got {new._layout.spec}")
    input._grad = new


def data(input: Tensor) -> Tensor:
    """The tensor without history, and with a version counter of its own."""
    result = alias(input)
    result._counter = [0]
    return result


def set_data(input: Tensor, new: Tensor) -> None:
    """Point a tensor at the storage and view of another, keeping its identity and history."""
    if not isinstance(new, Tensor):
        raise TypeError(f"`.data` takes a Tensor, not {type(new).__name__}. Convert it with torch.as_tensor().")
    if edge_of(input) is not None and not (new.dtype.is_floating_point or new.dtype.is_complex):
        raise RuntimeError(f"this tensor requires grad, so its `.data` cannot become {new.dtype}. "
                           "Keep a floating point or complex dtype, or call requires_grad_(False) first.")
    if Duals.level:
        Duals.level.share(input, input)
    cell = input._storage.cell and input._storage.cell()
    if cell:  # the tape has saved this tensor, or another view of its storage
        cell.moved = {**(cell.moved or {}), id(input): input}
    input._storage, input._layout, input._offset, input._view = new._storage, new._layout, new._offset, None
    if input._leaf is not None:
        input._leaf.layouts = (new._layout,)


def _base(input: Tensor) -> Tensor | None:
    """The tensor that this one is a view of."""
    base = input._view and input._view.base
    return base if base is None or isinstance(base, Tensor) else base.tensor  # see `tangents.set_apart`


def retains_grad(input: Tensor) -> bool:
    """Whether this tensor is no leaf and keeps its gradient all the same."""
    edge = edge_of(input)
    return bool(edge and edge[0].hooks and edge[1] in edge[0].hooks.retained)


attribute(requires_grad, _set_requires_grad)
attribute(grad, _set_grad)
attribute(data, set_data)
for _getter in (grad_fn, is_leaf, retains_grad, _base):
    attribute(_getter)


@public(TORCH, TENSOR)
def detach(input: Tensor) -> Tensor:
    """The same view of the same storage, without history."""
    return alias(input)


@public(TORCH, TENSOR)
def detach_(input: Tensor) -> Tensor:
    """Drop the tensor's history."""
    if input._view is not None:
        raise RuntimeError("detach_() does not apply to a view, which shares the history of its base. Use detach().")
    if Duals.level:
        Duals.level.forget(input)
    input._edge = None
    return input


@public(TENSOR)
def backward(self: Tensor, gradient: Tensor | None = None, retain_graph: bool | None = None,
             create_graph: bool = False, inputs: Any = None) -> None:
    """Add this tensor's gradient to the `.grad` of every leaf that it depends on, or only of `inputs`."""
    if inputs is not None:
        inputs = [inputs] if isinstance(inputs, Tensor) else list(inputs)
        if not inputs:
            raise RuntimeError("backward() got empty `inputs`. Name at least one tensor, or pass None for all leaves.")
    run_backward([self], [gradient], retain_graph=create_graph if retain_graph is None else retain_graph,
                 create_graph=create_graph, inputs=inputs)


def _own_edge(input: Tensor, action: str) -> tuple[Node, int]:
    edge = edge_of(input)
    if edge is None or edge is SINK:
        raise RuntimeError(f"cannot {action}: this tensor has requires_grad=False. "
                           "Call requires_grad_() on it or on its inputs first.")
    return edge


@public(TENSOR)
def register_hook(self: Tensor, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Call `hook(grad)` with this tensor's whole gradient. It may return a replacement."""
    node, index = _own_edge(self, "register a hook")
    return add_hook(node.hook_tables().outputs.setdefault(index, Hooks()), hook)


def _backward_hooks(input: Tensor) -> Hooks | None:
    """What `register_hook` was given, by the id of each handle; None before the first."""
    edge = edge_of(input)
    return edge[0].hooks.outputs.get(edge[1]) if edge and edge[0].hooks else None


def _set_backward_hooks(input: Tensor, hooks: Hooks | None) -> None:
    if hooks or edge_of(input) not in (None, SINK):
        node, index = _own_edge(input, "register a hook")
        if hooks is None:
            node.hook_tables().outputs.pop(index, None)
        else:
            node.hook_tables().outputs[index] = hooks


attribute(_backward_hooks, _set_backward_hooks)


@public(TENSOR)
def register_post_accumulate_grad_hook(self: Tensor, hook: Callable[[Tensor], None]) -> RemovableHandle:
    """Call `hook(tensor)` each time this leaf's `.grad` has been updated."""
    node, _ = _own_edge(self, "register a hook")
    if node is not self._leaf:
        raise RuntimeError("only a leaf accumulates a gradient, and this tensor was computed from others. "
                           "Use register_hook().")
    return add_hook(node.hook_tables().accumulated, hook)


@public(TENSOR)
def retain_grad(input: Tensor) -> None:
    """Keep the gradient of a tensor that is no leaf in its `.grad`."""
    node, index = _own_edge(input, "retain_grad")
    if node is not input._leaf:
        node.hook_tables().retained[index] = weakref.ref(input)


@public(TORCH)
def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return Anomalies.enabled


@public(TORCH)
def is_anomaly_check_nan_enabled() -> bool:
    """Whether anomaly detection, when it is on, looks for NaN."""
    return Anomalies.check_nan


@public(TORCH)
def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Switch anomaly detection on or off."""
    Anomalies.enabled, Anomalies.check_nan = enabled, check_nan
