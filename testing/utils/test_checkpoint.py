"""Activation checkpointing gives PyTorch's gradients, keeps no activations, and really computes twice."""

# pylint: disable=missing-function-docstring
import contextlib
import functools
import weakref

import pytest

import torchshim
from testing.autograd.test_function import exponential
from testing.oracle import agree, agree_with_gradients, fail_alike, submodule
from torchshim._engine.backends import registry
from torchshim._engine.runtime import policy
from torchshim.utils.checkpoint import CheckpointError, checkpoint

both_kinds = pytest.mark.parametrize("reentrant", [False, True])


def tools(torch):
    return submodule(torch, "utils.checkpoint")


@both_kinds
def test_gradients_with_random_numbers_and_captured_weights(executor, reentrant):  # pylint: disable=unused-argument
    def function(torch, x, weight):
        def block(x, factor):
            return exponential(torch).apply((x @ weight).tanh() * torch.rand(3)) * factor, "text"

        return tools(torch).checkpoint(block, x.t() * 2, 3, use_reentrant=reentrant)[0], torch.rand(2)

    agree_with_gradients(function, (3, 2), (3, 3))


@both_kinds
def test_nested(reentrant):
    def function(torch, x):
        def wrap(inner):
            return lambda x: tools(torch).checkpoint(inner, x.sin(), use_reentrant=reentrant).cos() * x

        return wrap(wrap(torch.exp))(x)

    agree_with_gradients(function, (3,))


def test_keywords_containers_and_second_derivatives():
    def function(torch, x, y):
        result = tools(torch).checkpoint(lambda pair, by: (pair[0] * pair[1]).sin() * by.exp(), [x, x], by=y * 2,
                                         use_reentrant=False)
        return torch.autograd.grad(result.sum(), [x, y], create_graph=True)

    agree_with_gradients(function, (3,), (3,))


@pytest.mark.parametrize("early_stop", [False, True])
def test_contexts_and_early_stop(early_stop):
    def program(torch):
        seen = []

        @contextlib.contextmanager
        def noting(label):
            seen.append(label)
            yield

        def block(x):
            result = x.sin().cos()
            seen.append("end")
            return result

        with tools(torch).set_checkpoint_early_stop(early_stop):
            result = tools(torch).checkpoint(block, torch.ones(2, requires_grad=True), use_reentrant=False,
                                             context_fn=lambda: (noting("first"), noting("second")))
        result.sum().backward()
        return seen, len(tools(torch).noop_context_fn())

    agree(program)


@both_kinds
def test_sequential(reentrant):
    agree_with_gradients(lambda torch, x: tools(torch).checkpoint_sequential(
        [torch.sin, torch.exp, torch.tanh, torch.cos, torch.sigmoid], 2, x, use_reentrant=reentrant), (3,))


def test_parts_of_the_reentrant_form():
    def function(torch, x):
        tools(torch).check_backward_validity([x])
        return tools(torch).CheckpointFunction.apply(torch.sin, False, x), tools(torch).detach_variable((x * 2,))[0]

    agree_with_gradients(function, (3,))


@both_kinds
def test_activations_are_not_kept(reentrant):
    values = []

    def block(x):
        middle = x.sin()
        values.append(weakref.ref(middle._storage.value))
        return middle.cos()

    result = checkpoint(block, torchshim.ones(3, requires_grad=True), use_reentrant=reentrant)
    result.tolist()
    assert values[0]() is None


def test_a_compiled_step_needs_less_memory(monkeypatch):
    scratch, pace = [], registry.HOST.pace

    def noting(*arguments):
        found = pace(*arguments)
        scratch.append(found.room)
        return found

    def block(x):
        for _ in range(4):
            x = (x @ weight).tanh()
        return x

    monkeypatch.setattr(registry.HOST, "pace", noting)
    weight, batch = torchshim.randn(32, 32, requires_grad=True), torchshim.randn(1024, 32)
    for step in (block, lambda x: checkpoint(block, x, use_reentrant=False)):
        with policy.using_executor("compile"):
            functools.reduce(lambda x, function: function(x), [step] * 6, batch).sum().backward()
            weight.grad.tolist()
        weight.grad = None
    plain, checkpointed = max(scratch), scratch[-1]
    assert 0 < checkpointed < 0.6 * plain


def test_a_second_run_that_differs_is_refused():
    sizes = [2, 3]
    result = checkpoint(lambda x: x[:sizes.pop()].sin(), torchshim.ones(3, requires_grad=True), use_reentrant=False)
    with pytest.raises(CheckpointError, match="same work"):
        result.sum().backward()


@pytest.mark.parametrize("misuse", [
    lambda torch, x: torch.autograd.grad(tools(torch).checkpoint(torch.sin, x, use_reentrant=True).sum(), x),
    lambda torch, x: tools(torch).checkpoint(torch.sum, x, use_reentrant=True, dim=0),
    lambda torch, x: tools(torch).checkpoint(torch.sum, x, use_reentrant=False, determinism_check="all")])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch, torch.ones(2, requires_grad=True)))


def test_device_states_repeat_a_draw(device):
    data = torchshim.ones(4, device=device)
    devices, states = tools(torchshim).get_device_states({"nested": [data]}, 3)
    first = torchshim.rand_like(data)
    tools(torchshim).set_device_states(devices, states)
    assert devices == [0] * data.is_cuda and torchshim.equal(torchshim.rand_like(data), first) == data.is_cuda
