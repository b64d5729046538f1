"""Conversions between dtypes, with the same results on both executors."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_E4M3, _E4M3_MAX = np.dtype(jnp.float8_e4m3fn), 448.0
_E8M0, _E8M0_MIN = np.dtype(jnp.float8_e8m0fnu), 2.0 ** -127


def is_floating(dtype: np.dtype) -> bool:
    """True for real floating dtypes. NumPy gives bfloat16 and the 8-bit floats the kind "V"."""
    return dtype.kind in "fV"


def is_inexact(dtype: np.dtype) -> bool:
    """True for the dtypes that can carry a gradient."""
    return dtype.kind in "fVc"


def cast(array: Any, dtype: Any) -> Any:
    """Convert a traced array as PyTorch does on the CPU: 300.0 wraps to 44 in uint8, where XLA would saturate."""
    source, dtype = array.dtype, np.dtype(dtype)
    if source == dtype:
        return array
    if dtype.kind == "b":
        return array != 0
    if source.kind == "c" and dtype.kind != "c":
        return cast(array.real, dtype)
    if is_floating(source) and dtype.kind in "iu" and dtype != np.uint64:
        wide: Any = np.dtype(np.int64 if dtype.kind == "u" or dtype.itemsize == 8 else np.int32)
        array = array.astype(np.float32) if source.itemsize < 4 else array
        lowest = float(np.iinfo(wide).min)
        array = lax.convert_element_type(jnp.where(jnp.abs(array) < -lowest, array, lowest), wide)
    elif _is_narrow(dtype):  # PyTorch goes by way of float32, and so rounds twice
        array = lax.convert_element_type(array, np.float32)
        if dtype == _E4M3:
            array = _saturated(array)
        elif dtype == _E8M0:  # it has no sign, and its least value stands for zero
            tiny = jnp.abs(array) <= _E8M0_MIN
            return jnp.where(tiny, np.array(_E8M0_MIN, dtype), lax.convert_element_type(jnp.abs(array), dtype))
    return lax.convert_element_type(array, dtype)


def cast_on_host(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`array.astype(dtype)`, with the roundings and the saturation that `cast` has for the narrow floats."""
    if _is_narrow(dtype) and array.dtype != dtype:
        array = array.astype(np.float32)
        if dtype == _E4M3:
            array = array.clip(-_E4M3_MAX, _E4M3_MAX)
        elif dtype == _E8M0:
            array = np.maximum(np.abs(array), _E8M0_MIN)
    return np.asarray(array).astype(dtype, copy=False)


def _is_narrow(dtype: np.dtype) -> bool:
    return is_floating(dtype) and dtype.itemsize < 4


@jax.custom_jvp
def _saturated(array: Any) -> Any:
    """Limited to the range of float8_e4m3fn, which has no infinity. The gradient passes, as in every cast."""
    return jnp.where(jnp.abs(array) > _E4M3_MAX, jnp.sign(array) * _E4M3_MAX, array)


_saturated.defjvps(lambda tangent, *_: tangent)


def reinterpret(array: Any, dtype: np.dtype) -> Any:
    """The bytes of a traced array as a flat array of another dtype. Bytes that fill no element are dropped."""
    flat = array.reshape(-1)
    if flat.dtype == dtype:
        return flat
    if flat.dtype.kind == "c":
        return reinterpret(jnp.stack([flat.real, flat.imag], axis=1), dtype)
    if dtype.kind == "c":
        parts = reinterpret(flat, np.finfo(dtype).dtype)
        pairs = parts[:parts.size // 2 * 2].reshape(-1, 2)
        return lax.complex(pairs[:, 0], pairs[:, 1])
    if flat.dtype.kind == "b":
        return reinterpret(flat.astype(np.uint8), dtype)
    if dtype.kind == "b":
        return reinterpret(flat, np.dtype(np.uint8)) != 0
    ratio = dtype.itemsize // flat.dtype.itemsize
    if ratio > 1:
        flat = flat[:flat.size // ratio * ratio].reshape(-1, ratio)
    return lax.bitcast_convert_type(flat, dtype).reshape(-1)


def overlay(original: Any, replacement: Any) -> Any:
    """`original` with its leading bytes replaced by those of `replacement`: the way back from `reinterpret`."""
    if replacement.nbytes < original.nbytes:
        byte = np.dtype(np.uint8)
        rest = reinterpret(original, byte)[replacement.nbytes:]
        replacement = jnp.concatenate([reinterpret(replacement, byte), rest])
    return reinterpret(replacement, original.dtype).reshape(original.shape)
