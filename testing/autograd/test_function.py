"""Custom Functions behave as PyTorch's."""

# pylint: disable=missing-function-docstring,missing-class-docstring,too-few-public-methods
import gc
import weakref

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike, submodule


def custom(torch, forward, backward, **more):
    members = {"forward": forward, "backward": backward, **more}
    base = torch.autograd.Function
    return type(base)("Custom", (base,), {name: staticmethod(item) for name, item in members.items()})


def exponential(torch):
    def forward(ctx, x):
        result = x.exp()
        ctx.save_for_backward(result)
        return result

    return custom(torch, forward, lambda ctx, grad: grad * ctx.saved_tensors[0])


def test_inputs_outputs_and_context(executor):  # pylint: disable=unused-argument
    def program(torch):
        seen = []

        def forward(ctx, x, factor, y):
            ctx.save_for_backward(x, None, y)
            ctx.rank = factor
            order, flat = (x > 0).long(), x * 0
            ctx.mark_non_differentiable(flat)
            seen.append((ctx.needs_input_grad, torch.is_grad_enabled()))
            return x * y * factor, order, "text", flat, x + 1

        def backward(ctx, *grads):
            x, nothing, y = ctx.saved_tensors
            seen.append((nothing, grads[1:], x is first))
            return grads[0] * y * ctx.rank, None, None, None

        first, second = torch.randn(3, requires_grad=True), torch.randn(3)
        results = custom(torch, forward, backward).apply(first, 2, second)
        node = results[0].grad_fn
        names = type(node).__name__, node.name(), len(node.next_functions), len(node.saved_tensors)
        results[0].sum().backward()
        return results, first.grad, seen, names

    agree(program)


def test_second_derivative_through_a_saved_output():
    def function(torch, x):
        return torch.autograd.grad(exponential(torch).apply(x).sum(), x, create_graph=True)[0]

    agree_with_gradients(function, (3,))


def test_setup_context_with_keywords_and_defaults():
    def function(torch, x):
        def setup_context(ctx, inputs, _):
            ctx.factor = inputs[1] * inputs[2]

        return custom(torch, lambda x, a=2, b=3: x * a * b, lambda ctx, grad: (grad * ctx.factor, None, None),
                      setup_context=setup_context).apply(x, b=5)

    agree_with_gradients(function, (3,))


@pytest.mark.parametrize("through_view", [False, True])
def test_mark_dirty(through_view):
    def function(torch, x):
        def forward(ctx, target):
            ctx.mark_dirty(target)
            return target.mul_(2)

        base = x.clone()
        target = base[1:] if through_view else base
        assert custom(torch, forward, lambda ctx, grad: grad * 7).apply(target) is target
        return base

    agree_with_gradients(function, (3,))


def test_returning_an_input_keeps_the_custom_gradient():
    def function(torch, x):
        reverse = custom(torch, lambda ctx, x: x, lambda ctx, grad: -grad)
        viewing = custom(torch, lambda ctx, x: x.view(-1), lambda ctx, grad: 3 * grad.view(2, 2))
        with torch.no_grad():
            untaped = reverse.apply(x).clone()
        return reverse.apply(x), viewing.apply(x * 2), x * 1, untaped

    agree_with_gradients(function, (2, 2))


def test_missing_gradients_can_stay_none():
    def program(torch):
        seen = []

        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 1, x * 2

        x = torch.ones(2, requires_grad=True)
        custom(torch, forward, lambda ctx, *grads: seen.append(grads) or grads[0]).apply(x)[0].sum().backward()
        return seen

    agree(program)


def test_gradients_are_fitted_to_the_input():
    agree_with_gradients(lambda torch, x: custom(torch, lambda ctx, x: x.expand(2, 3).double(),
                                                 lambda ctx, grad: grad).apply(x), (3,))


def _changed_after_saving(torch, x):
    result = exponential(torch).apply(x)
    result.add_(1).sum().backward()


def _twice(torch, x):
    result = exponential(torch).apply(x).sum()
    result.backward()
    result.backward()


def _second_derivative(torch, x):
    once = submodule(torch, "autograd.function").once_differentiable
    result = custom(torch, lambda ctx, x: x * 2, once(lambda ctx, grad: grad * 2)).apply(x)
    torch.autograd.grad((result ** 2).sum(), x, create_graph=True)[0].sum().backward()


def _apply(forward, backward, *more):
    return lambda torch, x: custom(torch, forward, backward).apply(x, *more).sum().backward()


@pytest.mark.parametrize("misuse", [
    _changed_after_saving, _twice, _second_derivative,
    _apply(lambda ctx, x: x * 1, lambda ctx, grad: (grad, grad)),
    _apply(lambda ctx, x, _: x * 1, lambda ctx, grad: grad, 1),
    _apply(lambda ctx, x, _: x * 1, lambda ctx, grad: (grad, grad), 1),
    _apply(lambda ctx, x: x * 1, lambda ctx, grad: grad[:2]),
    _apply(lambda ctx, x: x * 1, lambda ctx, grad: 1.0),
    _apply(lambda ctx, x: ctx.save_for_backward(2) or x * 1, None),
    _apply(lambda ctx, x: ctx.mark_dirty(x) or x * 1, None),
    _apply(lambda ctx, x: ctx.mark_dirty(x) or x, None),
    lambda torch, x: custom(torch, lambda ctx, x: x, None).apply(x * 1).add_(1),
    lambda torch, x: submodule(torch, "autograd.function").InplaceFunction()(x),
])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch, torch.ones(3, requires_grad=True)))


def test_a_saved_output_is_freed_without_the_garbage_collector():
    function = exponential(torchshim)
    gc.disable()
    try:
        result = function.apply(torchshim.ones(3, requires_grad=True))
        storage = weakref.ref(result._storage)
        del result
        assert storage() is None
    finally:
        gc.enable()
