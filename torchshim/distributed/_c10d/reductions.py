"""Every reduction on every dtype, from the few that transports offer. The arrays are NumPy's or traced."""

from __future__ import annotations

import enum
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine import is_floating


class RedOpType(enum.Enum):
    """How the ranks' values are combined. `PREMUL_SUM(factor)` scales each rank's values, and then adds them."""

    SUM, AVG, PRODUCT, MIN, MAX, BAND, BOR, BXOR, PREMUL_SUM = range(9)

    def __call__(self, factor: Any) -> Reduction:
        if self is not RedOpType.PREMUL_SUM:
            raise TypeError(f"only PREMUL_SUM takes a factor, not {self.name}")
        return Reduction(self, float(factor))


ReduceOp = RedOpType
setattr(ReduceOp, "RedOpType", RedOpType)


class _OlderName:
    """The name that `ReduceOp` used to have."""

    def __getattr__(self, name: str) -> RedOpType:
        if name not in RedOpType.__members__:
            raise AttributeError(f"there is no reduction {name!r}")
        warnings.warn("torch.distributed.reduce_op is deprecated: write ReduceOp", FutureWarning, stacklevel=2)
        return RedOpType[name]


reduce_op = _OlderName()

_BITWISE = ("BAND", "BOR", "BXOR")
_ON_BOOLS = {"SUM": "MAX", "PRODUCT": "MIN"}


class Reduction(NamedTuple):
    """A reduction with its factor."""

    op: RedOpType
    factor: float = 1.0


def supports_complex(reduceOp: Any) -> bool:
    """Whether a reduction is defined on complex tensors."""
    return getattr(reduceOp, "op", reduceOp) in (ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PREMUL_SUM)


def checked(op: Any, dtype: np.dtype) -> Reduction:
    """An `op=` argument, if it suits the dtype."""
    if op is ReduceOp.PREMUL_SUM or not isinstance(op, (RedOpType, Reduction)):
        raise TypeError(f"op must be a ReduceOp such as ReduceOp.SUM or ReduceOp.PREMUL_SUM(factor), not {op!r}")
    reduction = op if isinstance(op, Reduction) else Reduction(op)
    name, exact = reduction.op.name, dtype.kind in "iub"
    if dtype.kind == "c" and not supports_complex(op):
        raise ValueError(f"ReduceOp.{name} is not defined on complex tensors; SUM and AVG are")
    refused = ("PREMUL_SUM",) if exact else _BITWISE
    if name in refused or (name == "AVG" and dtype.kind == "b"):
        raise RuntimeError(f"Cannot use ReduceOp.{name} with a tensor of dtype {dtype.name}")
    return reduction


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    """From the bits of floats to integers in the same order, and back."""
    return bits ^ (bits >> (8 * bits.itemsize - 1) & np.iinfo(bits.dtype).max)


def _extreme(combine: Callable[[np.ndarray, str], np.ndarray], array: np.ndarray, name: str) -> np.ndarray:
    """MIN or MAX of floats, as integers: both transports would drop a NaN."""
    bits, xp = _flip_negatives(array.view(f"i{array.itemsize}")), array.__array_namespace__()
    bits = xp.where(xp.isnan(array), getattr(np.iinfo(bits.dtype), name.lower()), bits)
    return _flip_negatives(combine(bits, name)).view(array.dtype)


def _integers(combine: Callable[[np.ndarray, str], np.ndarray], array: np.ndarray, name: str, size: int) -> np.ndarray:
    if array.dtype.kind == "b":
        name = _ON_BOOLS.get(name, name)
    wide: Any = array.astype(np.int32 if array.itemsize < 4 or array.dtype == np.int32 else np.int64, copy=False)
    if array.dtype == np.uint64 and name in ("MIN", "MAX"):
        top = np.iinfo(np.int64).min
        return combine(wide ^ top, name) ^ top
    if name != "AVG":
        return combine(wide, name)
    total = combine(wide, "SUM").astype(array.dtype)
    if array.dtype.kind != "i":
        return total // size
    return total.__array_namespace__().where(total < 0, -(total // -size), total // size)


def reduced(combine: Callable[[np.ndarray, str], np.ndarray], array: np.ndarray, reduction: Reduction,
            size: int) -> np.ndarray:
    """Apply a reduction to a flat array through `combine`, a transport's method. 16-bit floats are rounded once."""
    name, dtype = reduction.op.name, array.dtype
    if not array.size:
        return array
    if name == "SUM" and dtype.char in "fd":
        return combine(array, name)
    if dtype.kind == "c":
        return reduced(combine, array.view(array.real.dtype), reduction, size).view(dtype)
    with np.errstate(all="ignore"):
        if not is_floating(dtype):
            return _integers(combine, array, name, size).astype(dtype, copy=False)
        wide = array.astype(np.float32) if dtype.itemsize < 4 else array
        if name in ("MIN", "MAX"):
            result = _extreme(combine, wide, name)
        else:
            result = combine(wide * reduction.factor if name == "PREMUL_SUM" else wide,
                             name if name == "PRODUCT" else "SUM")
        return (result / size if name == "AVG" else result).astype(dtype, copy=False)
