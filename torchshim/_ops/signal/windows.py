"""Window functions for spectral analysis. They are computed on the host in float64, and rounded once."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._ops.creation import from_host, new_layout
from torchshim._tensor import dtypes, layouts
from torchshim._tensor.publish import TORCH, export, public
from torchshim._tensor.tensor import Tensor

# A window's height, from the positions 0, 1, ... and the position at which it is back at its first height.
Curve = Callable[[np.ndarray, int], np.ndarray]

_BLACKMAN = (0.42, 0.5, 0.08)
_NUTTALL = (0.3635819, 0.4891775, 0.1365995, 0.0106411)


def _cosines(weights: Sequence[float]) -> Curve:
    return lambda place, last: np.sum([(-1) ** order * weight * np.cos(2 * math.pi * order * place / last)
                                       for order, weight in enumerate(weights)], axis=0)


def _triangle(place: np.ndarray, last: int) -> np.ndarray:
    return 1 - np.abs(2 * place / last - 1)


def _kaiser(beta: float) -> Curve:
    return lambda place, last: np.i0(beta * np.sqrt(1 - (2 * place / last - 1) ** 2)) / np.i0(beta)


def _window(curve: Curve, length: int, periodic: bool, requires_grad: bool = False, **options: Any) -> Tensor:
    if operator.index(length) < 0:
        raise RuntimeError(f"a window requires a non-negative window_length, but got {length}")
    layout = new_layout((operator.index(length),), **options)
    if not (layout.dtype.is_floating_point or layout.dtype.is_complex):
        raise RuntimeError(f"a window expects a floating point dtype, but got {layout.dtype}")
    return from_host(layout, lambda: curve(np.arange(length), length - (not periodic)) if length > 1
                     else np.ones(length), requires_grad)


@public(TORCH)
def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A raised cosine. A periodic window is the symmetric one that is one longer, without its last element."""
    return _window(_cosines((0.5, 0.5)), window_length, periodic, **options)


@public(TORCH)
def hamming_window(window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46,
                   **options: Any) -> Tensor:
    """`alpha` less `beta` times one period of a cosine."""
    return _window(_cosines((alpha, beta)), window_length, periodic, **options)


@public(TORCH)
def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """Blackman's sum of three cosines."""
    return _window(_cosines(_BLACKMAN), window_length, periodic, **options)


@public(TORCH)
def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle."""
    return _window(_triangle, window_length, periodic, **options)


@public(TORCH)
def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    """Kaiser's window, which narrows as `beta` grows."""
    return _window(_kaiser(beta), window_length, periodic, **options)


def _signal(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    function.__module__ = "torchshim.signal.windows"
    export("torch.signal.windows", function.__name__, function)
    return function


def _signal_window(curve: Curve, length: int, sym: bool, dtype: Any, layout: Any, device: Any,
                   requires_grad: bool) -> Tensor:
    if length < 0:
        raise ValueError(f"a window cannot have M={length} points. Pass 0 or more.")
    if layout is not layouts.strided:
        raise ValueError(f"a window's layout is torch.strided, and cannot be {layout}")
    if dtypes.as_dtype(dtype) not in (dtypes.float32, dtypes.float64):
        raise ValueError(f"a window is float32 or float64, and cannot be {dtype}")
    return _window(curve, length, not sym, requires_grad, dtype=dtype, device=device)


def _fixed(name: str, curve: Curve, shape: str) -> None:
    def window(M: int, *, sym: bool = True, dtype: Any = None, layout: Any = layouts.strided, device: Any = None,
               requires_grad: bool = False) -> Tensor:
        return _signal_window(curve, M, sym, dtype, layout, device, requires_grad)

    window.__name__ = window.__qualname__ = name
    window.__doc__ = f"`M` points of {shape}: symmetric for a filter, or periodic for a spectrum."
    _signal(window)


_fixed("hann", _cosines((0.5, 0.5)), "a raised cosine")
_fixed("hamming", _cosines((0.54, 0.46)), "a raised cosine on a pedestal")
_fixed("blackman", _cosines(_BLACKMAN), "Blackman's sum of three cosines")
_fixed("nuttall", _cosines(_NUTTALL), "Nuttall's sum of four cosines")
_fixed("bartlett", _triangle, "a triangle")
_fixed("cosine", lambda place, last: np.sin(math.pi * (place + 0.5) / (last + 1)), "half a period of a sine")


@_signal
def general_cosine(M: int, *, a: Sequence[float], sym: bool = True, dtype: Any = None, layout: Any = layouts.strided,
                   device: Any = None, requires_grad: bool = False) -> Tensor:
    """`M` points of a sum of cosines, with the weights `a` and alternating signs."""
    if not isinstance(a, (list, tuple)):
        raise TypeError(f"`a` takes a list or a tuple of coefficients, not {type(a).__name__}")
    if not a:
        raise ValueError("`a` holds no coefficients. Pass at least one.")
    return _signal_window(_cosines(a), M, sym, dtype, layout, device, requires_grad)


@_signal
def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, dtype: Any = None, layout: Any = layouts.strided,
                    device: Any = None, requires_grad: bool = False) -> Tensor:
    """`M` points of a raised cosine whose mean is `alpha`."""
    return _signal_window(_cosines((alpha, 1 - alpha)), M, sym, dtype, layout, device, requires_grad)


@_signal
def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, dtype: Any = None, layout: Any = layouts.strided,
           device: Any = None, requires_grad: bool = False) -> Tensor:
    """`M` points of Kaiser's window, which narrows as `beta` grows."""
    if beta < 0:
        raise ValueError(f"a Kaiser window needs beta >= 0, but got {beta}")
    return _signal_window(_kaiser(beta), M, sym, dtype, layout, device, requires_grad)


@_signal
def gaussian(M: int, *, std: float = 1.0, sym: bool = True, dtype: Any = None, layout: Any = layouts.strided,
             device: Any = None, requires_grad: bool = False) -> Tensor:
    """`M` points of a bell curve with the standard deviation `std`."""
    if std <= 0:
        raise ValueError(f"a Gaussian window needs std > 0, but got {std}")
    return _signal_window(lambda place, last: np.exp(-((place - last / 2) / std) ** 2 / 2), M, sym, dtype, layout,
                          device, requires_grad)


@_signal
def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, dtype: Any = None,
                layout: Any = layouts.strided, device: Any = None, requires_grad: bool = False) -> Tensor:
    """`M` points that fall away from `center`, by default the middle, by a factor of e every `tau` points."""
    if tau <= 0:
        raise ValueError(f"an exponential window needs tau > 0, but got {tau}")
    if sym and center is not None:
        raise ValueError(f"a symmetric window peaks in its middle. Leave out center={center}, or pass sym=False.")
    result = _signal_window(lambda place, last: np.exp(-np.abs(place - (last / 2 if center is None else center)) / tau),
                            M, sym, dtype, layout, device, requires_grad)
    if M == 1 and center:  # the only window whose single point can lie off its peak
        return from_host(result._layout, lambda: math.exp(-abs(center) / tau), requires_grad)
    return result
