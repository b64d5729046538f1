"""The short-time Fourier transform and its inverse."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from torchshim._engine.ir.casts import is_inexact
from torchshim._engine.ir.kernels import require
from torchshim._ops.signal.fourier import resized, transform
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import TENSOR, TORCH, op

_PAD_MODES = {"reflect": "reflect", "constant": "constant", "replicate": "edge", "circular": "wrap"}


def _framing(name: str, n_fft: int, hop_length: int | None, win_length: int | None,
             window: Array | None) -> tuple[int, int, Array]:
    """The hop, the length of the window, and the window centred in a frame."""
    hop, width = n_fft // 4 if hop_length is None else hop_length, n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < width <= n_fft:
        raise RuntimeError(f"{name}: expected hop_length > 0 and 0 < win_length <= n_fft, but got hop_length={hop}, "
                           f"win_length={width} and n_fft={n_fft}")
    if window is not None and window.shape != (width,):
        raise RuntimeError(f"{name}: the window is a vector of win_length={width} elements, "
                           f"but got the shape {list(window.shape)}")
    before = (n_fft - width) // 2
    return hop, width, jnp.pad(jnp.ones(width, np.float32) if window is None else window,
                               (before, n_fft - width - before))


def _positions(frames: int, hop: int, n_fft: int) -> Array:
    return jnp.arange(frames)[:, None] * hop + jnp.arange(n_fft)


def _padded(signal: Array, amount: int, mode: str) -> Array:
    if mode not in _PAD_MODES:
        raise NotImplementedError(f"stft: unrecognised padding mode {mode!r}; choose from {list(_PAD_MODES)}")
    if amount > {"reflect": signal.shape[-1] - 1, "circular": signal.shape[-1]}.get(mode, amount):
        raise RuntimeError(f"stft: a signal of length {signal.shape[-1]} is too short for {amount} samples of {mode} "
                           "padding")
    return jnp.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(amount, amount)], _PAD_MODES[mode])


@op(TORCH, TENSOR, promote=None, autocast="float32")
def stft(input: Array, n_fft: int, hop_length: int | None = None, win_length: int | None = None,
         window: Array | None = None, center: bool = True, pad_mode: str = "reflect", normalized: bool = False,
         onesided: bool | None = None, return_complex: bool | None = None,
         align_to_window: bool | None = None) -> Array:
    """The Fourier transforms of overlapping, windowed frames of a signal (*, T), as (*, frequencies, frames)."""
    if input.ndim not in (1, 2) or not is_inexact(input.dtype):
        raise RuntimeError("stft takes one signal or a batch of them, floating point or complex, "
                           f"but got {input.dtype} of shape {list(input.shape)}")
    hop, width, window = _framing("stft", n_fft, hop_length, win_length, window)
    real = "c" not in (input.dtype.kind, window.dtype.kind)
    if real and return_complex is None:
        raise RuntimeError("stft of a real signal has no default for return_complex. Pass return_complex=True.")
    if onesided and not real:
        raise RuntimeError("stft: a complex signal or window has no symmetric spectrum to halve. Pass onesided=False.")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window does not apply to centred frames. "
                           "Leave it out, or pass center=False.")
    signal = _padded(input, n_fft // 2, pad_mode) if center else input
    if n_fft > signal.shape[-1]:
        raise RuntimeError(f"stft: a frame of n_fft={n_fft} does not fit in a signal of {signal.shape[-1]} samples")
    if align_to_window:
        signal = _padded(signal, (n_fft - width) // 2, "constant")
    frames = signal[..., _positions(1 + (signal.shape[-1] - n_fft) // hop, hop, n_fft)] * window
    spectrum = transform("rfft" if real and onesided is not False else "fft", frames, (input.ndim,), (n_fft,),
                         "ortho" if normalized else None).mT
    return jnp.stack([spectrum.real, spectrum.imag], -1) if return_complex is False else spectrum


def _overlap_add(frames: Array, hop: int) -> Array:
    count, n_fft = frames.shape[-2:]
    total = jnp.zeros((*frames.shape[:-2], n_fft + hop * (count - 1)), frames.dtype)
    return total.at[..., _positions(count, hop, n_fft)].add(frames)


@op(TORCH, TENSOR, promote=None)
def istft(input: Array, n_fft: int, hop_length: int | None = None, win_length: int | None = None,
          window: Array | None = None, center: bool = True, normalized: bool = False, onesided: bool | None = None,
          length: int | None = None, return_complex: bool = False) -> Array:
    """The signal whose `stft` is nearest to the input (*, frequencies, frames), cut or padded to `length`."""
    if input.ndim not in (2, 3) or input.dtype.kind != "c" or not input.size:
        raise RuntimeError("istft: expected a complex 2D or 3D tensor that is not empty, as stft gives with "
                           f"return_complex=True, but got {input.dtype} of shape {list(input.shape)}")
    hop, width, window = _framing("istft", n_fft, hop_length, win_length, window)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    if input.shape[-2] != (n_fft // 2 + 1 if onesided else n_fft) or hop > width:
        raise RuntimeError(f"istft: expected n_fft frequencies, or n_fft // 2 + 1 if onesided, and hop_length <= "
                           f"win_length, but got {input.shape[-2]} for n_fft={n_fft}, and {hop} and {width}")
    if onesided if return_complex else window.dtype.kind == "c":
        raise RuntimeError("istft: a complex signal needs onesided=False, and a complex window return_complex=True")
    frames = transform("ifft" if return_complex else "irfft", input.mT, (input.ndim - 1,), (n_fft,),
                       "ortho" if normalized else None)
    start = n_fft // 2 if center else 0
    kept = slice(start, -start or None if length is None else start + length)
    envelope = _overlap_add(jnp.broadcast_to(window * window, frames.shape[-2:]), hop)[kept]
    require(jnp.abs(envelope) >= 1e-11, RuntimeError, "istft: window overlap add min is zero: the windows leave a "
            "sample uncovered. Use center=True, a shorter hop or a window without zeros.")
    signal = _overlap_add(frames * window, hop)[..., kept] / envelope
    return signal if length is None else resized(signal, -1, length)
