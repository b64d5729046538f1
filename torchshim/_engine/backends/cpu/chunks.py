"""Running large elementwise kernels of cold graphs through XLA, a chunk at a time.

NumPy passes over memory once for each primitive. One compiled loop over a chunk of fixed length serves every shape, so
it pays also where no graph ever repeats.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends.cpu import parts, workers
from torchshim._engine.backends.cpu.numerics import is_subnormal
from torchshim._engine.backends.xla.single_kernels import SingleKernels
from torchshim._engine.ir import costs
from torchshim._engine.ir.kernels import ElementwiseKernel
from torchshim._engine.ir.values import CPU, aligned, aligned_empty, spec_of
from torchshim._engine.runtime import report

_LENGTHS = (1 << 18, 1 << 16, 1 << 14)
_CHUNKS = 2  # at the least, of any length but the last
_CALL = 30_000  # nanoseconds
_FEWEST_PRIMITIVES = 5


def suits(kernel: Any) -> bool:
    """Whether a kernel is of the kind that `run` may speed up."""
    return (kernel.__class__ is ElementwiseKernel and kernel.outputs[0].size >= _LENGTHS[-1]
            and kernel.primitives >= _FEWEST_PRIMITIVES)


def _order(kernel: Any, arguments: Sequence[Any]) -> list[int] | None:
    """The order in which the axes of all operands lie, if each is a number or fills its memory in that way."""
    arrays = [item for item in arguments if item.size > 1]
    if any(item.shape != kernel.shape if item.size > 1 else is_subnormal(item.item()) for item in arguments):
        return None
    order = sorted(range(len(kernel.shape)), key=lambda axis: -arrays[0].strides[axis])
    return order if all(item.transpose(order).flags.c_contiguous for item in arrays) else None


def _chunk_for(kernel: Any, whole: tuple[bool, ...]) -> ElementwiseKernel | None:
    """The kernel at the best length that has paid for its compilation, by NumPy's time or the calls it saves."""
    size, known = kernel.outputs[0].size, kernel.scalar.derivatives
    best = next((length for length in _LENGTHS if _CHUNKS * length <= size), _LENGTHS[-1])
    saved = known.get((best, whole), 0)
    if not isinstance(saved, int):
        return saved
    other = next((item for length in _LENGTHS if length <= size
                  and not isinstance(item := known.get((length, whole), 0), int)), None)
    known[best, whole] = saved + (kernel.cost if other is None else _CALL * (size // other.shape[0] - size // best))
    if known[best, whole] < costs.COMPILE_BASE + costs.compiling(kernel.primitives, True):
        return other
    specs = [spec_of((best,) * flag, spec.dtype, CPU) for spec, flag in zip(kernel.inputs, whole)]
    known[best, whole] = ElementwiseKernel(kernel.scalar, specs, (best,), CPU)
    report.note(f"{kernel.name} was compiled by itself, for graphs that are interpreted")
    return known[best, whole]


def run(kernel: Any, arguments: Sequence[Any], compiled: SingleKernels) -> Sequence[Any]:
    """The kernel's results: from NumPy, until that has cost as much as compiling would."""
    whole, order = tuple(item.size > 1 for item in arguments), _order(kernel, arguments)
    if order is None or (chunk := _chunk_for(kernel, whole)) is None:
        return parts.run(kernel, arguments)
    size, length = kernel.outputs[0].size, chunk.shape[0]
    program = compiled.compiled(chunk)
    flat = [item.transpose(order).reshape(-1) if flag else item.reshape(()) for item, flag in zip(arguments, whole)]
    results = [aligned_empty((size,), spec.dtype) for spec in kernel.outputs]

    def work(number: int) -> None:
        start = min(number * length, size - length)  # the last chunk overlaps the one before
        with jax.enable_x64(True):
            pieces = program(*(aligned(item[start:start + length]) if flag else item
                               for item, flag in zip(flat, whole)))
        for result, piece in zip(results, pieces):
            result[number * length:start + length] = np.asarray(piece)[number * length - start:]

    workers.share(work, -(-size // length))
    return [result.reshape([kernel.shape[axis] for axis in order]).transpose(np.argsort(order)) for result in results]
