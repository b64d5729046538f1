"""Products, norms, factorisations and Fourier transforms."""

import functools
import math

import numpy as np
import torch as pytorch

from testing.opinfo.known import HALVES, Compare, Difference, Tolerance, Widened


def projectors(left, right):
    """The outer product of each column of one matrix with that of another. A shared sign or phase cancels in it."""
    return left.unsqueeze(-2) * right.conj().unsqueeze(-3)


def singular_triples(_, result, *__, transposed=True, **___):
    """The singular values, the rank-one matrix of each, and the Gram matrices of both whole bases."""
    left, values, right = result
    right, rank = right.mH if transposed else right, values.shape[-1]
    return (values, projectors(left[..., :rank], right[..., :rank]),
            (left.mH @ left).detach(), (right.mH @ right).detach())


def from_float64(function, canonical, torch, result, matrix, **options):
    """The canonical form of torchshim's result as it is; for PyTorch, of its float64 result rounded once."""
    if torch is pytorch:
        result = [item.float() for item in function(matrix.double(), **options)]
    return canonical(torch, result, matrix, **options)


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


def by_largest(_, result, *__, **___):
    """The size of each matrix's largest element, and the matrix divided by it."""
    largest = result.detach().abs().amax((-2, -1), keepdim=True)
    return largest, result / largest


ENTRIES = [
    Compare("matrix_exp", "On both sides rounding errors are about 1e-6 of a matrix's largest element, which can be "
            "100,000 times its smallest.", "float32 complex64", canonical=by_largest),
    Widened("matrix_exp", "PyTorch gives NaN in 16 bits.", HALVES),
    Difference("renorm", "PyTorch's gradient is NaN for complex numbers and p=inf; torchshim's is finite.", "complex64",
               lambda sample: sample.args[0] == math.inf, "gradients"),
    Tolerance("linalg.lstsq linalg.lstsq.grad_oriented", "On both sides rounding errors are about 1e-6 of the largest "
              "element of a gradient, which can be in the hundreds.", "float32 complex64", limits=(1e-4, 3e-4)),
    Tolerance("linalg.householder_product", "PyTorch's gradient is up to 5e-5 of its largest element away from the "
              "complex128 one, and torchshim's 5e-7.", "complex64", limits=(1e-3, 1e-5)),
    Tolerance("cdist", "PyTorch's matrix-product formula cancels for close points, and its gradient divides by the "
              "result.", "float32", lambda sample: "use_mm_for_euclid_dist" in sample.args, limits=(1e-4, 1e-4)),
    Widened("addbmm", "PyTorch rounds the running sum to 16 bits after each matrix.", HALVES),
    Widened("addr", "PyTorch rounds the factors and both terms to 16 bits before they cancel.", HALVES),
    *(Compare(name, "On some processors PyTorch's float32 gradient misses the exact one by more than the tolerance, so "
              "the reference is its float64 result.", dtypes="float32", canonical=functools.partial(from_float64, *how))
      for name, *how in (("linalg.svd", pytorch.linalg.svd, singular_triples),
                         ("svd", pytorch.svd, older_singular_triples))),
    Compare("linalg.svd", "Singular vectors are unique only up to a phase.", canonical=singular_triples),
    Compare("svd", "Singular vectors are unique only up to a phase.", canonical=older_singular_triples),
    Compare("linalg.eig linalg.eigh linalg.eigvals", "Eigenvectors are unique only up to a phase, and complex "
            "eigenvalues have no order.", canonical=eigenpairs),
]
