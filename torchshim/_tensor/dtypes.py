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
        return complex32 if self in (float16, complex32) else complex_holding(self)


class NotHeld(NotImplementedError):
    """A plain tensor of a coded dtype was asked for."""

    def __init__(self, kind: dtype) -> None:
        super().__init__(f"this cannot give a {kind} tensor. " + (
            "Compute in torch.complex64, and convert the result with chalf()." if kind.is_complex
            else "Make a float32 one, and pass it to torch.quantize_per_tensor()."))
        self.kind = kind


class CodedDtype(dtype):
    """A dtype that XLA lacks. Its tensors are held as integers of the dtype `_codes`, with `_bits` for an element."""

    __module__ = "torchshim"

    def __init__(self, name: str, codes: dtype, bits: int) -> None:  # pylint: disable=super-init-not-called
        self._name, self._codes, self._bits, self.itemsize = name, codes, bits, codes.itemsize
        self.is_floating_point, self.is_complex, self.is_signed = False, name == "complex32", codes.is_signed
        self._marker = np.dtype([(name, codes._numpy)])  # stands for it in a spec, and no array has it
        _BY_NUMPY[self._marker] = self

    @property
    def _numpy(self) -> np.dtype:  # type: ignore[override]
        raise NotHeld(self)

    def to_real(self) -> dtype:
        return float16 if self.is_complex else self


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
complex32 = CodedDtype("complex32", int32, 32)
QUANTIZED = qint8, quint8, qint32, quint4x2, quint2x4 = (
    CodedDtype("qint8", int8, 8), CodedDtype("quint8", uint8, 8), CodedDtype("qint32", int32, 32),
    CodedDtype("quint4x2", uint8, 4), CodedDtype("quint2x4", uint8, 2))
FLOAT8 = tuple(dtype(name, getattr(ml_dtypes, name)) for name in (
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"))

BY_NAME = {item._name: item for item in _BY_NUMPY.values()} | {
    "short": int16, "int": int32, "long": int64, "half": float16, "float": float32, "double": float64,
    "cfloat": complex64, "cdouble": complex128, "chalf": complex32}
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
        known = ", ".join(item.name for item in _BY_NUMPY if not item.names)
        raise TypeError(f"no tensor can hold an array of {numpy_dtype}. "
                        f"Convert it with astype() to one of: {known}") from None


def as_dtype(given: Any, default: dtype | None = None) -> dtype:
    """A `dtype=` argument as a dtype. None means `default`, or else the default floating dtype."""
    if given.__class__ is dtype:
        return given
    if given is None:
        return default or Default.floating
    if given.__class__ is CodedDtype:
        return given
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
