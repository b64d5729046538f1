"""Normalisation, in what PyTorch's databases leave out."""
# pylint: disable=missing-function-docstring

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike

pytestmark = pytest.mark.usefixtures("executor")

NORMS = {
    "batch": lambda torch, x, w, b: torch.nn.functional.batch_norm(x, None, None, w, b, True),
    "native batch": lambda torch, x, w, b: torch.native_batch_norm(x, w, b, None, None, True, 0.1, 1e-5)[0],
    "instance": lambda torch, x, w, b: torch.instance_norm(x, w, b, None, None, True, 0.1, 1e-5, False),
    "layer": lambda torch, x, w, b: torch.layer_norm(x, (4,), w, b),
    "native layer": lambda torch, x, w, b: torch.native_layer_norm(x, (4,), w, b, 1e-5)[0],
    "group": lambda torch, x, w, b: torch.group_norm(x, 2, w, b),
    "rms": lambda torch, x, w, b: torch.rms_norm(x, (4,), w) + b,
}


@pytest.mark.parametrize("name", NORMS)
def test_second_derivatives(name):
    def slopes(torch, *inputs):
        return torch.autograd.grad(NORMS[name](torch, *inputs).sin().sum(), inputs, create_graph=True)[0]

    agree_with_gradients(slopes, (3, 4, 4), (4,), (4,), dtype="float64")


@pytest.mark.parametrize("name", ["batch", "layer", "group"])
def test_a_large_mean_does_not_cancel_the_variance(name):
    x = torchshim.tensor(np.tile([9999.0, 10001.0], (8, 4, 2)), dtype=torchshim.float32)
    np.testing.assert_allclose(NORMS[name](torchshim, x, None, None).numpy(), x.numpy() - 10000, rtol=1e-4)


@pytest.mark.parametrize("name", ["batch", "layer", "group"])
def test_half_inputs_take_float32_parameters(name):
    agree(lambda torch: NORMS[name](torch, torch.rand(3, 4, 4).bfloat16(), torch.rand(4), torch.rand(4)))


@pytest.mark.parametrize("name", ["batch", "layer"])
def test_the_backward_pass_reads_one_large_array(name):
    x, weight, bias = (torchshim.randn(shape, requires_grad=True) for shape in ((8, 4, 4), (4,), (4,)))
    node = NORMS[name](torchshim, x, weight, bias)._edge[0]
    rule = node.plan.taped(node.wanted)[0]
    assert [spec.shape for spec in rule.forward.outputs].count(x.shape) == 1
    assert [spec.shape for spec in rule.backward.inputs].count(x.shape) == 2  # the input, and the output's gradient


@pytest.mark.parametrize("build", [
    lambda nn: nn.BatchNorm1d(3, momentum=None), lambda nn: nn.InstanceNorm1d(3, track_running_stats=True),
    lambda nn: nn.LazyBatchNorm1d(bias=False), lambda nn: nn.LazyInstanceNorm1d()])
def test_running_statistics_over_several_steps(build):
    def program(torch):
        layer = build(torch.nn)
        sum(layer(torch.rand(4, 3, 5, requires_grad=True) * step).pow(3).sum() for step in (1, 2, 3)).backward()
        return layer.eval()(torch.rand(2, 3, 5)), dict(layer.state_dict()), repr(layer)

    agree(program)


def test_lazy_layers_of_every_rank():
    def program(torch):
        nn, results = torch.nn, []
        for layer, rank in ((nn.LazyBatchNorm2d(), 4), (nn.LazyBatchNorm3d(), 5), (nn.LazyInstanceNorm2d(), 4),
                            (nn.LazyInstanceNorm3d(), 5)):
            results += [repr(layer), layer(torch.rand((3,) * rank)), repr(layer)]
        return results

    agree(program)


def test_the_root_function_updates_statistics_that_are_views():
    def program(torch):
        statistics = torch.rand(3, 2)
        return torch.batch_norm(torch.rand(4, 3), None, None, *statistics.unbind(1), True, 0.3, 1e-3, False), statistics

    agree(program)


def test_an_old_checkpoint_loads_without_its_count_of_batches():
    def program(torch):
        layer = torch.nn.BatchNorm1d(2, affine=False)
        layer(torch.rand(3, 2))
        layer.load_state_dict({"running_mean": torch.rand(2), "running_var": torch.rand(2)})
        return dict(layer.state_dict())

    agree(program)


@pytest.mark.parametrize("call", [
    lambda nn, x: nn.BatchNorm1d(4)(x),
    lambda nn, x: nn.BatchNorm2d(3)(x),
    lambda nn, x: nn.BatchNorm1d(3)(x[:1, :, 0]),
    lambda nn, x: nn.BatchNorm1d(3)(x.double()),
    lambda nn, x: nn.functional.batch_norm(x, None, None),
    lambda nn, x: nn.functional.batch_norm(x, x.new_ones(3).requires_grad_(), x.new_ones(3), training=True),
    lambda nn, x: nn.InstanceNorm1d(4, affine=True)(x),
    lambda nn, x: nn.InstanceNorm1d(3)(x[..., :1]),
    lambda nn, x: nn.LayerNorm(4)(x),
    lambda nn, x: nn.LayerNorm(5)(x.double()),
    lambda nn, x: nn.GroupNorm(2, 4)(x),
    lambda nn, x: nn.GroupNorm(3, 3)(x[:1, :, 0]),
    lambda nn, x: nn.RMSNorm(4)(x),
])
def test_bad_input_is_refused(call):
    fail_alike(lambda torch: call(torch.nn, torch.ones(2, 3, 5)))
