"""Primitives that work element by element. Their rules broadcast, since one trace on scalars serves every shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.backends.numpy_rules.registry import Site, as_float32, is_narrow_float, rule, widened

Function = Callable[..., Any]

_WORTH_BITS = 1 << 12  # elements
_ERF_END, _ERF_STEPS = 4, 256  # from there on it is 1 in float32; points in each unit


def _register(name: str, function: Any) -> None:
    rule(name, pointwise=True, ignores="accuracy")(lambda site: widened(function, site))


for _name, _function in {
    "add": np.add, "add_any": np.add, "sub": np.subtract, "neg": np.negative, "abs": np.abs, "sign": np.sign,
    "max": np.maximum, "min": np.minimum, "floor": np.floor, "ceil": np.ceil, "is_finite": np.isfinite,
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log1p": np.log1p,
    "sqrt": np.sqrt, "cbrt": np.cbrt, "square": np.square, "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "tanh": np.tanh, "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh,
    "atan2": np.arctan2, "logistic": lambda x: np.reciprocal(1 + np.exp(-x)), "rem": np.fmod,
    "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert,
    "shift_left": np.left_shift, "real": np.real, "imag": np.imag,
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal,
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
}.items():
    _register(_name, _function)


@functools.cache
def _erf_table() -> tuple[Any, ...]:
    """The values and the slopes at each step."""
    points = np.arange(_ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    return tuple(np.array([list(map(math.erf, points)), 2 / math.sqrt(math.pi) * np.exp(-points ** 2)], np.float32))


def _erf(x: Any) -> Any:
    """For GELU in float32: three terms of Taylor's series around a point of a table. SciPy's is no vector loop."""
    values, slopes = _erf_table()
    size = np.minimum(np.abs(x), _ERF_END)
    if not size.flags.c_contiguous:  # `take` would not keep the channels last
        order = np.argsort(size.strides)[::-1]
        return _erf(np.ascontiguousarray(x.transpose(order))).transpose(np.argsort(order))
    steps = np.rint(size * _ERF_STEPS)
    point, places = steps / _ERF_STEPS, steps.astype(np.intp)
    rest = size - point
    return np.copysign(values.take(places, mode="clip") + slopes.take(places, mode="clip") * (
        rest - rest * rest * (point + rest / 3)), x)


def _register_special(name: str, pick: Callable[[Any], Function]) -> None:
    def build(site: Site) -> Function:
        if name == "erf" and site.dtype.itemsize <= 4:
            return widened(_erf, site)
        from scipy import special  # pylint: disable=import-outside-toplevel  # slow to import, and seldom needed

        function = pick(special)
        return widened(lambda *operands: np.asarray(function(*operands)).astype(site.dtype, copy=False), site)

    rule(name, pointwise=True, ignores="accuracy")(build)


for _name, _function in {
    "erf": lambda special: special.erf, "erfc": lambda special: special.erfc, "erf_inv": lambda special: special.erfinv,
    "lgamma": lambda special: special.gammaln, "digamma": lambda special: special.digamma,
    "polygamma": lambda special: special.polygamma, "zeta": lambda special: special.zeta,
    "igamma": lambda special: special.gammainc, "igammac": lambda special: special.gammaincc,
    "bessel_i0e": lambda special: special.i0e, "bessel_i1e": lambda special: special.i1e,
    "regularized_incomplete_beta": lambda special: special.betainc,
}.items():
    _register_special(_name, _function)


@rule("stop_gradient", pointwise=True)
def _identity(_: Site) -> Function:
    return lambda x: x


@rule("optimization_barrier", pointwise=True)
def _barrier(_: Site) -> Function:
    return lambda *operands: operands


@rule("conj", pointwise=True, ignores="input_dtype")
def _conj(_: Site) -> Function:
    return np.conj


@rule("fmuladd", pointwise=True)
def _multiply_add(site: Site) -> Function:
    """Unlike `fma`, it may round the product."""
    return widened(lambda x, y, z: x * y + z, site)


@rule("polynomial", pointwise=True, ignores="unroll")
def _polynomial(site: Site) -> Function:
    def horner(x: Any, *coefficients: Any) -> Any:
        total = np.broadcast_to(coefficients[-1], np.broadcast_shapes(x.shape, coefficients[-1].shape))
        for coefficient in coefficients[-2::-1]:
            total = total * x + coefficient
        return total

    return widened(horner, site)


@rule("nextafter", pointwise=True)
def _nextafter(_: Site) -> Function:
    return np.nextafter


@rule("mul", pointwise=True)
def _mul(site: Site, out_dtype: Any = None) -> Function:
    return np.multiply if out_dtype is None else lambda x, y: np.multiply(x, y, dtype=site.dtype)


@rule("div", pointwise=True)
def _div(site: Site) -> Function:
    if site.dtype.kind in "iu":
        return lambda x, y: (x - np.fmod(x, y)) // y
    return widened(np.divide, site)


@rule("pow", pointwise=True)
def _pow(site: Site) -> Function:
    if site.inputs[1].dtype != site.dtype:
        return lambda x, y: np.power(x, y).astype(site.dtype)
    return widened(np.power, site)


@rule("integer_pow", pointwise=True)
def _integer_pow(site: Site, y: int) -> Function:
    def power(x: Any, exponent: int) -> Any:
        if exponent < 0:
            return np.reciprocal(power(x, -exponent))
        if exponent < 2:
            return x if exponent else np.ones_like(x)
        half = np.square(power(x, exponent // 2))
        return half * x if exponent % 2 else half

    return widened(lambda x: power(x, y), site)


@rule("round", pointwise=True)
def _round(site: Site, rounding_method: Any) -> Function:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return widened(np.rint, site)
    return widened(lambda x: np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x)), site)


def _where(which: Any, false: Any, true: Any) -> Any:
    """`np.where` branches at each element, which takes three times as long as this where the choice has no pattern."""
    if which.size < _WORTH_BITS or true.itemsize not in (2, 4):
        return np.where(which, true, false)
    bits = np.dtype(f"u{true.itemsize}")
    off, on = false.view(bits), true.view(bits)
    if not off.ndim and not off:
        return (on * which).view(true.dtype)
    chosen = (on ^ off) * which
    return np.bitwise_xor(chosen, off, out=chosen).view(true.dtype)


@rule("select_n", pointwise=True)
def _select(site: Site) -> Function:
    if site.inputs[0].dtype.kind == "b":
        return _where
    return lambda which, *cases: np.choose(which, cases, mode="clip")


@rule("convert_element_type", pointwise=True, ignores="new_dtype weak_type sharding")
def _convert(site: Site) -> Function:
    dtype = site.dtype
    if site.inputs[0].dtype.kind == "c" and dtype.kind not in "cb":
        return lambda x: x.real.astype(dtype)
    if site.inputs[0].dtype == dtype:
        return lambda x: x
    if dtype == np.float32 and is_narrow_float(site.inputs[0].dtype):
        return as_float32
    return lambda x: x.astype(dtype)


@rule("bitcast_convert_type", pointwise=True, ignores="new_dtype")
def _bitcast(site: Site) -> Function:
    if site.inputs[0].dtype.itemsize == site.dtype.itemsize:
        return lambda x: np.asarray(x).view(site.dtype)
    return lambda x: np.ascontiguousarray(x).reshape(-1).view(site.dtype).reshape(site.shape)


@rule("complex", pointwise=True)
def _complex(site: Site) -> Function:
    def combine(real: Any, imag: Any) -> Any:
        result = np.empty(np.broadcast_shapes(real.shape, imag.shape), site.dtype)
        result.real, result.imag = real, imag
        return result

    return combine


def _shift_right(kind: str) -> Callable[[Site], Function]:
    def build(site: Site) -> Function:
        dtype, working = site.dtype, np.dtype(f"{kind}{site.dtype.itemsize}")
        if working == dtype:
            return np.right_shift
        return lambda x, y: np.right_shift(x.astype(working), y.astype(working)).astype(dtype)

    return build


rule("shift_right_logical", pointwise=True)(_shift_right("u"))
rule("shift_right_arithmetic", pointwise=True)(_shift_right("i"))


@rule("population_count", pointwise=True)
def _population_count(site: Site) -> Function:
    return lambda x: np.bitwise_count(x.astype(f"u{site.dtype.itemsize}")).astype(site.dtype)


def _total_order(x: Any) -> Any:
    """Integers that sort as XLA's total order sorts floats: -NaN, -inf, ..., -0, 0, ..., inf, NaN."""
    if x.dtype.kind not in "fV":
        return x
    bits = np.asarray(x).view(f"i{x.dtype.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _register_total(name: str, compare: Function) -> None:
    rule(name, pointwise=True)(lambda _: lambda x, y: compare(_total_order(x), _total_order(y)))


for _name, _function in {"eq_to": np.equal, "lt_to": np.less, "le_to": np.less_equal}.items():
    _register_total(_name, _function)
