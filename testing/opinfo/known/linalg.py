"""Products, norms, factorisations and Fourier transforms."""

import numpy as np

from testing.opinfo.known import Compare


def projectors(left, right):
    """The outer product of each column of one matrix with that of another. A shared sign or phase cancels in it."""
    return left.unsqueeze(-2) * right.conj().unsqueeze(-3)


def singular_triples(_, result, *__, transposed=True, **___):
    """The singular values, the rank-one matrix of each, and the Gram matrices of both whole bases."""
    left, values, right = result
    right, rank = right.mH if transposed else right, values.shape[-1]
    return (values, projectors(left[..., :rank], right[..., :rank]),
            (left.mH @ left).detach(), (right.mH @ right).detach())


def older_singular_triples(torch, result, _, some=True, compute_uv=True):  # pylint: disable=unused-argument
    """As `singular_triples`, for `torch.svd`."""
    return singular_triples(torch, result, transposed=False) if compute_uv else (result[1], *(
        item.detach() for item in result))


def eigenpairs(torch, result, *_, **__):
    """The eigenvalues in a fixed order, and with them the projector on each eigenvector."""
    values, *vectors = result if isinstance(result, tuple) else (result,)
    if values.is_complex() and values.numel():
        plain = np.array(values.tolist())
        order = torch.tensor(np.argsort(plain.real + 0.37 * plain.imag))
        values = values.gather(-1, order)
        vectors = [item.gather(-1, order.unsqueeze(-2).expand_as(item)) for item in vectors]
    return values, [projectors(item, item) for item in vectors]


def real_diagonal(_, result, *__, **___):
    """A Cholesky factor, with its diagonal taken as real, as it is."""
    factor, *rest = result if isinstance(result, tuple) else (result,)
    return factor.tril(-1) + factor.triu(1) + factor.diagonal(0, -2, -1).real.diag_embed(), rest


ENTRIES = [
    Compare("cholesky linalg.cholesky linalg.cholesky_ex", "The diagonal is real, so a gradient for its imaginary part "
            "has no meaning. PyTorch passes one on, and torchshim drops it.", "complex64", canonical=real_diagonal),
    Compare("linalg.svd", "Singular vectors are unique only up to a phase.", canonical=singular_triples),
    Compare("svd", "Singular vectors are unique only up to a phase.", canonical=older_singular_triples),
    Compare("linalg.eig linalg.eigh linalg.eigvals", "Eigenvectors are unique only up to a phase, and complex "
            "eigenvalues have no order.", canonical=eigenpairs),
]
