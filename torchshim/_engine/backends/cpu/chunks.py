"""Running large elementwise kernels of cold graphs through XLA, a chunk at a time.

NumPy passes over memory once for each primitive. One compiled loop over a chunk of fixed length serves every shape, so
it pays also where no graph ever repeats.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends.cpu.numerics import is_subnormal
from torchshim._engine.backends.xla.single_kernels import SingleKernels
from torchshim._engine.ir import costs
from torchshim._engine.ir.kernels import ElementwiseKernel
from torchshim._engine.ir.values import CPU, spec_of
from torchshim._engine.runtime import report

_LENGTHS = (1 << 16, 1 << 14)
_FEWEST_PRIMITIVES = 5


def suits(kernel: Any) -> bool:
    """Whether a kernel is of the kind that `run` may speed up."""
    return (kernel.__class__ is ElementwiseKernel and kernel.outputs[0].size >= _LENGTHS[-1]
            and kernel.primitives >= _FEWEST_PRIMITIVES)


def run(kernel: Any, arguments: Sequence[Any], compiled: SingleKernels) -> Sequence[Any]:
    """The kernel's results: from NumPy, until that has cost as much as compiling would."""
    size = kernel.outputs[0].size
    whole = tuple(item.size > 1 for item in arguments)
    if not all(item.size == size and item.flags.c_contiguous if flag else not is_subnormal(item.item())
               for item, flag in zip(arguments, whole)):
        return kernel.run(*arguments)
    key, known = (next(length for length in _LENGTHS if length <= size), whole), kernel.scalar.derivatives
    length, chunk = key[0], known.get(key, 0)
    if isinstance(chunk, int):
        known[key] = chunk + kernel.cost
        if known[key] < costs.COMPILE_BASE + costs.compiling(kernel.primitives, True):
            return kernel.run(*arguments)
        specs = [spec_of((length,) * flag, spec.dtype, CPU) for spec, flag in zip(kernel.inputs, whole)]
        chunk = known[key] = ElementwiseKernel(kernel.scalar, specs, (length,), CPU)
        report.note(f"{kernel.name} was compiled by itself, for graphs that are interpreted")
    flat = [item.reshape(-1 if flag else ()) for item, flag in zip(arguments, whole)]
    results = [np.empty(size, spec.dtype) for spec in kernel.outputs]
    # The last chunk overlaps the one before.
    places = [slice(start, start + length) for start in (*range(0, size - length, length), size - length)]
    for place in places:
        parts = compiled.run(chunk, [item[place] if flag else item for item, flag in zip(flat, whole)])
        for result, part in zip(results, parts):
            result[place] = np.asarray(part)
    return [result.reshape(kernel.shape) for result in results]
