"""Fourier transforms."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.backends.numpy_rules.registry import Site, rule

_TRANSFORMS = {lax.FftType.FFT: "fftn", lax.FftType.IFFT: "ifftn", lax.FftType.RFFT: "rfftn",
               lax.FftType.IRFFT: "irfftn"}


@rule("fft")
def _fft(site: Site, fft_type: Any, fft_lengths: Sequence[int]) -> Callable[..., Any]:
    if 0 in site.shape:
        return lambda x: np.zeros(site.shape, site.dtype)
    transform = getattr(importlib.import_module("scipy.fft"), _TRANSFORMS[fft_type])  # slow to import
    return lambda x: transform(x, fft_lengths)
