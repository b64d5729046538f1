"""Leaving the 16-bit matrix products of cold graphs to XLA's library.

BLAS has no such type, and widening a weight takes longer than multiplying a prompt by it. A program of one product is
quick to compile. Its rows are filled up to one of a few counts, so it serves other lengths too.
"""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends import numpy_rules
from torchshim._engine.backends.cpu import parts, workers
from torchshim._engine.backends.xla.single_kernels import SingleKernels
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import Function, Kernel, ProgramKernel, trace_kernel
from torchshim._engine.ir.program import Equation, inlined
from torchshim._engine.ir.symbolic import SizedKernel
from torchshim._engine.ir.values import CPU, aligned, aligned_empty, spec_of
from torchshim._engine.runtime import report

_LEAST_COST = 100_000  # of a product, from which a launch is a small part of it
_LEAST_STEP, _STEPS = 32, 4  # between counts of rows, and in an octave
# In nanoseconds. The library reads bfloat16 as it is, and float16 needs loops that widen it.
_COMPILING = {jnp.bfloat16.dtype.type: 10_000_000, np.float16: 30_000_000}
_KEPT_FORMS = 256
_type_of = operator.attrgetter("dtype.type")


class _Form(NamedTuple):
    """A product of matrices, but for its number of rows. A weight's gradient has those in both, and sums over them."""

    width: int  # of the left operand
    right: tuple[int, ...]  # the other one's shape, without the rows if it has them
    summed: tuple[int, int]
    dtype: np.dtype


class _Programs:
    """Those of one form, by their number of rows. Each is compiled once NumPy's products have cost as much."""

    def __init__(self, form: _Form) -> None:
        self.form, self.credit = form, 0
        self.kernels: dict[int, Kernel] = {}

    def kernel_for(self, rows: int, cost: int) -> Kernel | None:
        """The one for so many rows, or for up to twice that; None while there is neither."""
        step = max(_LEAST_STEP, (1 << (rows - 1).bit_length()) // (2 * _STEPS))
        count = -(-rows // step) * step
        if count not in self.kernels:
            self.credit += cost
            if self.credit < _COMPILING[self.form.dtype.type]:
                return self.kernels.get(min((item for item in self.kernels if count < item <= 2 * count), default=0))
            self.credit = 0
            self.kernels[count] = self._traced(count)
            report.note(f"a {self.form.dtype.name} product was compiled by itself, for graphs that are interpreted")
        return self.kernels[count]

    def _traced(self, rows: int) -> Kernel:
        width, right, (left_axis, right_axis), dtype = self.form
        numbers = ((left_axis,), (right_axis,)), ((), ())
        specs = [spec_of(shape, dtype, CPU) for shape in ((rows, width), right if left_axis else (rows, *right))]
        return trace_kernel("product", lambda one, two: [
            lax.dot_general(one, two, numbers, preferred_element_type=np.float32)], specs, CPU)


_programs_of = functools.lru_cache(maxsize=_KEPT_FORMS)(_Programs)


def _as_matrix(shape: Sequence[int], axes: Sequence[int]) -> tuple[tuple[int, int], int] | None:
    """The shape of an operand as a matrix and its summed axis, if it is summed over its first axes or its last."""
    last = tuple(axes) == tuple(range(len(shape) - len(axes), len(shape)))
    split = len(shape) - len(axes) if last else len(axes)
    return ((math.prod(shape[:split]), math.prod(shape[split:])), int(last)) if (
        last or tuple(axes) == tuple(range(len(axes)))) else None


def _filled_up(matrix: Any, rows: int) -> Any:
    if len(matrix) == rows and matrix.flags.c_contiguous:
        return aligned(matrix)
    whole = aligned_empty((rows, matrix.shape[1]), matrix.dtype)
    whole[:len(matrix)], whole[len(matrix):] = matrix, 0
    return whole


def _function_for(compiled: SingleKernels, equation: Equation, avals: Sequence[Any]) -> Function | None:
    if equation.primitive is not lax.dot_general_p or not numpy_rules.is_known(equation):
        return None
    operands, result = [avals[var] for var in equation.inputs], avals[equation.outputs[0]]
    summed, batch = equation.params["dimension_numbers"]
    first, second = (_as_matrix(item.shape, axes) for item, axes in zip(operands, summed))
    cost, dtype = costs.work_of(equation, avals), operands[0].dtype
    if first is None or second is None or first[1] < second[1] or batch[0] or not all(item.size for item in operands):
        return None
    if cost < _LEAST_COST or dtype.type not in _COMPILING or operands[1].dtype != dtype or result.dtype.itemsize > 4:
        return None
    (rows, width), on_numpy = first[0], numpy_rules.function_for(equation, avals)

    def product(left: Any, right: Any) -> Any:
        matrix, axis = right.reshape(second[0]), second[1]
        if first[1] and matrix.T.flags.c_contiguous:  # a weight's transposed view
            matrix, axis = matrix.T, 1 - axis
        form = _Form(width, matrix.shape[1 - first[1]:], (first[1], axis), dtype)
        kernel = _programs_of(form).kernel_for(rows, cost)
        if kernel is None:
            return on_numpy(left, right)
        (whole,) = compiled.run(kernel, [_filled_up(item, spec.shape[0]) for item, spec in zip(
            (left.reshape(rows, width), matrix), kernel.inputs)])
        return np.asarray(whole)[:rows if first[1] else None].reshape(result.shape).astype(result.dtype, copy=False)

    return product


def suits(kernel: Kernel) -> bool:
    """Whether a kernel may have such a product."""
    if kernel.cost < _LEAST_COST or kernel.__class__ not in (ProgramKernel, SizedKernel):
        return False
    known = kernel.derivatives
    if "narrow" not in known:
        known["narrow"] = not _COMPILING.keys().isdisjoint(map(_type_of, kernel.inputs)) and (
            costs.multiplying(kernel.program, "dot_general") >= _LEAST_COST)
    return known["narrow"]


def align_weights(graph: Graph) -> None:
    """Move the matrices of a graph's products to where XLA reads them in place. A file holds them anywhere."""
    for slot in {slot for kernel, reads, _ in graph.nodes if suits(kernel) for slot in reads if slot < 0}:
        array = graph.arrays[~slot]
        if array.__class__ is np.ndarray and _type_of(array) in _COMPILING and array.flags.c_contiguous:
            value = graph.sources[~slot]()
            if value is not None and value.data is array:
                with contextlib.suppress(MemoryError):  # the product will report it
                    graph.arrays[~slot] = value.data = aligned(array)


def run(kernel: Kernel, arguments: Sequence[Any], compiled: SingleKernels) -> Sequence[Any]:
    """The kernel's results, with all else in it computed by NumPy."""
    key = "with narrow products", workers.count()
    if key not in kernel.derivatives:
        kernel.derivatives[key] = parts.staged(inlined(kernel.program), functools.partial(_function_for, compiled))
    return kernel.derivatives[key](*arguments)
