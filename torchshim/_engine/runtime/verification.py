"""The check of a new program against the cold path, on the inputs of its first run.

The two may round differently, and a result can magnify that without limit: the gradient of a bias before a
normalisation is nothing but rounding. So where they differ, the cold path runs again with rounding errors of its own
making, and only a difference far beyond the effect of those counts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from torchshim._engine.backends.base import Backend
from torchshim._engine.backends.interpreter import Call
from torchshim._engine.ir.casts import is_floating, is_inexact
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.program import Program, subprograms
from torchshim._engine.ir.values import Failure, OutOfMemoryError

# A difference in norm below this needs no explanation. The key is the size of a real number of the result's type.
_NEGLIGIBLE = {1: 0.0, 2: 4e-3, 4: 1e-4, 8: 1e-10}
_DISTURBANCES = (16, 64, 256)  # in units of the last place, one for each further run
_MARGIN = 8
_SAFE_SQUARE = 1e-16  # beside a sum of squares above this, what underflows does not count
_TF32_UNIT = 2.0 ** -11
_BLOCK = 1 << 16  # elements
_PATTERN = 8191  # a prime, so that the rows of an array are not all disturbed alike
# These give the same bits on every executor.
_EXACT = frozenset("""abs add add_any and bitcast_convert_type broadcast_in_dim ceil clamp concatenate conj
    convert_element_type copy custom_jvp_call custom_vjp_call div dynamic_slice dynamic_update_slice eq floor gather ge
    gt imag iota is_finite le lt max min mul ne neg not optimization_barrier or pad real reduce_and reduce_max
    reduce_min reduce_or reshape rev round select_n sign slice split sqrt square squeeze stop_gradient sub transpose
    xor""".split())


class _Gap(NamedTuple):
    """How two arrays differ."""

    places: int  # where integers differ, or numbers that are not both finite
    norm: float  # of the rest of the difference, as a part of the expected array's


def _differs(xp: Any, actual: Any, expected: Any) -> Any:
    return xp.count_nonzero(actual != expected)


def _norm(xp: Any, array: Any) -> tuple[Any, Any]:
    """As two factors, so that it cannot overflow."""
    scale = xp.abs(array).max(initial=0)
    return scale, xp.linalg.norm((array / xp.where(scale > 0, scale, 1)).ravel())


def _measures(xp: Any, actual: Any, expected: Any) -> tuple[Any, ...]:
    """The unequal places that are not both finite, and over the others the norms of the gap and of `expected`."""
    actual, expected = (item.astype(np.float32) if item.itemsize < 4 else item for item in (actual, expected))
    finite = xp.isfinite(actual) & xp.isfinite(expected)
    places = xp.count_nonzero(~finite & (actual != expected) & ~(xp.isnan(actual) & xp.isnan(expected)))
    return places, _norm(xp, xp.where(finite, actual - expected, 0)), _norm(xp, xp.where(finite, expected, 0))


def _squares(xp: Any, actual: Any, expected: Any) -> tuple[Any, Any]:
    dtype = np.float32 if expected.itemsize < 4 else expected.dtype
    if xp is not np:
        actual, expected = actual.astype(dtype), expected.astype(dtype)
        return xp.square(actual - expected).sum(), xp.square(expected).sum()
    difference = norm = 0.0
    # Whole temporaries would be new memory, which takes longer to get than to read.
    for one, two in np.nditer((actual, expected), ("external_loop", "buffered", "zerosize_ok"),
                              op_dtypes=(dtype, dtype), casting="unsafe", buffersize=_BLOCK):
        difference, norm = difference + float(np.square(one - two).sum()), norm + float(np.square(two).sum())
    return difference, norm


def _gap(backend: Backend, actual: Any, expected: Any) -> _Gap:
    if is_floating(expected.dtype):  # the usual case takes few passes over memory
        difference, norm = map(float, backend.compute(_squares, actual, expected))
        if difference < math.inf and _SAFE_SQUARE < norm < math.inf:
            return _Gap(0, math.sqrt(difference / norm))
    unequal = int(backend.compute(_differs, actual, expected))
    if not unequal or not is_inexact(expected.dtype):
        return _Gap(unequal, 0.0)
    places, *norms = backend.compute(_measures, actual, expected)
    difference, norm = (float(scale) * float(rest) for scale, rest in norms)
    # XLA flushes what lies below.
    smallest = float(np.finfo(expected.dtype if expected.itemsize >= 4 else np.float32).tiny) * expected.size
    return _Gap(int(places), difference / max(norm, smallest) if difference > smallest else 0.0)


def _explained(gap: _Gap, dtype: np.dtype, by: _Gap = _Gap(0, 0.0)) -> bool:
    negligible = _NEGLIGIBLE.get(dtype.itemsize // (1 + (dtype.kind == "c")), 0.0)
    return gap.places <= _MARGIN * by.places and gap.norm <= negligible + _MARGIN * by.norm


def _names(program: Program) -> set[str]:
    return {equation.primitive.name for equation in program.equations}.union(
        *(_names(body) for equation in program.equations for body in subprograms(equation)))


def _scaled(xp: Any, array: Any, factors: Any) -> Any:
    return (array * xp.resize(factors, array.shape)).astype(array.dtype)


class _Disturbed:
    """Runs kernels with errors of so many units in the last place, in the operands and results of those that round."""

    def __init__(self, backend: Backend, units: int, call: Call) -> None:
        self.backend, self.units, self.call = backend, units, call
        self.tf32 = backend.target().lowering.tf32
        self.random = np.random.default_rng(units)
        self.names = functools.cache(lambda kernel: _names(kernel.program))

    def __call__(self, kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
        names = self.names(kernel)
        if names <= _EXACT and all(spec.dtype.kind != "c" for spec in kernel.outputs):
            return self.call(kernel, arguments)
        least = 0.0 if names.isdisjoint(self.tf32) else _TF32_UNIT
        arguments = [self._shaken(item, least) if item.shape else item for item in arguments]
        return [self._shaken(item, least) for item in self.call(kernel, arguments)]

    def _shaken(self, array: Any, least: float) -> Any:
        if not is_inexact(array.dtype) or not array.size:
            return array
        unit = float(jnp.finfo(array.dtype).eps)
        size = unit if array.dtype.itemsize < 4 else max(least, unit * self.units)  # 16-bit kernels compute in 32
        factors = 1 + size * self.random.uniform(0.5, 1, _PATTERN) * self.random.choice((-1, 1), _PATTERN)
        return self.backend.compute(_scaled, array, factors.astype(np.float64 if unit < 1e-10 else np.float32))


def disagreement(graph: Graph, arrays: dict[int, Any]) -> str:
    """How a compiled program's results are wrong; empty if they are not. The graph's inputs must be intact."""
    backend = graph.backend
    expected, error = backend.interpret(graph, arrays)
    if isinstance(error, OutOfMemoryError):
        raise error
    if error is not None:
        return "it raises no error, which differs"
    gaps = {slot: _gap(backend, array, expected[slot]) for slot, array in arrays.items()}
    gaps = {slot: gap for slot, gap in gaps.items() if not _explained(gap, expected[slot].dtype)}
    for units in _DISTURBANCES:
        if not gaps:
            return ""
        shaken, _ = backend.interpret(graph, gaps, around=functools.partial(_Disturbed, backend, units))
        # A result that such errors make fail is too sensitive to judge.
        gaps = {slot: gap for slot, gap in gaps.items() if not isinstance(shaken[slot], Failure)
                and not _explained(gap, expected[slot].dtype, _gap(backend, shaken[slot], expected[slot]))}
    if not gaps:
        return ""
    slot = min(gaps)
    name = next(kernel.name for kernel, _, first in reversed(graph.nodes) if first <= slot)
    return f"the result of {name} differs " + (
        f"in {gaps[slot].places} places" if gaps[slot].places else f"by {gaps[slot].norm:.2g} of its norm")
