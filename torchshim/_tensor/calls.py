"""Calling a kernel on tensors, and the tape's record of the call."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Container, Sequence
from typing import Any

from torchshim._engine.ir import casts
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import NUMBER, Batch, Value
from torchshim._engine.runtime import recorder
from torchshim._engine.transforms.vjp import Derivative, derivative
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.modes import mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.saving import ALREADY_FREED, pack
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, on_storage, wrap

_ref = weakref.ref


class Plan:
    """A kernel with what its tensors need: their layouts, and which of them carry a gradient."""

    __slots__ = ("kernel", "layouts", "single", "seeded", "residuals", "follows", "picks", "_taped")

    def __init__(self, kernel: Kernel, layouts: Sequence[Layout], single: bool = False,
                 differentiable: int | None = None, residuals: bool = False) -> None:
        self.kernel, self.layouts, self.single, self.residuals = kernel, layouts, single, residuals
        self.follows: Container[int] = range(len(kernel.inputs))  # the inputs whose new `.data` a backward pass sees
        self.picks = bool(kernel.inputs) and 2 * kernel.cost < kernel.inputs[0].size  # a few elements of the first
        self.seeded = tuple(index for index, spec in enumerate(kernel.outputs[:differentiable])
                            if casts.is_inexact(spec.dtype))
        self._taped: dict[tuple[int, ...], tuple[Derivative, Sequence[int]]] = {}

    def taped(self, wanted: tuple[int, ...]) -> tuple[Derivative, Sequence[int]]:
        """The derivative for the inputs `wanted`, and what the tape must save for it."""
        found = self._taped.get(wanted)
        if found is None:
            rule = derivative(self.kernel, wanted, self.seeded, self.residuals)
            # A second derivative does without the residuals, so it may need any input or output.
            visible = range(len(self.kernel.inputs) + len(self.layouts)) if self.residuals else ()
            found = self._taped[wanted] = rule, sorted({*visible, *rule.saved})
        return found


def call_taped(plan: Plan, items: Sequence[Any], values: Sequence[Value]) -> list[Tensor]:
    """Record a kernel and its place on the tape. `items` are the tensors, or plain values, that `values` came from."""
    wanted, edges = [], []
    for index, item in enumerate(items):
        if item.__class__ is not Value and item._edge is not None:
            wanted.append(index)
            edges.append(item._edge)
    node = Call(edges, plan, tuple(wanted))
    rule, kept = plan.taped(node.wanted)
    results = recorder.record(rule.forward, values)
    outputs = list(map(wrap, results, plan.layouts))
    if results[0].graph.__class__ is Batch:
        node.levels = results[0].graph.levels
    for index in plan.seeded:
        outputs[index]._edge = (node, index)
    if kept:
        known: list[Any] = [*items, *outputs, *results[len(outputs):]]
        if mode.packers:
            node.saved = {index: _packed(known[index]) for index in kept}
            node.packed = True
            return outputs
        saved = node.saved = {}
        for index in kept:
            item = known[index]
            saved[index] = item if item.__class__ is Value else (
                item._storage.saved(), item._layout, item._offset, _ref(item))
    return outputs


def _packed(item: Any) -> Any:
    if item.__class__ is Value and item.spec.device == NUMBER:
        return item
    return pack(wrap(item) if item.__class__ is Value else item)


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


class Call(Node):
    """The backward of an op: one more recorded kernel."""

    __slots__ = ("plan", "wanted", "saved", "packed", "levels")

    def __init__(self, edges: Sequence[Edge], plan: Plan, wanted: tuple[int, ...]) -> None:
        super().__init__(edges, plan.layouts)
        self.plan, self.wanted = plan, wanted
        self.saved: dict[int, Any] | None = {}
        self.packed = False
        self.levels: Sequence[Any] = ()

    def own_levels(self) -> Sequence[Any]:
        return self.levels

    def name(self) -> str:
        return self.plan.kernel.name.title().replace("_", "").replace(" ", "") + "Backward0"

    def release(self) -> None:
        if self.packed or self.saved and tuple in map(type, self.saved.values()):
            self.saved = None

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        saved = self.saved
        if saved is None:
            raise RuntimeError(ALREADY_FREED)
        if self.packed:
            saved = {index: _unpacked(item, grads) for index, item in saved.items()}
        if mode.grad:
            return self._backward_on_tape(saved, grads)
        rule, values = self.plan.taped(self.wanted)[0], []
        for index in rule.saved:
            item = saved[index]
            if item.__class__ is not Value:
                if item[0].moved and index in self.plan.follows:
                    item = _followed(item)
                item = item[0].storage.read(item[1], item[2])
            values.append(item)
        for index in rule.seeds:
            grad = grads[index]
            values.append(filled(self.layouts[index].spec, 0, False) if grad is None
                          else grad._storage.read(grad._layout, grad._offset))
        return list(map(wrap, recorder.record(rule.backward, values)))

    def _backward_on_tape(self, saved: dict[int, Any], grads: Sequence[Any]) -> Sequence[Any]:
        plan = self.plan
        rule = derivative(plan.kernel, self.wanted, plan.seeded, False)
        edges: dict[int, Edge | None] = dict(zip(self.wanted, self.edges))
        edges.update((len(plan.kernel.inputs) + index, (self, index)) for index in plan.seeded)
        items = []
        for index in rule.saved:
            item = saved[index]
            if item.__class__ is not Value:
                if item[0].moved and index in plan.follows:
                    item = _followed(item)
                item = on_storage(item[0].storage, item[1], item[2])
                item._edge = edges.get(index)
            items.append(item)
        items += [filled(self.layouts[index].spec, 0, False) if grads[index] is None else grads[index]
                  for index in rule.seeds]
        values = [item if item.__class__ is Value else item._storage.read(item._layout, item._offset) for item in items]
        for item in items:
            if item.__class__ is not Value:
                edge_of(item)
        if any(item.__class__ is not Value and item._edge for item in items):
            return call_taped(_plain_plan(rule.backward), items, values)
        return [wrap(value) for value in recorder.record(rule.backward, values)]
