"""A few eigenpairs of a large symmetric matrix, by locally optimal block conjugate gradients (Knyazev, 2001)."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

from torchshim._ops.no_gradient import without_derivative
from torchshim._ops.shapes.joining import cat
from torchshim._ops.sparse.entries import RULES
from torchshim._ops.sparse.tape import derived, kept
from torchshim._tensor import dtypes, layouts
from torchshim._tensor.publish import EXPORTS, LINALG, TORCH, public
from torchshim._tensor.tensor import Tensor, alias

_linalg = EXPORTS[LINALG]
_EPSILON = {dtypes.float32: 2.0 ** -23, dtypes.float64: 2.0 ** -52}
_OWN_BASIS = "The basis is made orthogonal by a QR decomposition, which has no such settings."


class _Problem(NamedTuple):
    """matrix @ x = value * metric @ x. None stands for the identity."""

    matrix: Tensor
    metric: Tensor | None
    preconditioner: Tensor | None


def _times(matrix: Tensor | None, block: Tensor) -> Tensor:
    return block if matrix is None else matrix @ block


def _member(batch: Tensor | None, index: tuple[int, ...]) -> Any:
    """One matrix of a batch, without history. A single matrix serves every index."""
    return None if batch is None else alias(batch)[index] if index and batch.ndim > 2 else alias(batch)


def _best_within(problem: _Problem, basis: Tensor, count: int, largest: bool) -> tuple[Tensor, Tensor]:
    """The extreme eigenvalues within the span of an orthonormal basis, and their vectors in that basis."""
    small = basis.mT @ (problem.matrix @ basis)
    if problem.metric is None:
        values, vectors = _linalg["eigh"](small)
    else:
        inverse = _linalg["inv"](_linalg["cholesky"](basis.mT @ (problem.metric @ basis)))
        values, vectors = _linalg["eigh"](inverse @ small @ inverse.mT)
        vectors = inverse.mT @ vectors
    return (values.flip(0)[:count], vectors.flip(1)[:, :count]) if largest else (values[:count], vectors[:, :count])


def _solved(problem: _Problem, block: Tensor, wanted: int, rounds: int, tolerance: float,
            largest: bool) -> tuple[Tensor, Tensor]:
    count, parts = block.shape[1], [block]
    gains = [_times(item, block).norm() / block.norm() for item in problem[:2]]
    for turn in itertools.count(1):
        basis = _linalg["qr"](cat(parts, 1))[0]
        values, weights = _best_within(problem, basis, count, largest)
        block = basis @ weights
        residuals = problem.matrix @ block - _times(problem.metric, block) * values
        allowed = tolerance * block.norm(dim=0) * (gains[0] + values.abs() * gains[1])
        if 0 <= rounds <= turn or not (residuals.norm(dim=0) > allowed)[:wanted].any():
            break
        parts = [block, _times(problem.preconditioner, residuals), *[basis[:, count:] @ weights[count:]] * (turn > 1)]
    return values[:wanted], block[:, :wanted]


def _with_gradients(matrix: Tensor, values: Tensor, vectors: Tensor, largest: bool) -> tuple[Tensor, Tensor]:
    """Put the eigenpairs of a dense matrix on the tape. The vectors' gradient takes the whole decomposition."""
    whole, found, count = kept(alias(matrix)), kept(vectors), values.shape[-1]

    def of_vectors(grad: Tensor) -> Tensor:
        spectrum, basis = (item.flip(-1) if largest else item for item in _linalg["eigh"](whole))
        gaps = spectrum[..., None, :count] - spectrum[..., None]
        gaps.diagonal(0, -2, -1).fill_(math.inf)
        half = basis @ (basis.mT @ grad / gaps) @ found.mT
        return (half + half.mT) / 2

    def once(rule: Any) -> Any:
        return lambda grad: without_derivative("the gradient of lobpcg", rule(alias(grad)), matrix, grad)

    return (derived(values, "Lobpcg", (matrix, once(lambda grad: found * grad[..., None, :] @ found.mT)), saves=True),
            derived(vectors, "Lobpcg", (matrix, once(of_vectors)), saves=True))


@public(TORCH, unsupported={"tracker": "The iteration has no object that a function could look into.",
                            **dict.fromkeys(("ortho_iparams", "ortho_fparams", "ortho_bparams"), _OWN_BASIS)},
        ignored={"method": "Both methods converge to the same eigenpairs, and the orthogonal one is used."},
        differences="The steps are not PyTorch's, so results agree within `tol`, and vectors up to their signs.")
def lobpcg(  # pylint: disable=too-many-arguments,too-many-positional-arguments,too-many-locals
        A: Tensor, k: int | None = None, B: Tensor | None = None, X: Tensor | None = None, n: int | None = None,
        iK: Tensor | None = None, niter: int | None = None, tol: float | None = None, largest: bool | None = None,
        method: str | None = None, tracker: None = None, ortho_iparams: Any = None, ortho_fparams: Any = None,
        ortho_bparams: Any = None) -> tuple[Tensor, Tensor]:
    """The k largest, or else smallest, eigenvalues of A x = value * B x and their vectors. A and B may be sparse.

    It iterates on the n columns of X, random by default, at most `niter` times; -1 sets no limit. iK preconditions.
    """
    del method, tracker, ortho_iparams, ortho_fparams, ortho_bparams
    k = (1 if X is None else X.shape[-1]) if k is None else k
    shape, largest = (A.shape[-1], (n or k) if X is None else X.shape[-1]), largest is None or largest
    if A.dtype not in _EPSILON or A.ndim < 2 or A.shape[-2] != shape[0] or not 0 < k <= shape[1] <= shape[0] / 3:
        raise ValueError(f"lobpcg takes square float32 or float64 matrices with at least 3 rows for each of the k or "
                         f"more columns that it iterates on, but got {A.dtype}{list(A.shape)}, k={k} and {shape[1]}")
    pairs = []
    for index in itertools.product(*map(range, A.shape[:-2])):
        *matrices, start = (_member(item, index) for item in (A, B, iK, X))
        if start is None:
            start = EXPORTS[TORCH]["randn"](shape, dtype=A.dtype, device=A.device)
        pairs.append(_solved(_Problem(*matrices), start, k, 1000 if niter is None else niter,
                             _EPSILON[A.dtype] ** 0.5 if tol is None else tol, largest))
    values, vectors = (cat(list(items)).reshape(*A.shape[:-2], *items[0].shape).clone() for items in zip(*pairs))
    if B is None and A.layout is layouts.strided:
        return _with_gradients(A, values, vectors, largest)
    reason = "lobpcg with B or with a sparse matrix"
    return without_derivative(reason, values, A, B), without_derivative(reason, vectors, A, B)


RULES["lobpcg"] = None
