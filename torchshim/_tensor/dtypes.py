"""Element types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from torchshim._engine.ir.casts import is_floating

_BY_NUMPY: dict[np.dtype, dtype] = {}


class dtype:
    """The type of a tensor's elements."""

    __module__ = "torchshim"

    def __init__(self, name: str, numpy_type: Any) -> None:
        self._name = name
        self._numpy = np.dtype(numpy_type)
        self.itemsize: int = self._numpy.itemsize
        self.is_floating_point = is_floating(self._numpy)
        self.is_complex = self._numpy.kind == "c"
        self.is_signed = self._numpy.kind not in "ub" and name != "float8_e8m0fnu"
        _BY_NUMPY[self._numpy] = self

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    def to_real(self) -> dtype:
        """The dtype of the real part."""
        return from_numpy(np.finfo(self._numpy).dtype) if self.is_complex else self

    def to_complex(self) -> dtype:
        """The smallest complex dtype that holds this one."""
        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"{self} has no complex counterpart")
        return complex32 if self is float16 else complex_holding(self)


class _ComplexHalf(dtype):
    """Two float16 numbers. XLA has no such type, so it serves comparisons and promotion, and no tensor has it."""

    def __init__(self) -> None:  # pylint: disable=super-init-not-called
        self._name, self.itemsize = "complex32", 4
        self.is_floating_point, self.is_complex, self.is_signed = False, True, True

    @property
    def _numpy(self) -> np.dtype:  # type: ignore[override]
        raise NotImplementedError("torchshim has no tensors of torch.complex32, as XLA has no such type. Use "
                                  "torch.complex64, or keep the two parts in a float16 tensor.")

    def to_real(self) -> dtype:
        return float16

    def to_complex(self) -> dtype:
        return self


bool_ = dtype("bool", np.bool_)
uint8 = dtype("uint8", np.uint8)
uint16 = dtype("uint16", np.uint16)
uint32 = dtype("uint32", np.uint32)
uint64 = dtype("uint64", np.uint64)
int8 = dtype("int8", np.int8)
int16 = dtype("int16", np.int16)
int32 = dtype("int32", np.int32)
int64 = dtype("int64", np.int64)
float16 = dtype("float16", np.float16)
bfloat16 = dtype("bfloat16", ml_dtypes.bfloat16)
float32 = dtype("float32", np.float32)
float64 = dtype("float64", np.float64)
complex64 = dtype("complex64", np.complex64)
complex128 = dtype("complex128", np.complex128)
complex32 = _ComplexHalf()
FLOAT8 = tuple(dtype(name, getattr(ml_dtypes, name)) for name in (
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"))

BY_NAME = {item._name: item for item in _BY_NUMPY.values()} | {
    "short": int16, "int": int32, "long": int64, "half": float16, "float": float32, "double": float64,
    "cfloat": complex64, "cdouble": complex128, "complex32": complex32, "chalf": complex32}
_BY_PYTHON_TYPE = {bool: bool_, int: int64, float: float64, complex: complex128}


class Default:
    """The default floating dtype, and the caches to empty when it changes."""

    floating = float32
    dependents: list[Callable[[], None]] = []


def from_numpy(numpy_dtype: np.dtype) -> dtype:
    """The dtype for a NumPy dtype."""
    try:
        return _BY_NUMPY[numpy_dtype]
    except KeyError:
        known = ", ".join(item.name for item in _BY_NUMPY)
        raise TypeError(f"no tensor can hold an array of {numpy_dtype}. "
                        f"Convert it with astype() to one of: {known}") from None


def as_dtype(given: Any, default: dtype | None = None) -> dtype:
    """A `dtype=` argument as a dtype. None means `default`, or else the default floating dtype."""
    if given.__class__ is dtype:
        return given
    if given is None:
        return default or Default.floating
    if given is complex32:
        return complex32
    if isinstance(given, type) and given in _BY_PYTHON_TYPE:
        return _BY_PYTHON_TYPE[given]
    raise TypeError(f"dtype must be a torch.dtype such as torch.float32, not {given!r}")


def complex_holding(real: dtype) -> dtype:
    """The dtype of a complex tensor that is computed from floating ones."""
    return complex128 if real in (float64, complex128) else complex64


def of_kind(kind: str) -> dtype:
    """The dtype that a Python number of a NumPy kind ("b", "i", "f" or "c") becomes."""
    if kind == "f":
        return Default.floating
    return complex_holding(Default.floating) if kind == "c" else bool_ if kind == "b" else int64
