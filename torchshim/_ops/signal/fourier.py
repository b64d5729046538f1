"""Discrete Fourier transforms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import is_inexact
from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import Dims, new_shape, wrap_dims
from torchshim._ops.creation import from_host, new_layout
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import Promotion
from torchshim._tensor.publish import FFT, export, op, public
from torchshim._tensor.tensor import Tensor

export(FFT, "Tensor", Tensor)

_NORMS = (None, "backward", "forward", "ortho")
_MOST_AXES = 3  # that XLA transforms at once


class _Kind(NamedTuple):
    """A family of transforms."""

    inverse: bool
    real_input: bool = False  # only half of the last dimension's frequencies come out
    real_output: bool = False  # only half of them go in
    summary: str = ""


_KINDS = {
    "fft": _Kind(False, summary="The discrete Fourier transform"),
    "ifft": _Kind(True, summary="The inverse discrete Fourier transform"),
    "rfft": _Kind(False, real_input=True, summary="The non-negative frequencies of a real signal"),
    "irfft": _Kind(True, real_output=True, summary="The real signal with these non-negative frequencies"),
    "hfft": _Kind(False, real_output=True, summary="The real spectrum of a Hermitian signal, given by its first half,"),
    "ihfft": _Kind(True, real_input=True, summary="The first half of the Hermitian signal with this real spectrum"),
}


def resized(array: Array, axis: int, size: int) -> Array:
    """The array cut, or filled up with zeros, at the end of an axis."""
    if array.shape[axis] == size:
        return array
    return lax.pad(array, np.zeros((), array.dtype), [(0, (size - length) * (place == axis % array.ndim), 0)
                                                      for place, length in enumerate(array.shape)])


def _along(array: Array, axes: Shape, sizes: Shape, direction: lax.FftType) -> Array:
    last = range(-len(axes), 0)
    return jnp.moveaxis(lax.fft(jnp.moveaxis(array, axes, last), direction, sizes), last, axes)


def transform(name: str, array: Array, axes: Shape, sizes: Shape, norm: str | None) -> Array:
    """The transform `name` of a traced array, for a signal of `sizes` along `axes`."""
    kind = _KINDS[name]
    if array.dtype.kind not in "fc" or array.dtype.itemsize < 4:
        raise NotImplementedError(f"{name} is not implemented for {array.dtype}; convert the input with .float()")
    if kind.real_input and array.dtype.kind == "c":
        raise RuntimeError(f"{name} transforms real signals, but got {array.dtype}. "
                           "Use fft, fft2 or fftn for complex ones.")
    for axis, size in zip(axes, sizes):
        array = resized(array, axis, size // 2 + 1 if kind.real_output and axis == axes[-1] else size)
    # XLA goes from real data only forwards and to it only backwards; conjugating turns the direction round.
    backwards = kind.real_output or kind.inverse and not kind.real_input
    if kind.real_input:
        array = _along(array, axes[-1:], sizes[-1:], lax.FftType.RFFT)
    else:
        array = array.astype(np.result_type(array.dtype, np.complex64))
        array = array.conj() if backwards != kind.inverse else array
    count = len(axes) - (kind.real_input or kind.real_output)
    for start in range(0, count, _MOST_AXES):
        group = slice(start, min(start + _MOST_AXES, count))
        array = _along(array, axes[group], sizes[group], lax.FftType.IFFT if backwards else lax.FftType.FFT)
    if kind.real_output:
        array = _along(array, axes[-1:], sizes[-1:], lax.FftType.IRFFT)
    elif backwards != kind.inverse:
        array = array.conj()
    wanted = 0.5 if norm == "ortho" else (norm == "forward") != kind.inverse  # the power of 1 / size; XLA's is 0 or 1
    return array if wanted == backwards else array * float(math.prod(sizes)) ** (backwards - wanted)


def _signal(name: str, shape: Shape, sizes: Sequence[int] | None, dims: Dims) -> tuple[Shape, Shape]:
    """The axes to transform, and the length of the signal along each."""
    if dims is None:
        if sizes is not None and len(sizes) > len(shape):
            raise RuntimeError(f"{name}: got {len(sizes)} sizes, but the input only has {len(shape)} dimensions")
        dims = tuple(range(0 if sizes is None else len(shape) - len(sizes), len(shape)))
    axes, kind = wrap_dims(dims, len(shape)), _KINDS[name]
    if axes and not shape:
        raise IndexError(f"{name} cannot transform dim={dims} of a tensor without dimensions")
    if sizes is not None and len(sizes) != len(axes):
        raise RuntimeError(f"{name} needs one size in s for each dim, but got {list(sizes)} and {list(axes)}")
    if not axes and (kind.real_input or kind.real_output):
        raise RuntimeError(f"{name} was left no dimension to transform. Give it at least one.")
    whole = [2 * (shape[axis] - 1) if kind.real_output and axis == axes[-1] else shape[axis] for axis in axes]
    found = tuple(full if size == -1 else size for size, full in zip(sizes or whole, whole))
    if min(found, default=1) < 1:
        raise RuntimeError(f"{name} needs a signal of 1 point or more, but its length would be {min(found)}")
    return axes, found


@kernel(Promotion(to_float=True, widen=False))
def _fft(input: Array, name: str, sizes: Any, dims: Dims, norm: str | None) -> Array:
    if norm not in _NORMS:
        raise RuntimeError(f"{name}: Invalid normalization mode {norm!r}; choose from {_NORMS}")
    axes, lengths = _signal(name, input.shape, (sizes,) if isinstance(sizes, int) else sizes, dims)
    return transform(name, input, axes, lengths, norm)


def _publish(name: str, summary: str) -> None:
    def one(input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None) -> Tensor:
        if n is not None and n < 1:
            raise RuntimeError(f"{name} needs a signal of 1 point or more, but got n={n}")
        return _fft(input, name, n, dim, norm)

    def two(input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: str | None = None) -> Tensor:
        return _fft(input, name, s, dim, norm)

    def many(input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: str | None = None) -> Tensor:
        return _fft(input, name, s, dim, norm)

    for function, suffix, extent in ((one, "", "one dimension"), (two, "2", "two dimensions"),
                                     (many, "n", "some dimensions, by default all")):
        function.__doc__ = (f"{summary} along {extent}.\n\nThe signal is first cut or padded with zeros to the given "
                            'length. `norm` says which direction divides by it: "backward" (the default), "forward", '
                            'or for "ortho" both by its square root.')
        public(FFT, name=name + suffix, autocast="float32")(function)


for _name, _kind in _KINDS.items():
    _publish(_name, _kind.summary)


def _rolled(array: Array, dim: Dims, sign: int) -> Array:
    axes = range(array.ndim) if dim is None else [wrap_dims(item, array.ndim)[0] for item in np.ravel(dim).tolist()]
    for axis in axes if array.ndim else ():
        array = jnp.roll(array, sign * (array.shape[axis] // 2), axis)
    return array


@op(FFT, promote=None)
def fftshift(input: Array, dim: Dims = None) -> Array:
    """Move the zero frequency to the middle of some dimensions, by default all."""
    return _rolled(input, dim, 1)


@op(FFT, promote=None)
def ifftshift(input: Array, dim: Dims = None) -> Array:
    """Undo `fftshift`."""
    return _rolled(input, dim, -1)


def _frequencies(cycles: np.ndarray, duration: float, requires_grad: bool, options: dict[str, Any]) -> Tensor:
    layout = new_layout(cycles.shape, **options)
    if not is_inexact(layout.spec.dtype):
        raise RuntimeError(f"frequencies cannot be held in {layout.dtype}. Choose a floating point or complex dtype.")
    return from_host(layout, lambda: cycles / duration, requires_grad)


@public(FFT)
def fftfreq(n: int, d: float = 1.0, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """The frequency of each result of `fft`, for n samples that are d apart."""
    (n,) = new_shape((n,))
    return _frequencies(np.roll(np.arange(n) - n // 2, -(n // 2)), n * float(d), requires_grad, options)


@public(FFT)
def rfftfreq(n: int, d: float = 1.0, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """The frequency of each result of `rfft`, for n samples that are d apart."""
    (n,) = new_shape((n,))
    return _frequencies(np.arange(n // 2 + 1), n * float(d), requires_grad, options)
