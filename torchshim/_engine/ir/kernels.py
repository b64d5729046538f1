"""Kernels: pure functions at fixed input specs, ready for either executor."""

from __future__ import annotations

import functools
import itertools
import operator
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine.backends import numpy_rules
from torchshim._engine.ir import costs
from torchshim._engine.ir.program import CUSTOM_CALLS, Equation, Program, subprograms, trace
from torchshim._engine.ir.values import Shape, Spec, is_index_sized, on_host, spec_of

Function = Callable[..., Sequence[Any]]

_serials = itertools.count()
_nbytes_of, _kind_of = operator.attrgetter("nbytes"), operator.attrgetter("dtype.kind")
_INTEGRAL = frozenset("iub")


class Kernel:
    """What a node of the graph computes.

    `program` is the JAX form and `run` the NumPy form. Subclasses build both on first use, since most kernels only
    ever meet one executor.
    """

    line = ""  # of the user's call for which it was made, if that is known

    def __init__(self, name: str, inputs: Sequence[Spec], outputs: Sequence[Spec], device: str) -> None:
        self.name = name
        self.serial = next(_serials)  # unlike its address, never used again
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.device = device
        self.checks: tuple[Check, ...] = ()
        self.derivatives: dict[Any, Any] = {}
        self.nbytes = outputs[0].nbytes if len(outputs) == 1 else sum(map(_nbytes_of, outputs))
        self.integral = _INTEGRAL.issuperset(map(_kind_of, inputs))
        self.primitives = self.cost = 0
        self.small = False

    def estimate(self, written: int, executed: int, work: int) -> None:
        """Set the figures that the choice of executor rests on."""
        self.primitives = written
        self.cost = costs.interpreting(executed, work)
        # An accelerator's indices and labels stay on the host while they are few, where checks need not wait for them.
        self.small = self.cost <= (costs.INTEGERS_AT_ONCE if self.integral else costs.AT_ONCE) and (
            on_host(self.device) or self.integral and all(map(is_index_sized, (*self.inputs, *self.outputs))))

    def function(self, *arrays: Any) -> Sequence[Any]:
        """The kernel as a JAX function."""
        raise NotImplementedError

    def differentiable(self, *arrays: Any) -> Sequence[Any]:
        """As `function`, which may leave out the hand-written derivatives that this keeps."""
        return self.function(*arrays)

    @functools.cached_property
    def program(self) -> Program:
        """The primitives at the real shapes."""
        return trace(self.function, self.inputs)

    @functools.cached_property
    def run(self) -> Function:
        """The kernel as a function of NumPy arrays."""
        return numpy_rules.translate(self.program)


class Check(NamedTuple):
    """A test of a kernel's inputs. `kernel` maps those in `reads` to a mask of bad elements and the elements."""

    kernel: Kernel
    reads: tuple[int, ...]
    error: type[Exception]
    message: str

    def verdict(self, bad: Any, witness: Any) -> Exception | None:
        """The error to raise, given the outputs of `kernel`."""
        if not np.count_nonzero(bad):
            return None
        bad, witness = np.broadcast_arrays(bad, witness)
        return self.error(self.message.replace("{}", str(witness[bad].flat[0])))


class ProgramKernel(Kernel):
    """A kernel made from a traced program."""

    def __init__(self, name: str, program: Program, inputs: Sequence[Spec], device: str) -> None:
        avals = [program.avals[var] for var in program.outputs]
        super().__init__(name, inputs, [spec_of(aval.shape, aval.dtype, device) for aval in avals], device)
        self.program = program
        self.measures = costs.measure(program)
        self.estimate(*self.measures)

    def function(self, *arrays: Any) -> Sequence[Any]:
        return self.program.evaluate(arrays)

    @functools.cached_property
    def pointwise(self) -> bool:
        """Whether a program traced on scalars also holds for arrays of any shape."""
        return all(check.kernel.pointwise for check in self.checks) and _pointwise(self.program)  # type: ignore


def _pointwise(program: Program) -> bool:
    return all(
        all(map(_pointwise, subprograms(equation))) if equation.primitive.name in CUSTOM_CALLS
        else numpy_rules.is_pointwise(equation)
        for equation in program.equations) and not any(np.ndim(item) for item in program.constants.values())


class ElementwiseKernel(Kernel):
    """A kernel traced once on scalars and applied to broadcast arrays, so that a new shape costs no tracing."""

    def __init__(self, scalar: ProgramKernel, inputs: Sequence[Spec], shape: Shape, device: str) -> None:
        super().__init__(scalar.name, inputs, [spec_of(shape, spec.dtype, device) for spec in scalar.outputs], device)
        self.scalar = scalar
        self.shape = shape
        if scalar.checks:
            self.checks = tuple(map(self._lift, scalar.checks))
        written, executed, work = scalar.measures
        self.estimate(written, executed, work * self.outputs[0].size)

    def _lift(self, check: Check) -> Check:
        assert isinstance(check.kernel, ProgramKernel)
        inputs = [self.inputs[index] for index in check.reads]
        shape = np.broadcast_shapes(*(spec.shape for spec in inputs)) if 0 not in self.shape else self.shape
        return check._replace(kernel=ElementwiseKernel(check.kernel, inputs, shape, self.device))

    def function(self, *arrays: Any) -> Sequence[Any]:
        return [jnp.broadcast_to(item, self.shape) for item in self.scalar.program.evaluate(arrays, _bind_broadcast)]

    def differentiable(self, *arrays: Any) -> Sequence[Any]:
        return [jnp.broadcast_to(item, self.shape) for item in self.scalar.program.evaluate(arrays, _bind_mapped)]

    def run(self, *arrays: Any) -> Sequence[Any]:  # type: ignore[override]  # pylint: disable=invalid-overridden-method
        results, shape = self.scalar.run(*arrays), self.shape
        for item in results:
            if item.shape != shape:
                return [item if item.shape == shape else numpy_rules.broadcast(item, shape) for item in results]
        self.run = self.scalar.run  # type: ignore[method-assign]  # the same inputs' shapes give the same again
        return results


def _bind_broadcast(equation: Equation, *operands: Any) -> Sequence[Any]:
    if equation.primitive.name in CUSTOM_CALLS:
        return subprograms(equation)[0].evaluate(operands, _bind_broadcast)
    shape = np.broadcast_shapes(*map(np.shape, operands))
    return equation.bind(*(item if np.shape(item) == shape else jnp.broadcast_to(item, shape) for item in operands))


def _bind_mapped(equation: Equation, *operands: Any) -> Sequence[Any]:
    if equation.primitive.name not in CUSTOM_CALLS:
        return _bind_broadcast(equation, *operands)
    function, arrays = equation.bind, jnp.broadcast_arrays(*operands)
    for _ in arrays[0].shape:
        function = jax.vmap(function)
    return function(*arrays)


class _Tracing(threading.local):
    checks: list[tuple[Any, Any, type[Exception], str]] | None = None


_tracing = _Tracing()


def require(valid: Any, error: type[Exception], message: str, witness: Any = 0) -> None:
    """Inside an op: have `error` raised unless every element of the boolean array `valid` is true.

    "{}" in the message stands for the first element of `witness` at an invalid place. Call it from the op's own
    body, not from a loop body or a custom derivative.
    """
    if _tracing.checks is not None:
        _tracing.checks.append((jnp.logical_not(valid), jnp.asarray(witness), error, message))


class TracedCheck(NamedTuple):
    """A `Check` whose test is still a program."""

    program: Program
    reads: tuple[int, ...]
    error: type[Exception]
    message: str


def trace_with_checks(function: Function, inputs: Sequence[Any]) -> tuple[Program, list[TracedCheck]]:
    """Trace a JAX function, and the checks that it asks for through `require`."""
    checks: list[tuple[Any, Any, type[Exception], str]] = []

    def with_checks(*arrays: Any) -> Sequence[Any]:
        outer, _tracing.checks = _tracing.checks, checks
        try:
            return [*function(*arrays), *(array for check in checks for array in check[:2])]
        finally:
            _tracing.checks = outer

    whole, traced = trace(with_checks, inputs), []
    count = len(whole.outputs) - 2 * len(checks)
    for position, (_, _, error, message) in enumerate(checks):
        outputs = whole.outputs[count + 2 * position:][:2]
        used = whole.cut(whole.inputs, outputs).reads()
        reads = tuple(index for index, var in enumerate(whole.inputs) if var in used)
        traced.append(TracedCheck(whole.cut([whole.inputs[index] for index in reads], outputs), reads, error, message))
    return whole.cut(whole.inputs, whole.outputs[:count]), traced


def trace_kernel(name: str, function: Function, inputs: Sequence[Spec], device: str) -> ProgramKernel:
    """A JAX function as a kernel."""
    program, checks = trace_with_checks(function, inputs)
    kernel = ProgramKernel(name, program, inputs, device)
    for check in checks:
        test = ProgramKernel(f"check of {name}", check.program, [inputs[index] for index in check.reads], device)
        kernel.checks += (Check(test, *check[1:]),)
    return kernel
