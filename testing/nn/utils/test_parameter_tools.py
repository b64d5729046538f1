"""Clipping, flattening, fusing and swapping parameters."""

import pytest

from testing.oracle import agree, fail_alike

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def with_gradients(torch):
    """Parameters, of which the last has no gradient."""
    params = [torch.randn(shape, requires_grad=True) for shape in [(2, 3), (4,), (), (1,)]]
    for param in params[:-1]:
        param.grad = torch.randn(param.shape)
    return params


@pytest.mark.parametrize("clip", [
    lambda utils, params: utils.clip_grad_norm_(iter(params), 0.5),
    lambda utils, params: utils.clip_grad_norm_(params, 100, error_if_nonfinite=True),
    lambda utils, params: utils.clip_grad_norm_(params, 1, "inf"),
    lambda utils, params: utils.clip_grad_norm(params, 1, 1),
    lambda utils, params: utils.clip_grad_norm_(params[0], 1, 0.5), lambda utils, params: utils.clip_grad_norm_([], 1),
    lambda utils, params: utils.clip_grad_value_(params, 0.3),
    lambda utils, params: utils.clip_grads_with_norm_(params, 1, utils.get_total_norm(params, 3))])
def test_clipping(clip):
    def program(torch):
        params = with_gradients(torch)
        return clip(torch.nn.utils, params), [param.grad for param in params]

    agree(program)


def test_a_nonfinite_norm_can_raise():
    fail_alike(lambda torch: torch.nn.utils.get_total_norm(torch.ones(2) / 0, error_if_nonfinite=True))


def test_vectors_of_parameters_can_be_trained():
    def program(torch):
        params = with_gradients(torch)
        vector = torch.nn.utils.parameters_to_vector(params) * 2
        torch.nn.utils.vector_to_parameters(vector, params)
        torch.optim.Adam(params, 0.1).step()
        return vector, params

    agree(program)
    fail_alike(lambda torch: torch.nn.utils.vector_to_parameters(torch.ones(3), with_gradients(torch)))


@pytest.mark.parametrize("bias", [True, False])
def test_fusing_batch_norm(bias):
    def program(torch):
        nn, utils, norm = torch.nn, torch.nn.utils, torch.nn.BatchNorm1d(3).eval()
        for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            nn.init.uniform_(tensor, 0.5, 2)
        fused = [utils.fuse_conv_bn_eval(nn.Conv1d(2, 3, 2, bias=bias).eval(), norm),
                 utils.fuse_conv_bn_eval(nn.ConvTranspose1d(2, 3, 2, bias=bias).eval(), norm, True),
                 utils.fuse_linear_bn_eval(nn.Linear(2, 3, bias).eval(), norm)]
        rest = None, norm.running_mean, norm.running_var, 0.1
        return ([dict(layer.named_parameters()) for layer in fused],
                utils.fuse_conv_bn_weights(torch.rand(3, 2, 2), *rest, None, None),
                utils.fuse_linear_bn_weights(torch.rand(3, 2), *rest, norm.weight, norm.bias))

    agree(program)
    fail_alike(lambda torch: torch.nn.utils.fuse_conv_bn_eval(torch.nn.Conv1d(1, 1, 1), torch.nn.BatchNorm1d(1)))


def test_skip_init_draws_nothing():
    def program(torch):
        weight = torch.nn.utils.skip_init(torch.nn.Linear, 2, 3).weight
        return weight.shape[:], weight.device, weight.requires_grad, torch.rand(2)

    agree(program)
    fail_alike(lambda torch: torch.nn.utils.skip_init(torch.nn.ReLU))


def test_memory_formats_of_weights():
    def program(torch):
        model = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), torch.nn.ConvTranspose3d(2, 3, 2))
        torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)
        torch.nn.utils.convert_conv3d_weight_memory_format(model, torch.channels_last_3d)
        return [(layer.weight, layer.weight.stride()) for layer in model]

    agree(program)


def tied(torch):
    """A model with a tied weight and buffers."""
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2))
    model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("tie_weights", [True, False])
def test_functional_call(tie_weights):
    def program(torch):
        model, given = tied(torch), {"0.weight": torch.randn(2, 2, requires_grad=True), "1.running_mean": torch.ones(2)}
        result = torch.nn.utils.stateless.functional_call(model, given, torch.randn(4, 2), tie_weights=tie_weights)
        (result * torch.randn(4, 2)).sum().backward()
        return result, given, given["0.weight"].grad, model.state_dict()

    agree(program)


@pytest.mark.parametrize("names, strict", [
    (["0.weight", "2.weight"], False), (["0.weight"], True), (["9.bias"], False)])
def test_functional_call_misuse(names, strict):
    fail_alike(lambda torch: torch.nn.utils.stateless.functional_call(
        tied(torch), {name: torch.ones(2, 2) for name in names}, torch.ones(3, 2), strict=strict))
