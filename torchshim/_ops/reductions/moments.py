"""Variance and covariance."""

from __future__ import annotations

import math
import warnings
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import is_inexact
from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import Dims, reduced_axes
from torchshim._ops.pointwise.elementwise import with_slopes
from torchshim._ops.reductions.axes import wide
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor


def _degrees_of_freedom(name: str, count: int, correction: float) -> float:
    if count <= correction:
        warnings.warn(f"{name}(): degrees of freedom is <= 0: the correction is {correction}, for {count} elements")
    return max(count - correction, 0)


@with_slopes(lambda tangent, result, _: jnp.where(result == 0, 0, tangent) * (0.5 / jnp.where(result == 0, 1, result)))
def _deviation(variance: Array) -> Array:
    """The square root, with no gradient at zero."""
    return jnp.sqrt(variance)


@kernel(None)
def _spread(input: Array, name: str, dim: Dims, keepdim: bool, correction: float) -> Any:
    if not is_inexact(input.dtype):
        raise RuntimeError(f"{name} only supports floating point and complex dtypes, not {input.dtype}. Use .float().")
    axes, values = reduced_axes(dim, input.ndim), wide(input)
    count = math.prod(input.shape[axis] for axis in axes)
    # Measured from one of the elements, equal elements have a variance of exactly zero, however their mean rounds.
    first = lax.slice(values, (0,) * input.ndim,
                      [min(size, 1) if axis in axes else size for axis, size in enumerate(input.shape)])
    shifted = values - lax.stop_gradient(first)
    centred = shifted - jnp.sum(shifted, axes, keepdims=True) / count
    squares = (centred * centred.conj()).real
    result = jnp.sum(squares, axes, keepdims=keepdim) / _degrees_of_freedom(name, count, correction)
    if name.startswith("std"):
        result = _deviation(result)
    result = result.astype(jnp.finfo(input.dtype).dtype)
    if name.endswith("mean"):
        return result, (jnp.sum(values, axes, keepdims=keepdim) / count).astype(input.dtype)
    return result


def _publish_spread(name: str, meaning: str, *namespaces: str) -> Any:
    def spread(input: Tensor, dim: Dims = None, unbiased: bool | None = None, keepdim: bool = False, *,
               correction: float | None = None) -> Any:
        if isinstance(dim, bool) and unbiased is None:
            dim, unbiased = None, dim
        if unbiased is not None:
            if correction is not None:
                raise TypeError(f"{name}() takes `unbiased` or `correction`, not both")
            correction = int(unbiased)
        return _spread(input, name, dim, keepdim, 1 if correction is None else correction)

    spread.__doc__ = f"{meaning} over some dimensions, or over all. The divisor is the count less `correction` (1)."
    return public(*namespaces, name=name)(spread)


var = _publish_spread("var", "The variance", TORCH, TENSOR)
std = _publish_spread("std", "The standard deviation", TORCH, TENSOR)
var_mean = _publish_spread("var_mean", "The variance and the mean", TORCH)
std_mean = _publish_spread("std_mean", "The standard deviation and the mean", TORCH)


@kernel(INT_TO_FLOAT, saves=())
def _cov(input: Array, fweights: Array | None, aweights: Array | None, correction: int, normalised: bool) -> Array:
    rows = jnp.atleast_2d(input)
    given = [item.real for item in (fweights, aweights) if item is not None]
    for item in given:
        require(item >= 0, RuntimeError, "cov(): weights cannot be negative, but one is {}", item)
    weights: Any = math.prod(given)
    count: Any = jnp.sum(weights) if given else rows.shape[1]
    if given:
        if weights.size:
            require(count != 0, RuntimeError, "cov() divides by the total of the weights, which is zero here")
        lost = correction * jnp.sum(weights * given[-1]) / count if aweights is not None and correction else correction
        divisor: Any = jnp.where(count > lost, count - lost, 0)
    else:
        divisor = _degrees_of_freedom("cov", count, correction)
    centred = rows - jnp.sum(rows * weights, 1, keepdims=True) / count
    result = centred @ (centred * weights).T.conj() / divisor
    return (_correlations(result) if normalised else result).squeeze()


def _correlations(covariances: Array) -> Array:
    if covariances.size == 1:
        return covariances / covariances
    deviations = jnp.sqrt(jnp.diagonal(covariances).real)
    result = covariances / deviations[:, None] / deviations
    parts = [jnp.where(jnp.abs(part) > 1, jnp.sign(part), part) for part in (result.real, result.imag)]
    return lax.complex(*parts) if result.dtype.kind == "c" else parts[0]


def _check_variables(name: str, input: Tensor) -> None:
    if input.ndim > 2 or input.dtype._numpy == bool:
        raise RuntimeError(f"{name}(): expected numbers in two or fewer dimensions, but got {input.dtype} of shape "
                           f"{list(input.shape)}")


@public(TORCH, TENSOR)
def cov(input: Tensor, *, correction: int = 1, fweights: Tensor | None = None,
        aweights: Tensor | None = None) -> Tensor:
    """The covariance matrix of the rows. `fweights` count each column so many times, and `aweights` weigh it."""
    _check_variables("cov", input)
    count = input.shape[-1] if input.ndim else 1
    for name, weights, kinds, wanted in (("fweights", fweights, "iu", "integers"),
                                         ("aweights", aweights, "fV", "floats")):
        if weights is not None and (weights.ndim > 1 or weights.numel() != count
                                    or weights.dtype._numpy.kind not in kinds):
            raise RuntimeError(f"cov(): expected {name} to be a vector of {count} {wanted}, one for each observation, "
                               f"but got {weights.dtype} of shape {list(weights.shape)}")
    return _cov(input, fweights, aweights, correction, False)


@public(TORCH, TENSOR)
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation coefficient for each pair of rows."""
    _check_variables("corrcoef", input)
    return _cov(input, None, None, 1, True)
