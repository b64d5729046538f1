"""The taps and weights with which `interpolate` resamples one axis. They are worked out on the host, once per size."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from torchshim._ops.nn.banded import Band


class Scale(NamedTuple):
    """An axis that goes from `old` elements to `new`. Positions are rounded to `real`, which decides the near ties."""

    old: int
    new: int
    factor: float | None
    align_corners: bool
    real: Any

    @property
    def step(self) -> Any:
        """The distance between two outputs, in inputs."""
        if self.align_corners:
            return self.real(self.old - 1) / self.real(self.new - 1) if self.new > 1 else self.real(0)
        return self.real(1 / self.factor) if self.factor else self.real(self.old) / self.real(self.new)

    def positions(self, phase: float, shift: float = 0) -> np.ndarray:
        """step * (i + phase) + shift for each output i, rounded once."""
        return (float(self.step) * (np.arange(self.new) + phase) + shift).astype(self.real)


def nearest_places(scale: Scale, centred: bool, small: bool) -> np.ndarray:
    """The input that each output copies: the one under its left edge, or under its centre.

    PyTorch rounds near ties in one way for `small` images, and in another for everything else.
    """
    phase = 0.5 * centred
    if not small:
        positions = np.maximum(scale.positions(phase, -phase), 0).astype(np.float64) + phase
    elif not centred and scale.new in (scale.old, 2 * scale.old):
        positions = np.arange(scale.new) * scale.old // scale.new
    else:
        positions = scale._replace(real=np.float32).positions(phase)
    return np.minimum(positions.astype(np.float32).astype(np.intp), scale.old - 1)


def cubic(distance: Any, sharpness: float = -0.75) -> tuple[Any, Any]:
    """Keys' cubic convolution kernel, on its two pieces: for distances up to 1, and from 1 to 2."""
    return (((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1,
            (((distance - 5) * distance + 8) * distance - 4) * sharpness)


def cubic_weights(fraction: Any) -> list[Any]:
    """The weights of four neighbours, for a point that lies `fraction` past the second."""
    return [cubic(fraction + 1)[1], cubic(fraction)[0], cubic(1 - fraction)[0], cubic(2 - fraction)[1]]


def sampling_band(scale: Scale, is_cubic: bool) -> Band:
    """Linear or cubic interpolation between the nearest inputs. The edges repeat."""
    positions = scale.positions(0) if scale.align_corners else scale.positions(0.5, -0.5)
    positions = positions if is_cubic else np.maximum(positions, 0)
    left = np.minimum(np.floor(positions), scale.old - 1)
    fraction = np.clip(positions - left, 0, 1)
    weights = np.stack(cubic_weights(fraction) if is_cubic else [1 - fraction, fraction], 1)
    places = np.clip(left.astype(np.intp)[:, None] + np.arange(weights.shape[1]) - is_cubic, 0, scale.old - 1)
    return Band(scale.old, places, weights, np.ones(places.shape, bool))


def _profile(mode: str, distance: np.ndarray) -> np.ndarray:
    if mode == "bilinear":
        return np.maximum(1 - distance, 0)
    if mode == "bicubic":
        return np.select([distance < 1, distance < 2], cubic(distance, -0.5))
    return np.where(distance < 3, np.sinc(distance) * np.sinc(distance / 3), 0)


def smoothing_band(scale: Scale, mode: str) -> Band:
    """A filter that widens with the step, so that shrinking does not alias. At the edges it is cut and normalised."""
    width = max(float(scale.step), 1.0)
    radius, centres = {"bilinear": 1, "bicubic": 2, "lanczos": 3}[mode] * width, scale.positions(0.5)[:, None]
    starts = np.maximum((centres - radius + 0.5).astype(np.intp), 0)
    stops = np.minimum((centres + radius + 0.5).astype(np.intp), scale.old)
    places = starts + np.arange((stops - starts).max(initial=1))
    used = places < stops
    weights = _profile(mode, np.abs(places - centres + 0.5) / width) * used
    totals = weights.sum(1, keepdims=True)
    return Band(scale.old, np.minimum(places, scale.old - 1), weights / np.where(totals == 0, 1, totals), used)


def merged(band: Band) -> Band:
    """The same map, with the weights of taps that read one input added into the first of them."""
    weights = band.weights.copy()
    for tap in reversed(range(1, weights.shape[1])):
        repeats = band.places[:, tap] == band.places[:, tap - 1]
        weights[repeats, tap - 1] += weights[repeats, tap]
        weights[repeats, tap] = 0
    return band._replace(weights=weights)
