"""Capturing calls on values that stand for the arguments of a function, to give them to JAX as one program.

Like the examples of `vmap`, such values have ordinary specs, and only `record` tells them apart. They hold no tracer of
JAX, so none can reach a cache or a graph.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from torchshim._engine.ir.graph import Node
from torchshim._engine.ir.kernels import Check, Kernel, trace_kernel
from torchshim._engine.ir.values import CPU, Batch, Borrowed, Failure, Later, Spec, Value
from torchshim._engine.runtime import recorder, report, transfers
from torchshim._engine.transforms import ranges, vmap


class TracedValueError(RuntimeError):
    """Python asked for the contents of a tensor that only stands for an array of JAX."""

    __module__ = "torchshim.interop"


class Traced(Failure):
    """Stands where the graph of a value would, if the value depends on the arguments of a captured function."""

    def __init__(self) -> None:  # pylint: disable=super-init-not-called
        pass

    def error(self) -> BaseException:
        if self is not getattr(recorder.thread_state.capture, "traced", None):
            return TracedValueError(
                f"{report.user_line()} uses a tensor that was made while as_jax() or export() traced a function. It "
                "has no contents outside that call. Return it from the function, instead of storing it.")
        return TracedValueError(
            f"{report.user_line()} needs the contents of a tensor that is being traced for JAX, as item(), `if`, a "
            "boolean mask and a shape that depends on values do. Choose with torch.where() or masked_fill(), keep "
            "shapes fixed, or pass the value as a Python number. torch.compiler.is_compiling() is true in such a call.")


class Alarm(NamedTuple):
    """A check that waits for the arguments: whether it has failed, and the element for the "{}" in its message."""

    failed: Value
    witness: Value
    error: type[Exception]
    message: str


@functools.lru_cache(maxsize=1024)
def _summary(test: Kernel) -> Kernel:
    def first_bad(*arrays: Any) -> list[Any]:
        bad, witness = (item.reshape(-1) for item in jnp.broadcast_arrays(*test.function(*arrays)))
        if not bad.size:
            return [np.False_, np.zeros((), witness.dtype)]
        return [bad.any(), witness[bad.argmax()]]

    return trace_kernel(test.name, first_bad, test.inputs, CPU)


@functools.lru_cache(maxsize=1024)
def _falsehood(spec: Spec) -> Kernel:
    return trace_kernel("assertion", lambda valid: [valid == 0, np.int32(0)], [spec], spec.device)


@functools.lru_cache(maxsize=1024)
def _identity(spec: Spec, device: str) -> Kernel:
    return trace_kernel("identity", lambda array: [array], [spec], device)


class Capture:
    """The calls of one function, and of its derivatives. Each value that they read or make has a slot.

    A result that depends on no argument is captured too, and is computed if somebody reads it. A `generic` capture is
    one of several at different sizes, from which a program for all sizes is made.
    """

    def __init__(self, generic: bool, exporting: bool) -> None:
        self.generic, self.exporting, self.traced = generic, exporting or generic, Traced()
        self.values: list[Value] = []
        self.slots: dict[Value, int] = {}
        self.makers: dict[int, Node] = {}
        self.constants: dict[int, np.ndarray] = {}
        self.alarms: list[Alarm] = []
        self.overwritten: weakref.WeakKeyDictionary[Any, Value | None] = weakref.WeakKeyDictionary()
        self._undone: weakref.WeakKeyDictionary[Any, Value] = weakref.WeakKeyDictionary()
        self._computed: dict[int, Value] = {}
        self._ranges: dict[int, ranges.Range] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Take this thread's calls. A tensor from elsewhere that is given traced contents has them only meanwhile."""
        try:
            for owner, value in self._undone.items():
                self.overwritten[owner], owner.value = owner.value, value
            with _taken_by(self):
                yield
        finally:
            self._computed = {}
            for owner, previous in list(self.overwritten.items()):
                if previous is not None and owner.value is not None and self.is_traced(owner.value):
                    self._undone[owner] = owner.value
                owner.restore(previous)

    def note_write(self, owner: Any, previous: Value | None) -> None:
        """As `recorder.note_write`."""
        if previous is None or previous not in self.slots or self.slots[previous] in self.constants:
            self.overwritten.setdefault(owner, previous)

    def is_traced(self, value: Value) -> bool:
        """Whether a value depends on the arguments."""
        return value.graph is self.traced

    def argument(self, spec: Spec) -> Value:
        """A value that the program will be given."""
        return self._added(Value(spec, None, self.traced))

    def _added(self, value: Value) -> Value:
        self.slots[value] = len(self.values)
        self.values.append(value)
        return value

    def slot_of(self, value: Value) -> int:
        """The slot of a value. One from elsewhere becomes a constant."""
        if value.__class__ is Borrowed:
            value = value.copy()  # type: ignore[attr-defined]
        if value not in self.slots:
            with _taken_by(None):
                contents = transfers.to_host(value, "a constant of a traced function")
            self.constants[self.slots[self._added(value)]] = contents
        return self.slots[value]

    def record(self, kernel: Kernel, values: Sequence[Value]) -> list[Value]:
        """As `recorder.record`."""
        for value in values:
            if value.graph.__class__ is Batch:
                return value.graph.record(kernel, values)
        reads = tuple(map(self.slot_of, values))
        for check in kernel.checks:
            self._check(check, [self.values[reads[index]] for index in check.reads])
        traced, first = any(map(self.is_traced, values)), len(self.values)
        found = self._ranges_of(kernel, reads) if traced else []
        if len(found) == 1 and found[0] and kernel.outputs[0].dtype == np.bool_ and found[0][0] == found[0][1]:
            return [Value(kernel.outputs[0], found[0][0])]
        self._ranges.update(enumerate(found, first))
        node = kernel, reads, first
        for slot, spec in enumerate(kernel.outputs, first):
            self._added(Value(spec, None, self.traced if traced else Later(functools.partial(self._contents, slot))))
            self.makers[slot] = node
        return self.values[first:]

    def _ranges_of(self, kernel: Kernel, reads: Sequence[int]) -> list[ranges.Range]:
        """Those of scalars that come from random words and numbers alone. Layer drop at a rate of 0 compares one."""
        if any(spec.shape for spec in (*kernel.inputs, *kernel.outputs)):
            return []
        given = [ranges.exactly(self.constants[slot]) if slot in self.constants else self._ranges.get(slot)
                 for slot in reads]
        known = all(item or spec.dtype == np.uint32 for item, spec in zip(given, kernel.inputs))
        return ranges.ranges_of(kernel.program, given) if known else []

    def moved(self, value: Value, device: str) -> Value:
        """The same contents under the name of a device. JAX decides where they really are."""
        return self.record(_identity(value.spec, device), [value])[0]

    def require(self, valid: Value, error: type[Exception], message: str) -> None:
        """Ask that no element of a value be zero."""
        whole = vmap.parts(valid)[1]
        self._check(Check(_falsehood(whole.spec), (0,), error, message), [whole])

    def _check(self, check: Check, values: Sequence[Value]) -> None:
        if self.generic or any(value.failed for value in values):
            failed, witness = self.record(_summary(check.kernel), values)
            self.alarms.append(Alarm(failed, witness, check.error, f"{check.message} (at {report.user_line()})"))
            return
        with _taken_by(None), np.errstate(all="ignore"):
            arrays = [transfers.to_host(self._real(self.slot_of(value))) for value in values]
            if (error := check.verdict(*check.kernel.run(*arrays))) is not None:
                raise error

    def nodes_for(self, wanted: Iterable[int], given: Collection[int]) -> list[Node]:
        """The calls that compute some slots when others are given, in order."""
        found: dict[int, Node] = {}
        stack = list(wanted)
        while stack:
            slot = stack.pop()
            node = None if slot in given else self.makers.get(slot)
            if node is not None and node[2] not in found:
                found[node[2]] = node
                stack += node[1]
        return [found[first] for first in sorted(found)]

    def _real(self, slot: int) -> Value:
        """An ordinary value for a slot that depends on no argument. No capture may be recording."""
        computed = self._computed
        for kernel, reads, first in self.nodes_for([slot], computed):
            computed.update(enumerate(recorder.record(
                kernel, [computed.get(item) or self.values[item] for item in reads], True), first))
        return computed.get(slot) or self.values[slot]

    def _contents(self, slot: int) -> Any:
        with _taken_by(None):
            value = self._real(slot)
            transfers.vouch_for(value, "a value was read")
        return value.data


@contextlib.contextmanager
def _taken_by(capture: Capture | None) -> Iterator[None]:
    previous, recorder.thread_state.capture = recorder.thread_state.capture, capture
    try:
        yield
    finally:
        recorder.thread_state.capture = previous
