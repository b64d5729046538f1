"""The functions that FlexAttention is given, as traced code that a kernel can apply to a whole grid of scores.

Such a function is called once, on scalars without contents. The kernels that it calls on them are listed, and whatever
else those read is captured. So the backward pass runs no Python of the user's, and sees no later change to a closure.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import Check, Kernel, trace_kernel
from torchshim._engine.ir.values import NUMBER, Batch, Borrowed, NeedsLoop, Spec, Value, from_host
from torchshim._ops.random.mapped import Run
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.calls import Call
from torchshim._tensor.definitions import Array
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import SINK, Edge, Node
from torchshim._tensor.saving import packing
from torchshim._tensor.tensor import Tensor, value_of, wrap

RANK = 4  # of the grid: batch, head, query and key


class Varying(NamedTuple):
    """An array with one leading axis for each axis of the grid along which it varies."""

    array: Array
    axes: tuple[int, ...] = ()

    def on_grid(self) -> Array:
        """The array with all the axes of the grid, of which the others have size 1."""
        return jnp.expand_dims(self.array, [axis for axis in range(RANK) if axis not in self.axes])


class _Step(NamedTuple):
    """A kernel and the slots that it reads. No gradient passes into the inputs `stopped`."""

    kernel: Kernel
    reads: tuple[int, ...]
    first: int  # the slot of its first result
    stopped: tuple[int, ...] = ()


def _mapped(function: Callable[..., Sequence[Array]], inputs: Sequence[Varying]) -> list[Varying]:
    axes = tuple(sorted({axis for item in inputs for axis in item.axes}))
    for axis in reversed(axes):
        function = jax.vmap(function, tuple(0 if axis in item.axes else None for item in inputs))
    return [Varying(result, axes) for result in function(*(item.array for item in inputs))]


@dataclasses.dataclass(frozen=True)
class Mod:
    """A traced function. Its arguments have the first slots; `captured` has the slots of the tensors that it reads."""

    steps: tuple[_Step, ...]
    captured: tuple[int, ...]
    result: int

    def _slots(self, arguments: Sequence[Varying], captured: Sequence[Array]) -> dict[int, Varying]:
        slots = dict(enumerate(arguments)) | dict(zip(self.captured, map(Varying, captured)))
        for step in self.steps:
            inputs = [slots[slot] for slot in step.reads]
            for place in step.stopped:
                inputs[place] = Varying(lax.stop_gradient(inputs[place].array), inputs[place].axes)
            slots.update(enumerate(_mapped(step.kernel.differentiable, inputs), step.first))
        return slots

    def __call__(self, arguments: Sequence[Varying], captured: Sequence[Array]) -> Array:
        return self._slots(arguments, captured)[self.result].on_grid()

    @property
    def checks(self) -> list[tuple[Check, tuple[int, ...]]]:
        """The checks of its kernels, such as of an index, each with the slots that it reads."""
        return [(check, tuple(step.reads[index] for index in check.reads))
                for step in self.steps for check in step.kernel.checks]

    def checks_depend_on(self, *arguments: int) -> bool:
        """Whether one check depends on all of some arguments."""
        sources = {slot: {slot} for slot in arguments}
        for step in self.steps:
            found = {source for slot in step.reads for source in sources.get(slot, ())}
            sources.update((step.first + place, found) for place in range(len(step.kernel.outputs)))
        return any({source for slot in reads for source in sources.get(slot, ())} == {*arguments}
                   for _, reads in self.checks)

    def failures(self, arguments: Sequence[Varying], captured: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each check, whether it fails anywhere on the grid, and an element at fault."""
        slots, found = self._slots(arguments, captured), []
        for check, reads in self.checks:
            bad, witness = (item.array.reshape(-1) for item in _mapped(
                lambda *arrays, test=check.kernel: jnp.broadcast_arrays(*test.function(*arrays)),  # type: ignore[misc]
                [slots[slot] for slot in reads]))
            found.append((bad.any(), witness[bad.argmax()]) if bad.size else (np.False_, np.int32(0)))
        return found


class _Levels(tuple[int]):
    """One level, the same for all values. A node of the tape keeps those of its results, and so names its `step`."""

    step: int


class _Trace:
    """The calls on one function's arguments. `record` hands them over, as it takes their values for a vmap's."""

    def __init__(self, specs: Sequence[Spec]) -> None:
        self.steps: list[_Step] = []
        self.count = 0
        self.captured: dict[int, Tensor] = {}
        self.arguments = [wrap(self._varying(spec)) for spec in specs]

    def _varying(self, spec: Spec) -> Value:
        levels = _Levels((0,))
        levels.step, self.count = len(self.steps), self.count + 1
        return Value(spec, None, Batch(levels, Value(spec), self._record), self.count - 1)

    def owns(self, value: Value | None) -> bool:
        """Whether a value depends on the arguments."""
        return getattr(getattr(value, "graph", None), "record", None) == self._record  # pylint: disable=W0143

    def capture(self, tensor: Tensor) -> int:
        """A new slot for a tensor."""
        self.captured[self.count] = tensor
        self.count += 1
        return self.count - 1

    def _slot(self, value: Value) -> int:
        if self.owns(value):
            return value.slot
        if isinstance(value, Borrowed):
            value = value.copy()
        return self.capture(wrap(from_host(value.data) if value.spec.device == NUMBER else value))

    def _record(self, kernel: Kernel, values: Sequence[Value]) -> list[Value]:
        step = _Step(kernel, tuple(map(self._slot, values)), self.count)
        results = list(map(self._varying, kernel.outputs))
        self.steps.append(step)
        return results

    def follow(self, edge: Edge, score: Node) -> None:
        """Let gradients go where the tape does, from the result to the score and to captured tensors."""
        seen, stack = {score}, [edge[0]]
        while stack:
            node = stack.pop()
            if node in seen:
                continue
            seen.add(node)
            if not isinstance(node, Call):  # views and copies are kernels without a node of this kind
                if hasattr(node, "context"):
                    raise NotImplementedError(f"a score_mod cannot call an autograd.Function, as {node.name()} is")
                stack += [item[0] for item in node.edges if item]
            elif isinstance(node.levels, _Levels):
                stack += self._follow_call(node, node.levels.step)

    def _follow_call(self, node: Call, number: int) -> list[Node]:
        step, onward = self.steps[number], []
        self.steps[number] = step._replace(kernel=node.plan.kernel, stopped=tuple(
            place for place in range(len(step.reads)) if place not in node.wanted))
        for place, edge in zip(node.wanted, node.edges):
            if step.reads[place] in self.captured:
                self.captured[step.reads[place]]._edge = edge
            elif edge is not None:
                onward.append(edge[0])
        return onward


class _NoDraws:
    """In place of the draws of a mapped call: all scores would get the same number."""

    randomness = "error"

    def prepare(self, *_: Any) -> None:
        """Refuse a draw."""
        raise RuntimeError("a score_mod or a mask_mod cannot draw random numbers. Draw a tensor before, and index it.")


def _called(function: Callable[..., Any], arguments: Sequence[Tensor], name: str) -> Tensor:
    previous = mode.runs, mode.grad
    try:
        mode.runs += (Run(_NoDraws()),)  # type: ignore[arg-type]
        mode.grad = mode.grad or arguments[0]._edge is not None and Duals.level is not None
        with packing():
            result = function(*arguments)
    except NeedsLoop as error:
        raise RuntimeError(f"a {name} is applied to all positions at once, so it cannot read its arguments as `if`, "
                           "`and`, item() and a slice do, write them into a tensor, or move them to another device. "
                           "Use torch.where(), & and |, and index tensors on the same device.") from error
    finally:
        mode.runs, mode.grad = previous
    if not isinstance(result, Tensor) or result.ndim:
        given = f"one of shape {list(result.shape)}" if isinstance(result, Tensor) else type(result).__name__
        raise RuntimeError(f"a {name} must return a tensor without dimensions, not {given}")
    return result


def trace(function: Callable[..., Any], specs: Sequence[Spec]) -> tuple[Mod, list[Tensor], Tensor]:
    """A mask_mod, or with five arguments a score_mod; the tensors that it captures; and a stand-in for its result."""
    if mode.levels:
        raise NeedsLoop("vmap: FlexAttention is called for one example at a time")
    calls, scored = _Trace(specs), len(specs) > RANK
    score = Node((), (calls.arguments[0]._layout,))
    if scored:
        calls.arguments[0]._edge = (score, 0)
    result = _called(function, calls.arguments, "score_mod" if scored else "mask_mod")
    if Duals.level:
        Duals.level.refuse("a tensor that a score_mod captures", result)
    if not calls.owns(result._storage.value):
        slot = calls.capture(result)
    else:
        slot, edge = value_of(result).slot, edge_of(result)
        if edge not in (None, SINK):
            calls.follow(edge, score)  # type: ignore[arg-type]
        elif scored:
            calls.steps.append(_Step(_identity(result._layout.spec), (slot,), calls.count, (0,)))
            slot = calls.count
    return Mod(tuple(calls.steps), tuple(calls.captured), slot), list(calls.captured.values()), result


@functools.cache
def _identity(spec: Spec) -> Kernel:
    return trace_kernel("detach", lambda array: [array], [spec], spec.device)
