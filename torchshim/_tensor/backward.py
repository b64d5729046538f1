"""The backward pass: a walk over the tape that records one kernel per node."""

from __future__ import annotations

import contextlib
import heapq
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torchshim._engine.ir.values import Batch, NeedsLoop, Value
from torchshim._engine.runtime import recorder, steps
from torchshim._tensor import mapping, primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.definitions import broadcast_shapes
from torchshim._tensor.layouts import Layout, contiguous_layout, strided
from torchshim._tensor.modes import Anomalies, Duals, mode
from torchshim._tensor.nodes import SINK, Edge, Node
from torchshim._tensor.routing import Routed, is_routed
from torchshim._tensor.storage import filled, writing
from torchshim._tensor.tensor import Tensor, as_tensor, host_array, wrap


class AccumulateGrad(Node):
    """The end of the tape: it adds into the `.grad` of a leaf."""

    __slots__ = ("owner",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), (tensor._layout,))
        self.owner = weakref.ref(tensor)
        self.rank -= sys.maxsize  # as soon as it is ready, so that hooks can overlap with the rest

    @property
    def variable(self) -> Tensor | None:
        """The leaf."""
        return self.owner()

    def own_levels(self) -> Sequence[Any]:
        tensor = self.owner()
        return () if tensor is None else mapping.levels_of(tensor)

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        tensor = self.owner()
        if tensor is not None and tensor._edge is not None and grads[0] is not None:
            with writing:
                storage = accumulate(tensor, grads[0])._storage
                if storage.version == 0 and storage.value is not None:
                    recorder.note_write(self, None, storage.value)
            for hook in list(self.hooks.accumulated.values()) if self.hooks else ():
                if hook(tensor) is not None:
                    raise RuntimeError("a hook that runs after a gradient was accumulated must return None")
        return ()

    def backward_on_values(self, grads: Sequence[Any]) -> Sequence[Any]:
        """As `backward`, where the leaf has no hooks. A first gradient takes over the value."""
        tensor, value = self.owner(), grads[0]
        with writing:
            if value.__class__ is Value and tensor is not None and tensor._edge is not None and tensor._grad is None:
                layout = tensor._layout
                if layout.spec is value.spec and layout.dense:
                    tensor._grad = wrap(value, layout.plain)
                    recorder.note_write(self, None, value)
                    return ()
        return self.backward([as_tensor(value)])

    def restore(self, _: None) -> None:
        """Drop a gradient that was computed from a failed value."""
        tensor = self.owner()
        value = tensor._grad._storage.value if tensor is not None and tensor._grad is not None else None
        if tensor is not None and value is not None and value.failed:
            tensor._grad = None


def accumulate(tensor: Tensor, grad: Tensor) -> Tensor:
    """Add to a tensor's `.grad`, and return that. It needs the lock, as several threads may run backward passes."""
    total = tensor._grad
    if is_routed(grad) or total is not None and is_routed(total):  # a sparse gradient
        in_place = total is not None and not mode.grad and total.layout in (grad.layout, strided)
        total = tensor._grad = grad.clone() if total is None else total.add_(grad) if in_place else total + grad
    elif total is None:
        layout = tensor._layout
        total = tensor._grad = primitives.copy_as(grad, layout if layout.dense else contiguous_layout(layout.spec))
    elif mode.grad:
        total = tensor._grad = primitives.add(total, grad)
    else:
        primitives.assign(total, primitives.add(total, grad))
    return total


class _Passes(threading.local):
    """Each backward pass under way, outermost first."""

    def __init__(self) -> None:
        self.stack: list[_Walk] = []


_passes = _Passes()


def queue_callback(callback: Callable[[], None]) -> None:
    """From a hook: have `callback` called when the outermost backward pass has finished, unless it fails."""
    if not _passes.stack:
        raise RuntimeError("a callback can only be queued during a backward pass")
    _passes.stack[0].callbacks.append(callback)


def current_pass() -> object | None:
    """An object that stands for the innermost backward pass under way."""
    return _passes.stack[-1] if _passes.stack else None


def reaches_every_leaf() -> bool:
    """Whether the backward passes under way are plain ones, which are not limited to certain inputs."""
    return all(walk.useful is None for walk in _passes.stack)


def will_run(node: Node | None) -> bool:
    """Whether the innermost backward pass under way reaches a node."""
    walk = _passes.stack[-1]
    return node in walk.waiting and (walk.useful is None or node in walk.useful or node in walk.targets)


@contextlib.contextmanager
def deferring() -> Iterator[list[Callable[[float], Any]]]:
    """Put off the calls of `backward()` within it. Each becomes a function of a factor for its gradients."""
    calls: list[Callable[[float], Any]] = []
    previous, mode.deferred = mode.deferred, calls
    try:
        yield calls
    finally:
        mode.deferred = previous


def check_not_deferred() -> None:
    """Raise where a gradient is asked for that has not been computed yet."""
    if mode.deferred:
        raise RuntimeError("within nn.Graph's build(), backward() only marks the loss, so there are no gradients yet. "
                           "The graph steps its optimizers itself, and clips by a group's `clip_grad_max_norm`.")


def _seed(output: Tensor, grad: Any, position: int) -> Tensor:
    if grad is None:
        if output.numel() != 1:
            raise RuntimeError("an output that is not a scalar has no default gradient. "
                               f"Pass one of shape {list(output.shape)}, or reduce the output with .sum().")
        if output.dtype.is_complex:
            raise RuntimeError(f"a {output.dtype} output has no default gradient. "
                               "Pass one, or make the loss real with .real or abs().")
        return wrap(filled(output._layout.spec, 1, False))
    if not isinstance(grad, Tensor):
        raise TypeError("the gradient of an output is given as a Tensor or left as None, "
                        f"but got {type(grad).__name__}")
    if grad.shape != output.shape:
        raise RuntimeError(f"gradient {position} needs the shape of its output, {list(output.shape)}, "
                           f"but has {list(grad.shape)}")
    if grad.dtype.is_complex != output.dtype.is_complex:
        raise RuntimeError(f"grad_output[{position}] is {grad.dtype}, but output[{position}] is {output.dtype}")
    return grad


def run_backward(outputs: Sequence[Tensor], grads: Sequence[Any], *, retain_graph: bool, create_graph: bool,
                 inputs: Sequence[Tensor] | None = None, capture: bool = False) -> list[Tensor | None]:
    """Differentiate `outputs`, for every leaf or only for `inputs`.

    With `capture` the gradients of `inputs` are returned and no `.grad` changes.
    """
    if len(grads) != len(outputs):
        raise RuntimeError(f"got {len(outputs)} tensors and {len(grads)} gradients")
    if mode.levels and not capture:
        raise NeedsLoop("backward() cannot add to .grad for all the examples of a batch at once")
    if mode.deferred is not None and not capture and not _passes.stack:
        seeds = list(map(_seed, outputs, grads, range(len(outputs))))
        mode.deferred.append(lambda factor: run_backward(
            outputs, [seed * factor for seed in seeds], retain_graph=retain_graph, create_graph=create_graph,
            inputs=inputs))
        return []
    roots = [edge_of(output) for output in outputs]
    if None in roots:
        raise RuntimeError(f"output {roots.index(None)} has no history to differentiate. "
                           "Compute it outside no_grad, from a tensor that requires grad.")
    targets: list[Any] = [edge_of(item) for item in inputs or ()]
    if None in targets:
        raise RuntimeError(f"input {targets.index(None)} has requires_grad=False, so it has no gradient. "
                           "Call requires_grad_() on it before computing the outputs.")
    walk = _Walk(roots, None if inputs is None else targets, capture)
    previous, loop = mode.grad, recorder.thread_state.loop
    in_tiny_loop = loop.allowance > 0
    steps.begin_backward()
    try:
        _passes.stack.append(walk)
        loop.begin_backward(in_tiny_loop)
        mode.grad = create_graph
        for position, (root, output, grad) in enumerate(zip(roots, outputs, grads)):
            walk.send(root, _seed(output, grad, position), None)
        walk.run(retain_graph)
        found = [walk.captured.get(target) for target in targets]
        for item, grad in dict(zip(inputs or (), found)).items():
            if not capture and grad is not None and item._edge[0] is not item._leaf:  # type: ignore[index]
                with writing:
                    accumulate(item, grad)
        for callback in walk.callbacks:
            callback()
    finally:
        mode.grad = previous
        _passes.stack.pop()
        loop.end_backward()
        if not _passes.stack and not create_graph:
            steps.end_backward()
    return found


class _Walk:
    """The state of one backward pass."""

    def __init__(self, roots: Sequence[Any], targets: Sequence[Any] | None, capture: bool) -> None:
        self.waiting: dict[Node, int] = dict.fromkeys((root[0] for root in roots if root is not SINK), 0)
        self.grads: dict[Node, list[Any]] = {}
        self.captured: dict[Edge, Any] = {}
        self.targets: dict[Node, set[int]] = {}
        self.capture = capture
        self.callbacks: list[Callable[[], None]] = []
        waiting, stack = self.waiting, list(self.waiting)
        while stack:
            for edge in stack.pop().edges:
                if edge is not None and edge is not SINK:
                    if edge[0] in waiting:
                        waiting[edge[0]] += 1
                    else:
                        waiting[edge[0]] = 1
                        stack.append(edge[0])
        self.useful = None if targets is None else self._leading_to(targets)

    def _leading_to(self, targets: Sequence[Edge]) -> set[Node]:
        """The nodes that must run for the gradients of `targets`."""
        for node, index in targets:
            self.targets.setdefault(node, set()).add(index)
        useful: set[Node] = {node for node in self.targets if isinstance(node, AccumulateGrad) and not self.capture}
        consumers: dict[Node, list[Node]] = {}
        for node in self.waiting:
            for edge in filter(None, node.edges):
                consumers.setdefault(edge[0], []).append(node)
        stack = list(self.targets)
        while stack:
            fresh = [node for node in consumers.get(stack.pop(), ()) if node not in useful]
            useful.update(fresh)
            stack += fresh
        return useful

    def send(self, edge: Any, grad: Any, sender: Node | None) -> None:
        """Add a gradient, a tensor or a bare value, to what a node will receive."""
        node, index = edge
        if edge is SINK or self.useful is not None and node not in self.useful and node not in self.targets:
            return
        layouts = node.layouts
        if grad.__class__ is not Value or grad.spec is not layouts[index].spec or grad.graph.__class__ is Batch:
            grad = as_tensor(grad)
            if isinstance(grad._storage, Routed):
                grad = grad._storage.as_gradient(grad, node, layouts[index])
            elif grad._layout.spec is not layouts[index].spec:
                grad = _fitted(grad, layouts[index], sender)
            value = grad._storage.value
            if value is not None and value.graph.__class__ is Batch:
                grad = mapping.summed_for(node, grad)
        grads = self.grads.get(node)
        if grads is None:
            grads = self.grads[node] = [None] * len(layouts)
        grads[index] = grad if grads[index] is None else primitives.add_gradients(grads[index], grad)

    def run(self, retain_graph: bool) -> None:
        """Run each node once all that feed it have run."""
        waiting, grads, send = self.waiting, self.grads, self.send
        on_tensors = self.useful is not None or Duals.level is not None
        ready = sorted((node.rank, node) for node, count in waiting.items() if not count)
        while ready:
            node = heapq.heappop(ready)[1]
            if node not in grads:
                results: Sequence[Any] = ()
            elif node.backward_on_values is None or node.hooks or on_tensors or mode.grad or Anomalies.enabled:
                results = self._run_node(node, retain_graph)
            else:
                results = node.backward_on_values(grads.pop(node))
                if not retain_graph:
                    node.release()
            for edge, grad in zip(node.edges, results):
                if edge is not None and grad is not None:
                    send(edge, grad, node)
            for edge in node.edges:
                if edge is not None and edge is not SINK:
                    target = edge[0]
                    count = waiting[target] = waiting[target] - 1
                    if not count:
                        heapq.heappush(ready, (target.rank, target))

    def _run_node(self, node: Node, retain_graph: bool) -> Sequence[Any]:
        grads, hooks = list(map(as_tensor, self.grads.pop(node))), node.hooks
        if hooks is not None:
            self._run_tensor_hooks(node, grads)
        if self.useful is not None:
            self.captured.update(((node, index), grads[index]) for index in self.targets.get(node, ()))
            if node not in self.useful:
                return ()
        for hook in list(hooks.before.values()) if hooks else ():
            grads = list(hook(tuple(grads)) or grads)
        results = _watched_backward(node, grads) if Anomalies.enabled else node.backward(grads)
        if not retain_graph:
            node.release()
        for hook in list(hooks.after.values()) if hooks else ():
            results = hook(tuple(results), tuple(grads)) or results
        return results

    def _run_tensor_hooks(self, node: Node, grads: list[Any]) -> None:
        hooks = node.hook_tables()
        for index, table in hooks.outputs.items():
            for hook in list(table.values()) if grads[index] is not None else ():
                result = hook(grads[index])
                if result is not None:
                    if not isinstance(result, Tensor) or result._layout.spec is not grads[index]._layout.spec:
                        raise RuntimeError("a tensor's hook must return None, or a tensor with the shape, dtype and "
                                           "device of the gradient that it was given")
                    grads[index] = result
        for index, reference in hooks.retained.items():
            tensor = reference()
            if tensor is not None and grads[index] is not None and (
                    self.capture or index not in self.targets.get(node, ())):
                with writing:
                    accumulate(tensor, grads[index])


def _watched_backward(node: Node, grads: Sequence[Any]) -> Sequence[Any]:
    """Run a node at once. If it fails or gives NaN, also say which forward call made it."""
    try:
        results = node.backward(grads)
        for position, result in enumerate(results if Anomalies.check_nan else ()):
            if result is not None and not result.is_meta:
                contents = host_array(getattr(result._storage, "values", result), "anomaly detection")
                if (contents != contents).any():  # pylint: disable=comparison-with-itself
                    raise RuntimeError(f"anomaly detection found NaN in gradient {position} of {node.name()}")
        return results
    except Exception:
        origin = "".join(node.metadata.get("traceback_", ["It ran before anomaly detection was switched on."]))
        warnings.warn(f"Error detected in {node.name()}. The forward call that caused it:\n{origin}")
        raise


def _fitted(grad: Tensor, layout: Layout, sender: Node | None) -> Tensor:
    """A gradient brought to the shape, dtype and device of the tensor that it belongs to."""
    if grad._layout.shape != layout.shape:
        if broadcast_shapes([grad._layout.shape, layout.shape]) != grad._layout.shape:
            raise RuntimeError(f"Function {sender and sender.name()} returned an invalid gradient: got shape "
                               f"{list(grad.shape)} but expected a shape compatible with {list(layout.shape)}")
        grad = primitives.sum_to_size(grad, layout.shape)
    return primitives.move(primitives.cast(grad, layout.dtype), layout.spec.device)
