# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

from torchshim._ops.linalg.matrices import LinAlgError as LinAlgError
def cholesky(input: _Tensor, *, upper: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""The lower triangular L with L @ L.mH equal to a Hermitian positive-definite matrix, or with `upper` L.mH."""
def cholesky_ex(input: _Tensor, *, upper: builtins.bool = ..., check_errors: builtins.bool = ..., out: Any = ...) -> Any:
    r"""As `cholesky`, with the order of the first leading minor that is not positive (or 0) in place of an error."""
def cond(input: _Tensor, p: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The condition number of each matrix in a norm of `matrix_norm`, by default the 2-norm."""
def cross(input: _Tensor, other: _Tensor, *, dim: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""The cross products of the 3-vectors along a dimension."""
def det(A: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The determinant of each matrix."""
def diagonal(A: _Tensor, *, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""A view of the diagonal of each matrix."""
def eig(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The complex eigenvalues of each matrix, and its eigenvectors as columns of length 1."""
def eigh(input: _Tensor, UPLO: builtins.str = ..., *, out: Any = ...) -> Any:
    r"""The eigenvalues of each Hermitian matrix in rising order, and its eigenvectors as columns."""
def eigvals(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The complex eigenvalues of each matrix."""
def eigvalsh(input: _Tensor, UPLO: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""The eigenvalues of each Hermitian matrix in rising order."""
def householder_product(input: _Tensor, tau: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The leading columns of the product of the reflectors that `geqrf` gives."""
def inv(A: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse of each matrix."""
def inv_ex(A: _Tensor, *, check_errors: builtins.bool = ..., out: Any = ...) -> Any:
    r"""As `inv`, with the place of the first zero pivot (or 0) in place of an error."""
def ldl_factor(input: _Tensor, *, hermitian: builtins.bool = ..., out: Any = ...) -> Any:
    r"""L and the block diagonal D of each symmetric or Hermitian matrix, as LAPACK packs them. It has no gradient."""
def ldl_factor_ex(input: _Tensor, *, hermitian: builtins.bool = ..., check_errors: builtins.bool = ..., out: Any = ...) -> Any:
    r"""As `ldl_factor`, with the place of the first zero pivot (or 0) in place of an error."""
def ldl_solve(LD: _Tensor, pivots: _Tensor, B: _Tensor, *, hermitian: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""Solve A @ X = B from `ldl_factor(A)`. It has no gradient."""
def lstsq(input: _Tensor, b: _Tensor, rcond: builtins.float | None = ..., *, driver: builtins.str | None = ..., out: Any = ...) -> Any:
    r"""The X of least norm among those that minimise the norm of input @ X - b."""
def lu(A: _Tensor, *, pivot: builtins.bool = ..., out: Any = ...) -> Any:
    r"""A permutation P, a unit lower triangle L and an upper triangle U with P @ L @ U = A."""
def lu_factor(A: _Tensor, *, pivot: builtins.bool = ..., out: Any = ...) -> Any:
    r"""L and U packed in one matrix, and the row, counted from 1, that each row was swapped with."""
def lu_factor_ex(A: _Tensor, *, pivot: builtins.bool = ..., check_errors: builtins.bool = ..., out: Any = ...) -> Any:
    r"""As `lu_factor`, with the place of the first zero pivot (or 0) in place of an error."""
def lu_solve(LU: _Tensor, pivots: _Tensor, B: _Tensor, *, left: builtins.bool = ..., adjoint: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""Solve A @ X = B, or X @ A = B, from `lu_factor(A)`. With `adjoint`, A.mH takes the place of A."""
def matmul(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The matrix product. A vector counts as a row on the left and a column on the right; batches broadcast."""
def matrix_exp(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The exponential of each square matrix."""
def matrix_norm(input: _Tensor, ord: Any = ..., dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The norm of each matrix: 'fro', 'nuc', or the largest (smallest, if negative) column sum (1), singular value (2) or row sum (inf)."""
def matrix_power(input: _Tensor, n: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The product of n copies of each matrix, or of its inverse if n is negative."""
def matrix_rank(input: _Tensor, tol: Any = ..., hermitian: builtins.bool = ..., *, atol: Any = ..., rtol: Any = ..., out: Any = ...) -> _Tensor:
    r"""The number of singular values above max(atol, rtol * the largest)."""
def multi_dot(tensors: Sequence[_Tensor], *, out: Any = ...) -> _Tensor:
    r"""The product of several matrices, in the cheapest order. The first and the last may be vectors."""
def norm(input: _Tensor, ord: Any = ..., dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""A vector norm over one dimension or a matrix norm over two. With no `ord`, the 2-norm of all their elements."""
def pinv(input: _Tensor, rcond: Any = ..., hermitian: builtins.bool = ..., *, atol: Any = ..., rtol: Any = ..., out: Any = ...) -> _Tensor:
    r"""The Moore-Penrose inverse. Singular values up to max(atol, rtol * the largest) count as zero."""
def qr(A: _Tensor, mode: builtins.str = ..., *, out: Any = ...) -> Any:
    r"""Orthonormal columns Q and an upper triangle R with Q @ R = A. Q is square if 'complete', and empty if 'r'."""
def slogdet(A: _Tensor, *, out: Any = ...) -> Any:
    r"""The sign of each determinant, and the logarithm of its absolute value."""
def solve(A: _Tensor, B: _Tensor, *, left: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""The X with A @ X = B, or with X @ A = B. B may also be one vector, or one for each matrix."""
def solve_ex(A: _Tensor, B: _Tensor, *, left: builtins.bool = ..., check_errors: builtins.bool = ..., out: Any = ...) -> Any:
    r"""As `solve`, with the place of the first zero pivot (or 0) in place of an error."""
def solve_triangular(input: _Tensor, B: _Tensor, *, upper: builtins.bool, left: builtins.bool = ..., unitriangular: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""As `solve`, reading one triangle of `input`. With `unitriangular` its diagonal counts as ones."""
def svd(A: _Tensor, full_matrices: builtins.bool = ..., *, driver: builtins.str | None = ..., out: Any = ...) -> Any:
    r"""U, S and Vh with U @ diag(S) @ Vh = A. With `full_matrices`, U and Vh are completed to squares."""
def svdvals(A: _Tensor, *, driver: builtins.str | None = ..., out: Any = ...) -> _Tensor:
    r"""The singular values of each matrix, largest first."""
def tensorinv(input: _Tensor, ind: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse for `tensordot` over `ind` dimensions."""
def tensorsolve(input: _Tensor, other: _Tensor, dims: Sequence[builtins.int] | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The X with tensordot(input, X, X.ndim) = other, after the `dims` of `input` are moved to its end."""
def vander(x: _Tensor, *, N: builtins.int | None = ..., out: Any = ...) -> _Tensor:
    r"""The powers 0 to N - 1 of each element, along a new last dimension. N defaults to the length of the last."""
def vecdot(x: _Tensor, y: _Tensor, *, dim: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""`vdot` along one dimension of two tensors that broadcast."""
def vector_norm(x: _Tensor, ord: Any = ..., dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""sum(abs(x) ** ord) ** (1 / ord) over some dimensions, or over all. Order 0 counts the non-zero elements."""
