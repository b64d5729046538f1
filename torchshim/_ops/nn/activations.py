"""Activation functions. Where a function has a corner, the choice of `<` or `<=` gives PyTorch's gradient there."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.nn import noise
from torchshim._ops.pointwise.elementwise import with_slopes
from torchshim._ops.pointwise.rounding import magnitude
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.generator import Generator
from torchshim._tensor.promotion import EXACT, FLOATING, INT_TO_FLOAT
from torchshim._tensor.publish import FUNCTIONAL, TENSOR, TORCH, op, public
from torchshim._tensor.strides import like_input
from torchshim._tensor.tensor import Tensor, wrap_dim

SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def deliver(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    """`result`, which is written into `input` if `inplace`."""
    return primitives.assign_result(input, result) if inplace else result


def _ordered(name: str, input: Array) -> Array:
    if input.dtype.kind in "bc":
        raise NotImplementedError(f"{name} is not implemented for {input.dtype}; it needs real numbers")
    return input


@jax.custom_jvp
def rectified(array: Array) -> Array:
    """max(array, 0) of a traced array. Its gradient reads the output, so that the input need not be kept."""
    return lax.max(array, array.dtype.type(0))


@rectified.defjvp
def _rectified_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    output = rectified(*primals)
    return output, jnp.where(output <= 0, 0, tangents[0])


@jax.custom_jvp
def log_logistic(array: Array) -> Array:
    """log(sigmoid(array)) of a traced array, without overflow."""
    return jnp.minimum(array, 0) - jnp.log1p(jnp.exp(-jnp.abs(array)))


log_logistic.defjvps(lambda tangent, _, array: tangent * lax.logistic(-array))


@op(TORCH, TENSOR, promote=EXACT, elementwise=True, inplace=(TORCH, TENSOR, FUNCTIONAL))
def relu(input: Array) -> Array:
    """max(input, 0)."""
    return rectified(_ordered("relu", input))


@public(FUNCTIONAL, name="relu")
def _functional_relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return deliver(input, relu(input), inplace)


@op(TORCH, elementwise=True, name="threshold", inplace=(TORCH, FUNCTIONAL))
def _threshold(input: Array, threshold: Scalar, value: Scalar) -> Array:
    """`input` where it is above `threshold`, and `value` elsewhere."""
    return jnp.where(_ordered("threshold", input) <= cast(threshold, input.dtype), cast(value, input.dtype), input)


@public(FUNCTIONAL, name="threshold")
def _functional_threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`input` where it is above `threshold`, and `value` elsewhere."""
    return deliver(input, _threshold(input, threshold, value), inplace)


def _clipped(input: Array, low: Array, high: Array) -> Array:
    return jnp.where(input <= low, low, jnp.where(input >= high, high, input))


@kernel(elementwise=True)
def _hardtanh(input: Array, min_val: Scalar, max_val: Scalar) -> Array:
    return _clipped(_ordered("hardtanh", input), cast(min_val, input.dtype), cast(max_val, input.dtype))


@public(FUNCTIONAL)
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` clamped to [min_val, max_val]."""
    if min_val > max_val:
        raise ValueError(f"the range from min_val={min_val} to max_val={max_val} is empty. Give the smaller one first.")
    if min_val <= -1 and not input.dtype.is_signed:
        raise RuntimeError(f"cannot do hardtanh on {input.dtype} with the negative limit {min_val}")
    return deliver(input, _hardtanh(input, min_val, max_val), inplace)


@public(FUNCTIONAL)
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """The in-place form of `hardtanh`."""
    return hardtanh(input, min_val, max_val, True)


@public(FUNCTIONAL)
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`input` clamped to [0, 6]."""
    return hardtanh(input, 0, 6, inplace)


@with_slopes(lambda tangent, _, x: tangent * jnp.where(x == 0, 1, jnp.exp(x)))
def _expm1_below_zero(input: Array) -> Array:
    """Its slope stays accurate where the result is near -1. At zero it has no curvature, as on the other branch."""
    return jnp.expm1(input)


def _exponential_unit(input: Array, alpha: Array, rate: Array = None) -> Array:
    negative = jnp.where(input > 0, 0, input)  # an overflow in the unused branch would spoil the gradient
    return jnp.where(input > 0, input, alpha * _expm1_below_zero(negative if rate is None else negative * rate))


@kernel(FLOATING, elementwise=True)
def _elu(input: Array, alpha: Scalar) -> Array:
    return _exponential_unit(_ordered("elu", input), alpha)


@public(FUNCTIONAL)
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and alpha * (exp(input) - 1) elsewhere."""
    return deliver(input, _elu(input, alpha), inplace)


@public(FUNCTIONAL)
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """The in-place form of `elu`."""
    return elu(input, alpha, True)


@op(TORCH, promote=FLOATING, elementwise=True, inplace=(TORCH, FUNCTIONAL))
def selu(input: Array) -> Array:
    """`elu`, with the alpha and the scale that keep a zero mean and a unit variance."""
    return SELU_SCALE * _exponential_unit(_ordered("selu", input), SELU_ALPHA)


@public(FUNCTIONAL, name="selu")
def _functional_selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, with the alpha and the scale that keep a zero mean and a unit variance."""
    return deliver(input, selu(input), inplace)


@kernel(FLOATING, elementwise=True)
def _celu(input: Array, alpha: Scalar) -> Array:
    return _exponential_unit(_ordered("celu", input), alpha, 1 / alpha)


@public(TORCH, inplace=(TORCH, FUNCTIONAL))
def celu(input: Tensor, alpha: float = 1.0) -> Tensor:
    """`input` where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere."""
    if not alpha:
        raise RuntimeError("celu divides by alpha, which therefore cannot be 0")
    return _celu(input, alpha)


@public(FUNCTIONAL, name="celu")
def _functional_celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere."""
    return deliver(input, celu(input, alpha), inplace)


def _leaky(input: Array, slope: Array) -> Array:
    return jnp.where(_ordered("a leaky rectifier", input) > 0, input, input * slope)


@kernel(FLOATING, elementwise=True)
def _leaky_relu(input: Array, negative_slope: Scalar) -> Array:
    return _leaky(input, negative_slope)


@public(FUNCTIONAL)
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, and negative_slope * input elsewhere."""
    return deliver(input, _leaky_relu(input, negative_slope), inplace)


@public(FUNCTIONAL)
def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """The in-place form of `leaky_relu`."""
    return leaky_relu(input, negative_slope, True)


@op(FUNCTIONAL, TORCH, TENSOR, promote=FLOATING, autocast="lower", strides=like_input, saves=("input",))
def prelu(input: Array, weight: Array) -> Array:
    """`leaky_relu` with the slopes in a tensor: a single one, or one for each channel (dimension 1)."""
    channels = input.shape[1] if input.ndim > 1 else 1
    if weight.ndim > 1 or weight.size not in (1, channels):
        raise RuntimeError(f"prelu expects a single slope or a vector of {channels}, one for each channel of the input "
                           f"{list(input.shape)}, but got a weight of shape {list(weight.shape)}")
    return _leaky(input, weight.reshape([weight.size if axis == 1 else 1 for axis in range(input.ndim)]))


@kernel(FLOATING)
def _rrelu(input: Array, lower: Scalar, upper: Scalar, seed: Sequence[Raw]) -> Array:
    return _leaky(input, lower + (upper - lower) * noise.uniform(seed, input.shape, input.dtype))


@public(TORCH, inplace=(TORCH, FUNCTIONAL), differences=noise.DIFFERENCE)
def rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False,
          generator: Generator | None = None) -> Tensor:
    """`leaky_relu` with slopes drawn from [lower, upper] in training, and with their mean otherwise."""
    if not -math.inf < lower <= upper < math.inf:
        raise RuntimeError(f"the slopes need finite bounds with lower <= upper, but got {lower} and {upper}")
    if training:
        return _rrelu(input, lower, upper, noise.fresh_seed(input, generator))
    return _leaky_relu(input, (lower + upper) / 2)


@public(FUNCTIONAL, name="rrelu", differences=noise.DIFFERENCE)
def _functional_rrelu(input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False,
                      inplace: bool = False) -> Tensor:
    """`leaky_relu` with slopes drawn from [lower, upper] in training, and with their mean otherwise."""
    return deliver(input, rrelu(input, lower, upper, training), inplace)


@op(FUNCTIONAL, promote=FLOATING, elementwise=True)
def gelu(input: Array, approximate: str = "none") -> Array:
    """`input` times the standard normal distribution function at it, or times the "tanh" approximation of that."""
    _ordered("gelu", input)
    if approximate == "none":
        return input * (0.5 + 0.5 * lax.erf(input * math.sqrt(0.5)))
    if approximate != "tanh":
        raise RuntimeError(f"gelu takes approximate='none' or 'tanh', not {approximate!r}")
    return input * (0.5 + 0.5 * lax.tanh(math.sqrt(2 / math.pi) * (input + 0.044715 * input ** 3)))


@kernel(FLOATING, elementwise=True)
def _silu(input: Array) -> Array:
    return input * lax.logistic(input)


@public(FUNCTIONAL)
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return deliver(input, _silu(input), inplace)


def _mish_gate(input: Array) -> Array:
    """tanh(softplus(input)). Where the exponential overflows it is 1, and its own derivative is NaN, as in PyTorch."""
    return lax.tanh(lax.log1p(lax.exp(input)))


@kernel(FLOATING, elementwise=True)
@with_slopes(lambda tangent, _, x: tangent * (_mish_gate(x) + x * lax.logistic(x) * (1 - _mish_gate(x) ** 2)))
def _mish(input: Array) -> Array:
    return input * _mish_gate(_ordered("mish", input))


@public(FUNCTIONAL)
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * tanh(softplus(input))."""
    return deliver(input, _mish(input), inplace)


@kernel(FLOATING, elementwise=True)
def _hardsigmoid(input: Array) -> Array:
    return (_clipped(_ordered("hardsigmoid", input), -3, 3) + 3) * (1 / 6)


@public(FUNCTIONAL)
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """input / 6 + 1 / 2, clamped to [0, 1]."""
    return deliver(input, _hardsigmoid(input), inplace)


@kernel(FLOATING, elementwise=True)
def _hardswish(input: Array) -> Array:
    return input * ((_clipped(_ordered("hardswish", input), -3, 3) + 3) * (1 / 6))


@public(FUNCTIONAL)
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * hardsigmoid(input)."""
    return deliver(input, _hardswish(input), inplace)


@op(FUNCTIONAL, promote=FLOATING, elementwise=True, saves=())
def logsigmoid(input: Array) -> Array:
    """log(sigmoid(input)), without overflow."""
    return log_logistic(_ordered("logsigmoid", input))


@op(FUNCTIONAL, promote=FLOATING, elementwise=True, autocast="float32")
def softplus(input: Array, beta: Scalar = 1.0, threshold: Scalar = 20.0) -> Array:
    """log(1 + exp(beta * input)) / beta, and `input` itself where beta * input exceeds `threshold`."""
    scaled = _ordered("softplus", input) * beta
    return jnp.where(scaled > threshold, input, -log_logistic(-scaled) * (1 / beta))


@op(FUNCTIONAL, TORCH, TENSOR, promote=FLOATING, elementwise=True)
def hardshrink(input: Array, lambd: Scalar = 0.5) -> Array:
    """`input`, with zeros where its magnitude is at most `lambd`."""
    return jnp.where(jnp.abs(_ordered("hardshrink", input)) <= lambd, 0, input)


@kernel(FLOATING, elementwise=True)
def _softshrink(input: Array, lambd: Scalar) -> Array:
    return jnp.where(jnp.abs(_ordered("softshrink", input)) <= lambd, 0, input - jnp.sign(input) * lambd)


@public(FUNCTIONAL)
def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input` moved towards zero by `lambd`, and no further than zero."""
    if lambd < 0 or input.dtype.is_floating_point and lambd > float(jnp.finfo(input.dtype._numpy).max):
        raise RuntimeError(f"lambda must be in range [0, the largest {input.dtype}], but found {lambd}")
    return _softshrink(input, lambd)


@op(FUNCTIONAL, promote=INT_TO_FLOAT, elementwise=True)
def softsign(input: Array) -> Array:
    """input / (1 + |input|)."""
    return input / (1 + magnitude(input))


@op(FUNCTIONAL, promote=INT_TO_FLOAT, elementwise=True, saves=())
def tanhshrink(input: Array) -> Array:
    """input - tanh(input)."""
    return input - lax.tanh(input)


@public(FUNCTIONAL)
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return input.tanh()


@public(FUNCTIONAL)
def sigmoid(input: Tensor) -> Tensor:
    """The logistic function, 1 / (1 + exp(-input))."""
    return input.sigmoid()


@op(FUNCTIONAL, promote=FLOATING, strides=like_input)
def glu(input: Array, dim: int = -1) -> Array:
    """The first half of `input` along a dimension, times the sigmoid of the second half."""
    axis = wrap_dim(dim, input.ndim)
    if not input.ndim or input.shape[axis] % 2:
        raise RuntimeError(f"glu halves dimension {dim}, which must be even, but got the shape {list(input.shape)}")
    values, gates = lax.split(input, [input.shape[axis] // 2] * 2, axis)
    return values * lax.logistic(gates)
