"""Approximate decompositions of low rank, by random projection (Halko, Martinsson and Tropp, 2011)."""

from __future__ import annotations

from torchshim._ops.linalg.qr import linalg_qr
from torchshim._ops.linalg.singular_values import linalg_svd
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor


@public(TORCH)
def svd_lowrank(A: Tensor, q: int | None = 6, niter: int | None = 2,
                M: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V for about the q largest singular values of A - M. More iterations make them more exact."""
    matrix = A if M is None else A - M.expand_as(A)
    wide = matrix.shape[-2] < matrix.shape[-1]
    tall = matrix.mH if wide else matrix
    basis = linalg_qr(tall @ tall.new_empty(tall.shape[-1], 6 if q is None else q).normal_())[0]
    for _ in range(2 if niter is None else niter):
        basis = linalg_qr(tall @ linalg_qr(tall.mH @ basis)[0])[0]
    left, values, right = linalg_svd(basis.mH @ tall, False)
    return (right.mH, values, basis @ left) if wide else (basis @ left, values, right.mH)


@public(TORCH)
def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of V are the principal directions."""
    most = min(A.shape[-2:])
    if not 0 <= (q or 0) <= most or niter < 0:
        raise ValueError(f"pca_lowrank needs q from 0 to {most} and niter of at least 0, but got {q} and {niter}")
    return svd_lowrank(A, min(6, most) if q is None else q, niter, A.mean(-2, keepdim=True) if center else None)
