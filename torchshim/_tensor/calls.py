"""Calling a kernel on tensors, and the tape's record of the call."""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Container, Sequence
from typing import Any

from torchshim._engine.ir import casts
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import NUMBER, Batch, Value
from torchshim._engine.runtime.recorder import record
from torchshim._engine.transforms.vjp import Derivative, derivative
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.saving import ALREADY_FREED, pack
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, as_tensor, on_storage, wrap

_new, _ref = object.__new__, weakref.ref
_dtype_of = operator.attrgetter("dtype")


@functools.lru_cache(maxsize=256)
def _inexact(count: int | None, *dtypes: Any) -> tuple[int, ...]:
    return tuple(index for index, dtype in enumerate(dtypes[:count]) if casts.is_inexact(dtype))


class Plan:
    """A kernel with what its tensors need: their layouts, and which of them carry a gradient."""

    __slots__ = ("kernel", "layouts", "single", "seeded", "residuals", "follows", "picks", "known")

    def __init__(self, kernel: Kernel, layouts: Sequence[Layout], single: bool = False,
                 differentiable: int | None = None, residuals: bool = False) -> None:
        self.kernel, self.layouts, self.single, self.residuals = kernel, layouts, single, residuals
        self.follows: Container[int] = range(len(kernel.inputs))  # the inputs whose new `.data` a backward pass sees
        self.picks = bool(kernel.inputs) and 2 * kernel.cost < kernel.inputs[0].size  # a few elements of the first
        self.seeded = _inexact(differentiable, *map(_dtype_of, kernel.outputs))
        self.known: dict[tuple[int, ...], tuple[Derivative, Sequence[int]]] = {}

    def taped(self, wanted: tuple[int, ...]) -> tuple[Derivative, Sequence[int]]:
        """The derivative for the inputs `wanted`, and what the tape must save for it."""
        found = self.known.get(wanted)
        if found is None:
            rule = derivative(self.kernel, wanted, self.seeded, self.residuals)
            rule.forward.line = self.kernel.line
            # A second derivative does without the residuals, so it may need any input or output.
            visible = range(len(self.kernel.inputs) + len(self.layouts)) if self.residuals else ()
            found = self.known[wanted] = rule, sorted({*visible, *rule.saved})
        return found


def call_taped(plan: Plan, items: Sequence[Any], values: Sequence[Value]) -> list[Tensor]:
    """Record a kernel and its place on the tape. `items` are the tensors, or plain values, that `values` came from."""
    places, edges, place = [], [], 0
    for item in items:
        if item.__class__ is not Value and item._edge is not None:
            places.append(place)
            edges.append(item._edge)
        place += 1
    wanted = tuple(places)
    rule, kept = plan.known.get(wanted) or plan.taped(wanted)
    node = _new(Call)  # every taped op passes here, and calling the class takes twice as long
    Node.__init__(node, edges, plan.layouts)
    node.plan, node.wanted, node.rule, node.packed = plan, wanted, rule, False
    saved = node.saved = {}
    results = record(rule.forward, values)
    outputs = [wrap(results[0], plan.layouts[0])] if plan.single else list(map(wrap, results, plan.layouts))
    node.levels = results[0].graph.levels if results[0].graph.__class__ is Batch else ()
    for index in plan.seeded:
        outputs[index]._edge = (node, index)
    if kept:
        known: list[Any] = [*items, *outputs, *results[len(outputs):]]
        if mode.packers:
            saved.update(zip(kept, map(_packed, map(known.__getitem__, kept))))
            node.packed = True
            return outputs
        for index in kept:
            item = known[index]
            saved[index] = item if item.__class__ is Value else (
                item._storage.saved(), item._layout, item._offset, _ref(item))
    return outputs


def _packed(item: Any) -> Any:
    if item.__class__ is Value and item.spec.device == NUMBER:
        return item
    return pack(as_tensor(item))


def _unpacked(item: Any, grads: Sequence[Any]) -> Any:
    if item.__class__ is Value:
        return item
    tensor = item.unpack(grads)
    return tensor._storage.saved(), tensor._layout, tensor._offset, _ref(tensor)


def _followed(item: Any) -> Any:
    """What was saved, at the place to which `.data` has been pointed since, if the tensor there is of the same kind."""
    tensor = item[0].moved.get(id(item[3]()))
    if tensor is None or tensor._layout.spec is not item[1].spec:
        return item
    return tensor._storage.saved(), tensor._layout, tensor._offset, item[3]


@functools.lru_cache(maxsize=4096)
def _plain_plan(kernel: Kernel) -> Plan:
    return Plan(kernel, [contiguous_layout(spec) for spec in kernel.outputs])


def call_on_tensors(kernel: Kernel, items: Sequence[Any]) -> list[Tensor]:
    """Record a kernel on tensors or bare values of just its specs, with its place on the tape and its tangents."""
    values = [item if item.__class__ is Value else item._storage.read(item._layout, item._offset) for item in items]
    edges = [edge_of(item) for item in items if item.__class__ is not Value]
    plan = _plain_plan(kernel)
    outputs = call_taped(plan, items, values) if mode.grad and any(edges) else list(map(wrap, record(kernel, values)))
    if Duals.level:
        Duals.level.push(plan, items, outputs)
    return outputs


class Call(Node):
    """The backward of an op: one more recorded kernel."""

    __slots__ = ("plan", "wanted", "rule", "saved", "packed", "levels", "tangents")

    plan: Plan
    wanted: tuple[int, ...]
    rule: Derivative
    saved: dict[int, Any] | None
    packed: bool
    levels: Sequence[Any]
    tangents: dict[int, Tensor]  # of the inputs and outputs; set only if there were any

    def own_levels(self) -> Sequence[Any]:
        return self.levels

    def name(self) -> str:
        return self.plan.kernel.name.title().replace("_", "").replace(" ", "") + "Backward0"

    def release(self) -> None:
        for item in self.saved.values() if self.saved else ():
            if self.packed or item.__class__ is tuple:
                self.saved = None
                return

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        if mode.grad or Duals.level:
            return self._backward_on_tape(self._unpacked(grads), grads)
        return list(map(wrap, self.backward_on_values(grads)))

    def backward_on_values(self, grads: Sequence[Any]) -> Sequence[Any]:
        """The gradients as bare values."""
        saved, rule, values = self.saved, self.rule, []
        if saved is None or self.packed:
            saved = self._unpacked(grads)
        for index in rule.saved:
            item = saved[index]
            if item.__class__ is not Value:
                if item[0].moved and index in self.plan.follows:
                    item = _followed(item)
                storage = item[0].storage
                item = storage.value if item[1] is storage.direct else storage.read(item[1], item[2])
            values.append(item)
        for index in rule.seeds:
            grad = grads[index]
            values.append(grad if grad.__class__ is Value else filled(self.layouts[index].spec, 0, False)
                          if grad is None else grad._storage.read(grad._layout, grad._offset))
        return record(rule.backward, values)

    def _unpacked(self, grads: Sequence[Any]) -> dict[int, Any]:
        if self.saved is None:
            raise RuntimeError(ALREADY_FREED)
        if not self.packed:
            return self.saved
        tensors = list(map(as_tensor, grads))
        return {index: _unpacked(item, tensors) for index, item in self.saved.items()}

    def _backward_on_tape(self, saved: dict[int, Any], grads: Sequence[Any]) -> Sequence[Any]:
        plan = self.plan
        rule = derivative(plan.kernel, self.wanted, plan.seeded, False)
        edges: dict[int, Edge | None] = dict(zip(self.wanted, self.edges))
        edges.update((len(plan.kernel.inputs) + index, (self, index)) for index in plan.seeded)
        items, tangents = [], getattr(self, "tangents", {})
        for index in rule.saved:
            item = saved[index]
            if item.__class__ is not Value:
                if item[0].moved and index in plan.follows:
                    item = _followed(item)
                item = on_storage(item[0].storage, item[1], item[2])
                item._edge = edges.get(index)
                if index in tangents:
                    item = Duals.level.with_tangent(item, tangents[index])
            items.append(item)
        items += [filled(self.layouts[index].spec, 0, False) if grads[index] is None else grads[index]
                  for index in rule.seeds]
        return call_on_tensors(rule.backward, items)
