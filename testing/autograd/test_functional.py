"""`autograd.functional` and the gradient checks give PyTorch's answers."""

# pylint: disable=missing-function-docstring
import pytest

import torchshim
from testing.autograd.test_function import custom
from testing.oracle import agree, agree_with_gradients, fail_alike


def pair(x, y):
    return x.sin() * y.sum(), y ** 2


def scalar(x, y):
    return (x ** 3).sum() * y.exp().sum()


CALLS = {
    "vjp": lambda f, x, y, **options: f.vjp(pair, (x, y), (x.cos(), y * 2), **options),
    "jvp": lambda f, x, y, **options: f.jvp(pair, (x, y), (x.cos(), y * 2), **options),
    "vhp": lambda f, x, y, **options: f.vhp(scalar, (x, y), (x.cos(), y * 2), **options),
    "hvp": lambda f, x, y, **options: f.hvp(scalar, (x, y), (x.cos(), y * 2), **options),
    "jacobian": lambda f, x, y, **options: f.jacobian(pair, (x, y), **options),
    "hessian": lambda f, x, y, **options: f.hessian(scalar, (x, y), **options),
}


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    agree(lambda torch: CALLS[name](torch.autograd.functional, torch.randn(2, 2), torch.randn(3)))


@pytest.mark.parametrize("name", CALLS)
def test_results_can_be_differentiated(name):
    def function(torch, x, y):
        result = CALLS[name](torch.autograd.functional, x, y, create_graph=True)
        return result[0][0] if name in ("jacobian", "hessian") else result[1][0]

    agree_with_gradients(function, (2, 2), (3,))


def test_single_tensors_and_forward_strategy():
    def program(torch):
        functional, x, y = torch.autograd.functional, torch.randn(2, 2), torch.randn(3)
        return (functional.jacobian(torch.exp, x, strict=True), functional.vjp(torch.sum, x),
                functional.jacobian(pair, (x, y), vectorize=True, strategy="forward-mode"),
                functional.hessian(lambda x: x.sum(), y))

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda f, x: f.jacobian(pair, (x, x), strict=True), lambda f, x: f.hessian(lambda x: x * 2, x),
    lambda f, x: f.vjp(lambda x: x * 2, x), lambda f, x: f.jvp(lambda x: x * 2, x, x[:1]),
    lambda f, x: f.jacobian(lambda x: 1.0, x), lambda f, x: f.jacobian(lambda x: x, x, strategy="sideways")])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch.autograd.functional, torch.randn(3)))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradient_checks_tell_right_from_wrong(dtype):
    def program(torch):
        x, y = (torch.randn(2, dtype=getattr(torch, dtype), requires_grad=True) for _ in range(2))

        def square(backward):
            return custom(torch, lambda ctx, x: ctx.save_for_backward(x) or x * x,
                          lambda ctx, grad: backward(grad, ctx.saved_tensors[0].conj())).apply

        functions = [lambda x: pair(x, y), torch.abs, torch.detach, square(lambda grad, x: 2 * grad * x),
                     square(lambda grad, x: 3 * grad * x), square(lambda grad, x: 2 * grad * x.detach())]
        return ([torch.autograd.gradcheck(item, (x,), raise_exception=False) for item in functions],
                [torch.autograd.gradgradcheck(item, x, raise_exception=False)
                 for item in functions[:2] + functions[3:]])

    agree(program)


def test_gradient_check_raises():
    fail_alike(lambda torch: torch.autograd.gradcheck(
        lambda x: x * x.detach(), torch.ones(2).double().requires_grad_()), "Jacobian of output 0 by input 0")
    fail_alike(lambda torch: torch.autograd.gradcheck(torch.sin, torch.ones(2)))


@pytest.mark.parametrize("outputs", [3, 12, 40])
def test_gradcheck_is_not_misled_by_a_backward_pass_that_turns_hot(outputs):
    table = torchshim.randn(outputs, 9000, dtype=torchshim.float64)
    x = torchshim.randn(outputs, 1, dtype=torchshim.float64, requires_grad=True)
    assert torchshim.autograd.gradcheck(lambda x: (x * table).sin().exp().mean(1), x)
