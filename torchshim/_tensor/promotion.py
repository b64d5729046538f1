"""PyTorch's rules for the dtype of a result."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from torchshim._engine.ir.values import NUMBER, Spec
from torchshim._tensor import dtypes
from torchshim._tensor.dtypes import dtype


def category(kind: dtype) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    return 3 if kind.is_complex else 2 if kind.is_floating_point else int(kind is not dtypes.bool_)


def promote_types(first: dtype, second: dtype) -> dtype:
    """The smallest dtype that is not below either."""
    if first is second:
        return first
    low, high = sorted((first, second), key=category)
    if category(high) < 2 and {first, second} & {dtypes.uint16, dtypes.uint32, dtypes.uint64}:
        raise RuntimeError(f"{first} and {second} have no common dtype, as unsigned types wider than a byte do not mix "
                           "with other integers. Convert one with .to(dtype).")
    if category(low) < 2 <= category(high):
        return high
    if dtypes.complex32 in (low, high):
        other = low if high is dtypes.complex32 else high
        return dtypes.complex32 if other is dtypes.float16 else promote_types(other, dtypes.complex64)
    # float16 with bfloat16 gives float32, and so does each of them with anything wider.
    pair = (dtypes.float32 if item is dtypes.bfloat16 else item for item in (low, high))
    return dtypes.from_numpy(np.promote_types(*(item._numpy for item in pair)))


def can_cast(source: dtype, target: dtype) -> bool:
    """Whether a result may be written into a tensor of another dtype."""
    return category(source) <= category(target)


def result_type(specs: Sequence[Spec]) -> dtype:
    """The common dtype. Numbers yield to tensors, and 0-d tensors to others, unless of a higher category."""
    tiers: list[list[dtype]] = [[], [], []]
    for spec in specs:
        if spec.device == NUMBER:
            tiers[0].append(dtypes.of_kind(spec.dtype.kind))
        else:
            tiers[2 if spec.shape else 1].append(dtypes.from_numpy(spec.dtype))
    return functools.reduce(_yield_to, [functools.reduce(promote_types, tier) for tier in tiers if tier])


def _yield_to(weak: dtype, strong: dtype) -> dtype:
    if category(weak) <= category(strong):
        return strong
    return strong.to_complex() if strong.is_floating_point else weak


@dataclasses.dataclass(frozen=True)
class Promotion:
    """How an op's operands reach one dtype.

    With `widen`, 16-bit floats are computed in float32 and the float32 results are rounded once at the end.
    """

    mixed: bool = True  # whether the tensors may differ in dtype
    to_float: bool = False
    floating_only: bool = False
    widen: bool = True

    def dtype_for(self, name: str, specs: Sequence[Spec]) -> dtype:
        """The dtype of the result."""
        given = list(dict.fromkeys(dtypes.from_numpy(spec.dtype) for spec in specs if spec.device != NUMBER))
        if len(given) > 1 and not self.mixed:
            raise RuntimeError(f"{name}: expected tensors of the same dtype, but got {' and '.join(map(str, given))}. "
                               "Convert one with .to(dtype).")
        result = result_type(specs)
        if category(result) < 2 and self.floating_only:
            raise NotImplementedError(f"{name} is not implemented for {result}; convert the input with .float()")
        return dtypes.Default.floating if self.to_float and category(result) < 2 else result

    def working(self, result: dtype) -> dtype:
        """The dtype that the op's function sees."""
        return dtypes.float32 if self.widen and result.is_floating_point and result.itemsize < 4 else result


COMMON = Promotion()  # add, mul
INT_TO_FLOAT = Promotion(to_float=True)  # sin, true division
EXACT = Promotion(widen=False)  # comparisons, and ops that only move elements
SAME = Promotion(mixed=False, widen=False)  # matmul and convolution, which have 16-bit hardware paths
FLOATING = Promotion(mixed=False, floating_only=True)  # softmax, normalisation
