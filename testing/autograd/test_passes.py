"""`backward`, `grad`, the tape's hooks and anomaly detection behave as PyTorch's."""

# pylint: disable=missing-function-docstring
import warnings

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike


def leaves(torch, count=2):
    return [torch.randn(3, requires_grad=True) for _ in range(count)]


def test_backward_of_several_tensors_for_some_inputs():
    def program(torch):
        x, y = leaves(torch)
        torch.autograd.backward([x * y, (x + y).sum()], [torch.randn(3), None], inputs=[x])
        return x.grad, y.grad

    agree(program)


def test_grad_options():
    def program(torch):
        x, y = leaves(torch)
        grad, middle = torch.autograd.grad, x * 2
        edge = torch.autograd.graph.get_gradient_edge(middle)
        assert isinstance(edge, torch.autograd.graph.GradientEdge) and isinstance(edge.node, torch.autograd.graph.Node)
        return (grad(x.sin().sum(), [x, y], allow_unused=True), grad(x.sin().sum(), [x, y], materialize_grads=True),
                grad(x.sin(), x, torch.randn(4, 3), is_grads_batched=True), grad(middle.cos().sum(), edge),
                grad((x * y).sum(), {"x": x, "y": y}), grad([edge], x, [torch.ones(3)]), x.grad)

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda grad, x, y: grad(x.sum(), y), lambda grad, x, y: grad(x * 2, x), lambda grad, x, y: grad(x.sum(), []),
    lambda grad, x, y: grad(x.sum(), y.detach()), lambda grad, x, y: grad(x.sum(), [1.0]),
    lambda grad, x, y: grad(x.sum(), x, materialize_grads=True, allow_unused=False)])
def test_misuse_of_grad(misuse):
    fail_alike(lambda torch: misuse(torch.autograd.grad, *leaves(torch)))


def test_variable_and_modes():
    def program(torch):
        autograd, seen = torch.autograd, []
        made = autograd.Variable(torch.ones(2), requires_grad=True)
        for switch in (autograd.no_grad(), autograd.enable_grad(), autograd.inference_mode()):
            with switch:
                seen.append(torch.is_grad_enabled())
        with autograd.set_grad_enabled(False), autograd.set_multithreading_enabled(False):
            seen += [torch.is_grad_enabled(), autograd.is_multithreading_enabled()]
        made.register_hook(lambda _: autograd.Variable._execution_engine.queue_callback(lambda: seen.append(made.grad)))
        made.sum().backward()
        version = made._version
        autograd.graph.increment_version(made)
        return made, autograd.Variable(made * 2), isinstance(made, autograd.Variable), seen, made._version - version

    agree(program)


def test_saved_tensor_hooks_decide_what_backward_reads(executor):  # pylint: disable=unused-argument
    def function(torch, x, y):
        with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor * 2, lambda packed: packed):
            doubled = x * y
        with torch.autograd.graph.save_on_cpu():
            return doubled, (x.exp() * y).sin()

    agree_with_gradients(function, (3,), (3,))


def test_a_write_after_packing_does_not_reach_the_gradient():
    x = torchshim.ones(2, requires_grad=True)
    with torchshim.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, lambda packed: packed):
        result = (x * 3).pow_(2)
    result.sum().backward()
    assert x.grad.tolist() == [18, 18]


def test_saved_tensor_hooks_can_be_forbidden():
    def program(torch):
        with torch.autograd.graph.disable_saved_tensors_hooks("not here"), torch.autograd.graph.save_on_cpu():
            pass

    fail_alike(program, "not here")


@pytest.mark.parametrize("mode", ["all", "any"])
def test_multi_grad_hook(mode):
    def program(torch):
        (x, y, z), seen = leaves(torch, 3), []
        middle = x * y
        handle = torch.autograd.graph.register_multi_grad_hook([x, middle, y, z], seen.append, mode=mode)
        middle.sum().backward(retain_graph=True)
        middle.sum().backward(inputs=[x], retain_graph=True)
        handle.remove()
        middle.sum().backward()
        return seen

    agree(program)


def test_anomaly_detection_finds_nan_and_names_the_forward_call():
    def program(torch):
        with torch.autograd.detect_anomaly():
            (torch.zeros(2, requires_grad=True).sqrt() * 0).sum().backward()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fail_alike(program, "NaN in gradient 0 of SqrtBackward0")
    assert ".sqrt() * 0" in str(caught[-1].message)


def test_anomaly_switches():
    def program(torch):
        with torch.autograd.set_detect_anomaly(True, check_nan=False):
            (torch.zeros(2, requires_grad=True).sqrt() * 0).sum().backward()
            inside = torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()
            torch.set_anomaly_enabled(False)
            return inside, torch.is_anomaly_enabled()

    agree(program)
