"""Ops without a derivative say so in the backward pass, and do not pass for constants."""

import pytest

import torchshim
from testing.oracle import agree

CALLS = {
    "bincount": lambda torch, x: torch.tensor([0, 2]).bincount(x[0]), "geqrf": lambda torch, x: x.geqrf()[1],
    "histogram": lambda torch, x: x.detach().histogram(3, weight=x).hist,
    "histogramdd": lambda torch, x: torch.histogramdd(x, [2, 2]).hist,
    "zeta": lambda torch, x: torch.special.zeta(x, 2), "ldl_factor": lambda torch, x: torch.linalg.ldl_factor(x)[0],
    "ldl_solve": lambda torch, x: torch.linalg.ldl_solve(*torch.linalg.ldl_factor(x.detach()), x),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_backward_pass_raises(name):
    def program(torch):
        x = (torch.rand(2, 2) + 2 + torch.eye(2)).requires_grad_()
        result = CALLS[name](torch, x)
        with pytest.raises(RuntimeError):
            (result.sum() + x.sum()).backward()
        with torch.no_grad():
            return result, CALLS[name](torch, x)

    agree(program)


def test_zeta_keeps_the_gradient_of_its_second_argument():
    def program(torch):
        x, q = (torch.rand(3).add(2).requires_grad_() for _ in range(2))
        return torch.autograd.grad(torch.special.zeta(x, q).sum(), q)

    agree(program)


def test_heaviside_passes_the_gradient_to_the_values_that_it_takes():
    values = torchshim.ones(3, requires_grad=True)
    torchshim.tensor([-1.0, 0.0, 1.0]).heaviside(values).sum().backward()
    assert values.grad.tolist() == [0, 1, 0]
