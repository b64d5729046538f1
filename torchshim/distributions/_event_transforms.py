"""Transforms of whole vectors and matrices."""

from __future__ import annotations

import math

import torchshim as torch
from torchshim._tensor.layouts import Size
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._scalar_transforms import TanhTransform, below_one
from torchshim.distributions._transform import Transform, needing
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.utils import _diagonal, tril_matrix_to_vec, vec_to_tril_matrix
from torchshim.nn import functional as F

_MATRICES = constraints.independent(constraints.real, 2)


class ReshapeTransform(Transform):
    """Gives the trailing dimensions `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: _Shape, out_shape: _Shape, cache_size: int = 0) -> None:
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"in_shape {list(in_shape)} and out_shape {list(out_shape)} have different numbers of "
                             "elements")
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        self.domain, self.codomain = (constraints.independent(constraints.real, len(shape))
                                      for shape in (in_shape, out_shape))

    @staticmethod
    def _replaced(shape: _Shape, old: _Shape, new: _Shape) -> _Shape:
        cut = len(needing(len(old), shape)) - len(old)
        if tuple(shape[cut:]) != tuple(old):
            raise ValueError(f"Shape mismatch: expected {list(shape)} to end in {list(old)}")
        return Size((*shape[:cut], *new))

    def forward_shape(self, shape: _Shape) -> _Shape:
        return self._replaced(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return self._replaced(shape, self.out_shape, self.in_shape)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[:x.ndim - len(self.in_shape)])


class SoftmaxTransform(Transform):
    """y = softmax(x). It is not a bijection."""

    domain, codomain, _settings = constraints.real_vector, constraints.simplex, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: _Shape) -> _Shape:
        return Size(needing(1, shape))

    inverse_shape = forward_shape


def _pieces_left(x: Tensor) -> Tensor:
    """The offsets with which zeros break a stick into equal pieces."""
    return torch.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class StickBreakingTransform(Transform):
    """A bijection onto the simplex of one more element: each number says what share of the rest to break off."""

    bijective, domain, codomain, _settings = True, constraints.real_vector, constraints.simplex, ()

    def _call(self, x: Tensor) -> Tensor:
        shares = below_one((x - _pieces_left(x)).sigmoid())
        return F.pad(shares, (0, 1), value=1) * F.pad((1 - shares).cumprod(-1), (1, 0), value=1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        rest = (1 - pieces.cumsum(-1)).clamp(min=torch.finfo(y.dtype).tiny)
        return (pieces / rest).log() + _pieces_left(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (F.logsigmoid(_pieces_left(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return Size((*shape[:-1], needing(1, shape)[-1] + 1))

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return Size((*shape[:-1], needing(1, shape)[-1] - 1))


class LowerCholeskyTransform(Transform):
    """Keeps what is below the diagonal, and takes the exponential of the diagonal."""

    domain, codomain, _settings = _MATRICES, constraints.lower_cholesky, ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + _diagonal(x).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + _diagonal(y).log().diag_embed()


class PositiveDefiniteTransform(Transform):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain, codomain, _settings = _MATRICES, constraints.positive_definite, ()

    def _call(self, x: Tensor) -> Tensor:
        lower = LowerCholeskyTransform()(x)
        return lower @ lower.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(torch.linalg.cholesky(y))


def correlation_factor(partial: Tensor) -> Tensor:
    """The Cholesky factor of the correlation matrix that has the partial correlations below the diagonal."""
    eps = torch.finfo(partial.dtype).eps
    partial = partial.clamp(eps - 1, 1 - eps).tril(-1)
    room = F.pad((1 - partial[..., :-1].square()).sqrt().cumprod(-1), (1, 0), value=1)
    return room * (partial + torch.eye(partial.shape[-1], dtype=partial.dtype, device=partial.device))


def _squared_room(factor: Tensor) -> Tensor:
    """For each element below the diagonal, what those to its left leave of the row's unit squared length."""
    return tril_matrix_to_vec(1 - F.pad(factor[..., :-1].square().cumsum(-1), (1, 0)), -1)


class CorrCholeskyTransform(Transform):
    """A bijection from D (D - 1) / 2 numbers onto the Cholesky factors of D by D correlation matrices."""

    bijective, domain, codomain = True, constraints.real_vector, constraints.corr_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return correlation_factor(vec_to_tril_matrix(x.tanh(), -1))

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) * _squared_room(y).rsqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (_squared_room(y).log() / 2 + TanhTransform().log_abs_det_jacobian(x, y)).sum(-1)

    def forward_shape(self, shape: _Shape) -> _Shape:
        size = math.isqrt(2 * needing(1, shape)[-1]) + 1
        if size * (size - 1) // 2 != shape[-1]:
            raise ValueError(f"{shape[-1]} numbers do not fill the part of a square matrix below its diagonal")
        return Size((*shape[:-1], size, size))

    def inverse_shape(self, shape: _Shape) -> _Shape:
        if needing(2, shape)[-1] != shape[-2]:
            raise ValueError(f"Input is not square: its shape is {list(shape)}")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))
