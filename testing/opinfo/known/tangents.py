"""Forward-mode derivatives."""

from testing.opinfo.known import Difference

ENTRIES = [
    Difference("linalg.cholesky linalg.cholesky_ex linalg.eigh",
               "Of a tangent that is not Hermitian, the Hermitian part counts, as in the backward pass. PyTorch's "
               "result for one is no derivative.", parts="tangents"),
    Difference("triangular_solve", "A tangent has no effect outside the triangle that is read. PyTorch lets it have "
               "one.", parts="tangents"),
    Difference("cholesky_inverse", "The tangent is that of `inverse(L @ L.mH)`, which PyTorch's is not.",
               parts="tangents"),
    Difference("logcumsumexp", "PyTorch's tangent is off by up to 1e-6 in float64.", parts="tangents"),
    Difference("as_strided.partial_views", "A view that reaches beyond a dual tensor is refused.", parts="tangents"),
]
