"""The iterative eigensolver."""

import pytest

import torchshim
from testing.oracle import agree, fail_alike

CLOSE = (1e-5, 1e-6)


def definite(torch, *shape):
    factor = torch.randn(*shape, shape[-1], dtype=torch.float64)
    return factor @ factor.mT / shape[-1] + torch.eye(shape[-1])


@pytest.mark.parametrize("largest", [True, False])
def test_eigenpairs_of_a_batch_and_their_gradients(largest):
    def program(torch):
        matrices, weights = definite(torch, 2, 9).requires_grad_(), torch.randn(2, 9, 2)
        values, vectors = torch.lobpcg(matrices, 2, largest=largest, tol=1e-11)
        (values.square().sum() + (vectors.square() * weights).sum()).backward()
        return values, vectors.abs(), matrices.grad

    agree(program, CLOSE)


def test_a_sparse_generalised_problem_with_a_start_and_a_preconditioner():
    def program(torch):
        matrix, metric = definite(torch, 30), definite(torch, 30)
        values, vectors = torch.lobpcg(matrix.to_sparse(), 2, metric.to_sparse(), torch.randn(30, 3).double(),
                                       iK=matrix.inverse(), largest=False, tol=1e-10)
        return values, vectors.abs()

    agree(program, CLOSE)


def test_single_precision_with_the_defaults():
    agree(lambda torch: torch.lobpcg(definite(torch, 40).float())[0], (1e-3, 0))


def test_a_small_matrix_is_refused():
    fail_alike(lambda torch: torch.lobpcg(definite(torch, 5), 2))


def test_a_gradient_that_is_not_derived_raises():
    values, _ = torchshim.lobpcg(definite(torchshim, 6).requires_grad_(), B=definite(torchshim, 6))
    with pytest.raises(NotImplementedError, match="lobpcg"):
        values.sum().backward()
