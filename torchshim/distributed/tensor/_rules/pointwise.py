"""Ops in which each element stands alone. They keep any shards, and the linear ones keep partial sums."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.definitions import broadcast_shapes
from torchshim._tensor.layouts import layout_following
from torchshim._tensor.publish import EXPORTS, SPECIAL
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor._calls import Call, aligned, rule_for
from torchshim.distributed.tensor._plans import Rule

_FUNCTIONS = """
    abs absolute acos acosh add addcdiv addcmul angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh asin asinh
    atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil celu
    clamp clamp_max clamp_min clip complex conj conj_physical copysign cos cosh deg2rad digamma div divide elu eq
    erf erfc erfinv exp exp2 expm1 fill fix float_power floor floor_divide fmax fmin fmod frac frexp gcd ge gelu greater
    greater_equal gt hardshrink hardsigmoid hardswish hardtanh heaviside hypot i0 igamma igammac imag isclose isfinite
    isinf isnan isneginf isposinf isreal lcm ldexp le leaky_relu lerp less less_equal lgamma log log10 log1p log2
    logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logit logsigmoid lt masked_fill maximum minimum
    mish mul multiply mvlgamma nan_to_num ne neg negative nextafter not_equal polar polygamma positive pow rad2deg real
    reciprocal relu relu6 remainder resolve_conj resolve_neg round rsqrt rsub selu sgn sigmoid sign signbit silu sin
    sinc sinh softplus softshrink softsign sqrt square sub subtract tan tanh tanhshrink threshold true_divide trunc
    xlogy zero""".split()
_BINARY_OPERATORS = "add sub mul truediv div floordiv mod pow and or xor lshift rshift".split()
_OTHER_OPERATORS = "eq ne lt le gt ge neg pos abs invert".split()
_NAMES = {*(name + suffix for name in _FUNCTIONS for suffix in ("", "_")),
          *(f"__{prefix}{name}__" for name in _BINARY_OPERATORS for prefix in ("", "r", "i")),
          *(f"__{name}__" for name in _OTHER_OPERATORS),
          *(EXPORTS[SPECIAL].keys() - {"softmax", "log_softmax", "logsumexp"})}

_SUMS = frozenset("add sub subtract radd rsub iadd isub".split())
_PRODUCTS = frozenset("mul multiply rmul imul neg negative pos positive".split())
_QUOTIENTS = frozenset("div divide true_divide truediv itruediv idiv".split())


@rule_for(" ".join(_NAMES))
def pointwise(call: Call) -> Any:
    """The operands broadcast against each other."""
    tensors, name = call.tensors, call.name.strip("_")
    shape = broadcast_shapes([tensor._layout.shape for tensor in tensors])
    if call.in_place and shape != tensors[0].shape:
        raise RuntimeError(f"a result of shape {list(shape)} cannot be written into a tensor of shape "
                           f"{list(tensors[0].shape)}. Use the form that returns a new tensor.")
    rule = Rule([aligned(tensor, shape) for tensor in tensors], range(len(shape)), in_place=call.in_place)
    if name in _SUMS and len(tensors) == 2 and isinstance(call["other"], Tensor) and isinstance(call.first, Tensor):
        rule = rule._replace(terms=(0, 1))
    elif name in _PRODUCTS:
        rule = rule._replace(factors=range(len(tensors)))
    elif name in _QUOTIENTS and isinstance(call.first, Tensor) and call.get("rounding_mode") is None:
        rule = rule._replace(factors=(0,))
    result = call.run(rule)
    if isinstance(result, Tensor) and not call.in_place and not all(tensor._layout.contiguous for tensor in tensors):
        if not any(result is tensor for tensor in tensors):
            result._layout = layout_following(result._layout.spec, [tensor._layout for tensor in tensors])
    return result


@rule_for("where")
def _where(call: Call) -> Any:
    return pointwise(call) if len(call.arguments) == 3 else NotImplemented
