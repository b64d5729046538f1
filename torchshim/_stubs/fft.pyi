# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

from torchshim._tensor.tensor import Tensor as Tensor
def fft(input: _Tensor, n: builtins.int | None = ..., dim: builtins.int = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The discrete Fourier transform along one dimension."""
def fft2(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The discrete Fourier transform along two dimensions."""
def fftfreq(n: builtins.int, d: builtins.float = ..., *, requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""The frequency of each result of `fft`, for n samples that are d apart."""
def fftn(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The discrete Fourier transform along some dimensions, by default all."""
def fftshift(input: _Tensor, dim: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Move the zero frequency to the middle of some dimensions, by default all."""
def hfft(input: _Tensor, n: builtins.int | None = ..., dim: builtins.int = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The real spectrum of a Hermitian signal, given by its first half, along one dimension."""
def hfft2(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The real spectrum of a Hermitian signal, given by its first half, along two dimensions."""
def hfftn(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The real spectrum of a Hermitian signal, given by its first half, along some dimensions, by default all."""
def ifft(input: _Tensor, n: builtins.int | None = ..., dim: builtins.int = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse discrete Fourier transform along one dimension."""
def ifft2(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse discrete Fourier transform along two dimensions."""
def ifftn(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse discrete Fourier transform along some dimensions, by default all."""
def ifftshift(input: _Tensor, dim: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Undo `fftshift`."""
def ihfft(input: _Tensor, n: builtins.int | None = ..., dim: builtins.int = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The first half of the Hermitian signal with this real spectrum along one dimension."""
def ihfft2(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The first half of the Hermitian signal with this real spectrum along two dimensions."""
def ihfftn(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The first half of the Hermitian signal with this real spectrum along some dimensions, by default all."""
def irfft(input: _Tensor, n: builtins.int | None = ..., dim: builtins.int = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The real signal with these non-negative frequencies along one dimension."""
def irfft2(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The real signal with these non-negative frequencies along two dimensions."""
def irfftn(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The real signal with these non-negative frequencies along some dimensions, by default all."""
def rfft(input: _Tensor, n: builtins.int | None = ..., dim: builtins.int = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The non-negative frequencies of a real signal along one dimension."""
def rfft2(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The non-negative frequencies of a real signal along two dimensions."""
def rfftfreq(n: builtins.int, d: builtins.float = ..., *, requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""The frequency of each result of `rfft`, for n samples that are d apart."""
def rfftn(input: _Tensor, s: Sequence[builtins.int] | None = ..., dim: Any = ..., norm: builtins.str | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The non-negative frequencies of a real signal along some dimensions, by default all."""
