# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

def airy_ai(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The Airy function Ai."""
def bessel_j0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The Bessel function J0 (first kind, order 0)."""
def bessel_j1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The Bessel function J1 (first kind, order 1)."""
def bessel_y0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The Bessel function Y0 (second kind, order 0)."""
def bessel_y1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The Bessel function Y1 (second kind, order 1)."""
def chebyshev_polynomial_t(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the first kind of degree `n`; zero for a negative degree."""
def chebyshev_polynomial_u(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the second kind of degree `n`; zero for a negative degree."""
def chebyshev_polynomial_v(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the third kind of degree `n`; zero for a negative degree."""
def chebyshev_polynomial_w(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the fourth kind of degree `n`; zero for a negative degree."""
def digamma(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The derivative of `lgamma`."""
def entr(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""-input * log(input): zero at zero, and minus infinity below."""
def erf(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The error function."""
def erfc(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""1 - erf(input), accurate for large inputs."""
def erfcx(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(input ** 2) * erfc(input), without overflow."""
def erfinv(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse of the error function."""
def exp2(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""2 ** input."""
def expit(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logistic function, 1 / (1 + exp(-input))."""
def expm1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(input) - 1, accurate near zero."""
def gammainc(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The regularized lower incomplete gamma function."""
def gammaincc(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The regularized upper incomplete gamma function."""
def gammaln(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log |gamma(input)|."""
def hermite_polynomial_h(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The physicist's Hermite polynomial of degree `n`; zero for a negative degree."""
def hermite_polynomial_he(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The probabilist's Hermite polynomial of degree `n`; zero for a negative degree."""
def i0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The modified Bessel function I0 (first kind, order 0)."""
def i0e(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(-|input|) * i0(input)."""
def i1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The modified Bessel function I1 (first kind, order 1)."""
def i1e(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(-|input|) * i1(input)."""
def laguerre_polynomial_l(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Laguerre polynomial of degree `n`; zero for a negative degree."""
def legendre_polynomial_p(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Legendre polynomial of degree `n`; zero for a negative degree."""
def log1p(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log(1 + input), accurate near zero."""
def log_ndtr(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logarithm of `ndtr`, accurate in both tails."""
def log_softmax(input: _Tensor, dim: builtins.int, dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The logarithm of `softmax`, without its underflow."""
def logit(input: _Tensor, eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse of `sigmoid`. With `eps` the input is first brought within [eps, 1 - eps]."""
def logsumexp(input: _Tensor, dim: Any, keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""log(sum(exp(input))) over some dimensions, without overflow."""
def modified_bessel_i0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""`i0`, without a gradient."""
def modified_bessel_i1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""`i1`, without a gradient."""
def modified_bessel_k0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The modified Bessel function K0 (second kind, order 0)."""
def modified_bessel_k1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The modified Bessel function K1 (second kind, order 1)."""
def multigammaln(input: _Tensor, p: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The logarithm of the multivariate gamma function of dimension `p`."""
def ndtr(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The standard normal distribution function."""
def ndtri(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse of `ndtr`."""
def polygamma(n: builtins.int, input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The n-th derivative of `digamma`."""
def psi(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The derivative of `lgamma`."""
def round(input: _Tensor, *, decimals: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""Round to a number of decimal places, and a tie to the even digit."""
def scaled_modified_bessel_k0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(input) * modified_bessel_k0(input)."""
def scaled_modified_bessel_k1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(input) * modified_bessel_k1(input)."""
def shifted_chebyshev_polynomial_t(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the first kind on [0, 1] of degree `n`; zero for a negative degree."""
def shifted_chebyshev_polynomial_u(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the second kind on [0, 1] of degree `n`; zero for a negative degree."""
def shifted_chebyshev_polynomial_v(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the third kind on [0, 1] of degree `n`; zero for a negative degree."""
def shifted_chebyshev_polynomial_w(input: Any, n: Any, *, out: Any = ...) -> _Tensor:
    r"""The Chebyshev polynomial of the fourth kind on [0, 1] of degree `n`; zero for a negative degree."""
def sinc(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""sin(pi * input) / (pi * input), and 1 at zero."""
def softmax(input: _Tensor, dim: builtins.int, dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""exp(input), scaled to sum to 1 along a dimension. The input is first converted to `dtype`, if given."""
def spherical_bessel_j0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""sin(input) / input: 1 at zero, and 0 at infinity."""
def xlog1py(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input * log(1 + other), and zero where `input` is."""
def xlogy(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input * log(other), and zero where `input` is."""
def zeta(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""Hurwitz's zeta function: the sum of (other + k) ** -input over k = 0, 1, ... Only `other` has a gradient."""
