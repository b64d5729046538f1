"""Filling tensors with initial values. None of it goes on the tape, and one seed gives PyTorch's CPU numbers."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._ops.random.sources import draw as _draw
from torchshim._tensor.generator import Generator, draws_on_device
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.overrides import overridable
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_CURRENT = ["constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "orthogonal_", "sparse_",
            "uniform_", "xavier_normal_", "xavier_uniform_"]
__all__ = ["calculate_gain", "ones_", "trunc_normal_", "zeros_", *_CURRENT, *(_name[:-1] for _name in _CURRENT)]

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75, "linear": 1, "sigmoid": 1,
          **{f"conv{kind}{rank}d": 1 for kind in ("", "_transpose") for rank in (1, 2, 3)}}
# Truncated normals are drawn by rejection: from the normal if the interval holds more than this, else from a uniform.
_AMPLE_MASS = 0.3


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the standard deviation that makes up for a nonlinearity. `param` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, (int, float)):
            raise ValueError(f"the slope of leaky_relu must be a number, but got {param!r}")
        return math.sqrt(2 / (1 + slope ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"Unsupported nonlinearity {nonlinearity}; choose from leaky_relu, {', '.join(_GAINS)}")
    return _GAINS[nonlinearity]


def _no_grad_uniform_(tensor: Tensor, a: float, b: float, generator: Generator | None = None) -> Tensor:
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def _no_grad_normal_(tensor: Tensor, mean: float, std: float, generator: Generator | None = None) -> Tensor:
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def _no_grad_fill_(tensor: Tensor, val: float) -> Tensor:
    with no_grad():
        return tensor.fill_(val)


def _fill_from(tensor: Tensor, array: np.ndarray) -> Tensor:
    with no_grad():
        return tensor.copy_(wrap_host(np.asarray(array, order="C")))


def _on_device(tensor: Tensor) -> bool:
    return draws_on_device(str(tensor.device))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill from the uniform distribution on [a, b)."""
    return _no_grad_uniform_(tensor, a, b, generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill from a normal distribution."""
    return _no_grad_normal_(tensor, mean, std, generator)


@overridable
def trunc_normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0,
                  generator: Generator | None = None) -> Tensor:
    """Fill from a normal distribution, restricted to [a, b]."""
    if tensor.is_meta:
        return tensor
    if a > b or math.isnan(mean + std):
        raise RuntimeError(f"trunc_normal_ needs a <= b and no NaN, but got a={a}, b={b}, mean={mean} and std={std}")
    if not a - 2 * std <= mean <= b + 2 * std:
        warnings.warn(f"trunc_normal_: [{a}, {b}] lies far in a tail, over two standard deviations from the mean "
                      f"{mean}. The bounds are absolute values.", stacklevel=2)
    ample = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2 > _AMPLE_MASS
    if _on_device(tensor):
        if not tensor.is_floating_point() or std < 0:
            raise RuntimeError(f"trunc_normal_ needs a floating dtype and std > 0, not {tensor.dtype} and {std}")
        with no_grad():
            return tensor.copy_(_draw("truncated_normal", tensor._layout, generator, (mean, std), (a, b), ample))
    low, high = host_array(torch.tensor([a, b], dtype=tensor.dtype, device="cpu"))
    peak = -0.5 * ((min(max(mean, a), b) - mean) / std) ** 2

    def draw(method: str, *bounds: float) -> np.ndarray:
        return host_array(getattr(torch.empty_like(tensor, device="cpu"), method)(*bounds, generator=generator))

    def outside(values: np.ndarray) -> np.ndarray:
        return (values < low) | (values > high)

    def unlikely(values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(draw("uniform_", 0, 1)) > -0.5 * ((values - mean) / std) ** 2 - peak

    proposal, refuse = (("normal_", mean, std), outside) if ample else (("uniform_", a, b), unlikely)
    result = draw(*proposal)
    waiting = refuse(result)
    while waiting.any():
        result = np.where(waiting, draw(*proposal), result)
        waiting = waiting & refuse(result)
    return _fill_from(tensor, result)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with one value."""
    return _no_grad_fill_(tensor, val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return _no_grad_fill_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return _no_grad_fill_(tensor, 0)


def _check_rank(name: str, tensor: Tensor, least: int, most: float = math.inf) -> None:
    if not least <= tensor.dim() <= most:
        wanted = f"{least} or more" if most == math.inf else f"{least} to {most}" if most > least else least
        raise ValueError(f"{name} needs a tensor with {wanted} dimensions, but got the shape {list(tensor.shape)}")


@overridable
def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with the identity."""
    _check_rank("eye_", tensor, 2, 2)
    with no_grad():
        return tensor.copy_(torch.eye(tensor.size(0), tensor.size(1), dtype=torch.bool, device="cpu"))


@overridable
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Fill a convolution's weight so that each group passes on as many of its input channels as fit."""
    _check_rank("dirac_", tensor, 3, 5)
    outputs, inputs, *window = tensor.shape
    if outputs % groups:
        raise ValueError(f"dirac_ cannot divide {outputs} output channels evenly among {groups} groups")
    weight = np.zeros(tensor.shape, bool)
    centre: Any = (..., *(size // 2 for size in window))
    weight[centre] = np.tile(np.eye(outputs // groups, inputs, dtype=bool), (groups, 1))
    return _fill_from(tensor, weight)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    _check_rank("computing fan in and fan out", tensor, 2)
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', but got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_calculate_fan_in_and_fan_out(tensor)))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill uniformly, with the variance gain² * 2 / (fan_in + fan_out)."""
    limit = math.sqrt(3) * _xavier_std(tensor, gain)
    return _no_grad_uniform_(tensor, -limit, limit, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill normally, with the variance gain² * 2 / (fan_in + fan_out)."""
    return _no_grad_normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if 0 in tensor.shape:
        warnings.warn(f"a tensor of shape {list(tensor.shape)} has no elements to initialize", stacklevel=3)
        return 0
    return calculate_gain(nonlinearity, slope) / math.sqrt(_calculate_correct_fan(tensor, mode))


def kaiming_uniform_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu",
                     generator: Generator | None = None) -> Tensor:
    """Fill uniformly, with the variance gain² / fan. `a` is the slope of a leaky_relu."""
    limit = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return _no_grad_uniform_(tensor, -limit, limit, generator)


def kaiming_normal_(tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu",
                    generator: Generator | None = None) -> Tensor:
    """Fill normally, with the variance gain² / fan. `a` is the slope of a leaky_relu."""
    return _no_grad_normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@overridable
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Fill with a random matrix that has orthonormal rows or columns, counting all later dimensions as columns."""
    _check_rank("orthogonal_", tensor, 2)
    if tensor.is_meta or not tensor.numel():
        return tensor
    sample = torch.empty(len(tensor), tensor.numel() // len(tensor), dtype=tensor.dtype, device=tensor.device)
    sample.normal_(generator=generator)
    wide = sample.shape[0] < sample.shape[1]
    if _on_device(tensor):
        with no_grad():
            tall = (sample.T if wide else sample).to(torch.promote_types(tensor.dtype, torch.float32))
            columns, upper = torch.linalg.qr(tall)
            columns = columns * upper.diagonal().sgn()
            return tensor.copy_(gain * (columns.T if wide else columns).reshape(tensor.shape))
    matrix = host_array(sample)
    basis, triangle = np.linalg.qr((matrix.T if wide else matrix).astype(complex if tensor.dtype.is_complex else float))
    basis = basis * np.sign(triangle.diagonal())  # without this the distribution would depend on LAPACK's signs
    return _fill_from(tensor, gain * (basis.T if wide else basis).reshape(tensor.shape))


@overridable
def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Fill a matrix normally, and then zero the fraction `sparsity` of each column."""
    _check_rank("sparse_", tensor, 2, 2)
    if tensor.is_meta:
        return tensor
    rows = len(tensor)
    _no_grad_normal_(tensor, 0, std, generator)
    if _on_device(tensor):
        with no_grad():
            ranks = torch.rand_like(tensor, dtype=torch.float32, generator=generator).argsort(0)
            return tensor.masked_fill_(ranks < math.ceil(sparsity * rows), 0)
    values = host_array(tensor).copy()
    for column in values.T:
        column[host_array(torch.randperm(rows, device="cpu"))[:math.ceil(sparsity * rows)]] = 0
    return _fill_from(tensor, values)


def _old_spelling(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    name = function.__name__.removesuffix("_")

    @functools.wraps(function, assigned=("__module__",))
    def renamed(*args: Any, **kwargs: Any) -> Tensor:
        warnings.warn(f"nn.init.{name} is deprecated; call nn.init.{name}_", FutureWarning, stacklevel=2)
        return function(*args, **kwargs)

    del renamed.__wrapped__
    renamed.__name__ = renamed.__qualname__ = name
    renamed.__doc__ = f"The deprecated spelling of `{name}_`."
    return renamed


globals().update({_name[:-1]: _old_spelling(globals()[_name]) for _name in _CURRENT})
_populate(globals())
