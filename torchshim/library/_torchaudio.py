"""The operators of torchaudio's native library that its filters call, on SciPy.

Forced alignment and the transducer loss are absent, and torchaudio is told so where it asks.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np
import scipy

import torchshim as torch
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim.autograd import Function
from torchshim.library._registration import Library

_OVERDRIVE_FEEDBACK = 0.995


def _recursive_filter(waves: Tensor, denominators: np.ndarray) -> Tensor:
    """Each channel of (batch, channel, time) through 1 / A(z), from rest. A row holds one channel's coefficients."""
    given = host_array(waves.double())
    result = np.empty(given.shape)
    for channel, denominator in enumerate(denominators):
        result[:, channel] = scipy.signal.lfilter([1.0], denominator, given[:, channel])
    return wrap_host(result).to(waves.device, waves.dtype)


def _lfilter_core_loop(waves: Tensor, reversed_denominators: Tensor, padded_output: Tensor) -> None:
    """torchaudio calls it without gradients, and differentiates the filter itself."""
    denominators = host_array(reversed_denominators.double())[:, ::-1]
    padded_output[:, :, denominators.shape[1] - 1:] = _recursive_filter(waves, denominators)


class _Leaky(Function):  # pylint: disable=abstract-method
    """y[t] = x[t] + feedback * y[t - 1] along each row. Its adjoint is the same, backwards in time."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> Tensor:  # pylint: disable=arguments-differ
        del ctx
        return _recursive_filter(rows[:, None], np.array([[1, -_OVERDRIVE_FEEDBACK]]))[:, 0].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:  # pylint: disable=arguments-differ
        del ctx
        return _Leaky.apply(grad.flip(-1)).flip(-1)


def _overdrive_core_loop(waves: Tensor, clipped: Tensor, last_in: Tensor, last_out: Tensor, output: Tensor) -> None:
    """Mix the waves with their clipped form, from which a high-pass filter has taken the constant part."""
    before = last_in - _OVERDRIVE_FEEDBACK * last_out
    output.copy_(0.5 * waves + 0.75 * _Leaky.apply(torch.diff(clipped, prepend=before[:, None])))


def load(path: Path) -> bool:
    """If this is one of torchaudio's libraries, put the operators in `torch.ops`."""
    ours = path.name.partition(".")[0] in ("_torchaudio", "libtorchaudio")
    if ours:
        _define()
    return ours


@functools.cache
def _define() -> None:
    for namespace, schema, kernel in (
            ("_torchaudio", "cuda_version() -> int?", lambda: None),
            ("_torchaudio", "is_align_available() -> bool", lambda: False),
            ("torchaudio", "_lfilter_core_loop(Tensor waves, Tensor denominators, Tensor(a!) output) -> ()",
             _lfilter_core_loop),
            ("torchaudio", "_overdrive_core_loop(Tensor waves, Tensor clipped, Tensor last_in, Tensor last_out, "
             "Tensor(a!) output) -> ()", _overdrive_core_loop)):
        library = Library(namespace, "FRAGMENT")
        library.impl(library.define(schema), kernel, "CompositeImplicitAutograd")
