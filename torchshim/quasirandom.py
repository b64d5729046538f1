"""Sobol's sequence, whose points cover the unit cube more evenly than random ones."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.stats import qmc

import torchshim as torch
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

__all__ = ["SobolEngine"]

_BITS = 30


def _random_bits(shape: tuple[int, ...], generator: Any) -> np.ndarray:
    return host_array(torch.randint(2, shape, device="cpu", generator=generator)).copy()


class SobolEngine:
    """Points in [0, 1) ** dimension. With `scramble`, a random linear map of their digits and a random shift.

    `seed` fixes that choice; without it, it comes from the default generator.
    """

    MAXBIT, MAXDIM = _BITS, qmc.Sobol.MAXDIM

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"a SobolEngine has from 1 to {self.MAXDIM} dimensions, not {dimension}")
        self.dimension, self.scramble, self.seed, self.num_generated = dimension, scramble, seed, 0
        # Joe and Kuo's direction numbers: a column for each bit of a point's index.
        self._directions = qmc.Sobol(dimension, scramble=False, bits=_BITS)._sv.astype(np.int64)
        self._shift = np.zeros(dimension, np.int64)
        if scramble:
            self._scramble(None if seed is None else torch.Generator().manual_seed(seed))

    def _scramble(self, generator: Any) -> None:
        self._shift = _random_bits((self.dimension, _BITS), generator) @ (1 << np.arange(_BITS))
        mixing = np.tril(_random_bits((self.dimension, _BITS, _BITS), generator), -1) + np.eye(_BITS, dtype=np.int64)
        places = np.arange(_BITS)[::-1]  # the first digit is the most significant
        digits = self._directions[:, :, None] >> places & 1
        self._directions = (digits @ mixing.mT & 1) @ (1 << places)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: Any = None) -> Tensor:
        """The next `n` points, as rows."""
        if not 0 <= n <= (1 << _BITS) - self.num_generated:
            raise RuntimeError(f"the sequence has {1 << _BITS} points, so {n} more cannot follow {self.num_generated}")
        indices = np.arange(self.num_generated, self.num_generated + n)
        codes, points = indices ^ indices >> 1, np.tile(self._shift, (n, 1))
        for bit in range((self.num_generated + n).bit_length()):
            points[codes >> bit & 1 == 1] ^= self._directions[:, min(bit, _BITS - 1)]
        self.num_generated += n
        result = wrap_host(points / (1 << _BITS)).to(dtype or torch.get_default_dtype())
        return result if out is None else out.resize_as_(result).copy_(result)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: Any = None) -> Tensor:
        """The next 2 ** m points. The total must then be a power of two, at which the points are balanced."""
        total = self.num_generated + 2 ** m
        if total & (total - 1):
            raise ValueError(f"{self.num_generated} points and 2 ** {m} more make {total}, which is no power of two. "
                             "Use draw() for any number of points.")
        return self.draw(2 ** m, out, dtype)

    def reset(self) -> SobolEngine:
        """Go back to the first point."""
        self.num_generated = 0
        return self

    def fast_forward(self, n: int) -> SobolEngine:
        """Skip `n` points."""
        self.num_generated += n
        return self

    def __repr__(self) -> str:
        options = ", scramble=True" * bool(self.scramble) + f", seed={self.seed}" * (self.seed is not None)
        return f"{type(self).__name__}(dimension={self.dimension}{options})"
