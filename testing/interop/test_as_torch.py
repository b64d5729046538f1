"""A function of JAX is an op like any other, and a model of JAX a module."""

import copy
import functools
import io
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch as pytorch
from jax.experimental import pallas

import torchshim
from testing.interop.comparing import assert_close, built, normal
from testing.oracle import agree, agree_with_gradients
from torchshim._engine.runtime import policy
from torchshim.interop import JaxModule, as_jax, as_torch

pytestmark = pytest.mark.filterwarnings("error")

swish = as_torch(lambda x, beta=1.0: x * jax.nn.sigmoid(beta * x))


def swish_on(torch, x, beta=1.0):
    return x * (beta * x).sigmoid() if torch is pytorch else swish(x, beta=beta)


def test_values_and_derivatives_to_the_third_order(executor):  # pylint: disable=unused-argument
    def derivatives(torch, x):
        results = [swish_on(torch, x.T, 1.5)]
        for _ in range(2):
            results += torch.autograd.grad(results[-1].square().sum(), x, create_graph=True)
        return results

    agree_with_gradients(derivatives, (3, 4))


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_other_dtypes(dtype):
    wave = as_torch(lambda x: jnp.sin(x) * 2)
    agree_with_gradients(lambda torch, x: x.sin() * 2 if torch is pytorch else wave(x), (5,), dtype=dtype)


def test_under_torch_func():
    def program(torch):
        function, x = functools.partial(swish_on, torch), torch.randn(3, 2)
        return torch.vmap(torch.func.grad(lambda row: function(row).sum()))(x), torch.func.jacfwd(function)(x[0])

    agree(program)


def test_trees_keys_and_the_users_32_bits(device):
    def function(batch, key, axis):
        noise = jax.random.normal(key, batch["x"].shape)
        return {"noisy": batch["x"] + noise + batch["table"][batch["ids"]], "best": noise.argmax(axis), "none": None}

    batch, key = {"x": normal(2, 3), "ids": np.array([2, 0, 7]), "table": jnp.arange(3.0)}, jax.random.key(1)
    result = as_torch(function)({**batch, "x": torchshim.tensor(batch["x"], device=device)}, key, axis=1)
    assert (result["noisy"].dtype, result["best"].dtype) == (torchshim.float32, torchshim.int64)
    assert result["noisy"].device.type == device
    assert_close(jax.tree.map(torchshim.Tensor.cpu, result), function(batch, key, 1))
    with pytest.raises(OverflowError, match=str(2 ** 40)):
        as_torch(jnp.negative)(torchshim.tensor([2 ** 40])).tolist()


def test_new_number_costs_no_trace_and_keeps_16_bits():
    traces = []
    scaled = as_torch(lambda x, factor: traces.append(1) or x * factor)
    results = [scaled(torchshim.ones(2, dtype=torchshim.bfloat16), factor) for factor in (0.5, 2.0)]
    assert [item.tolist() for item in results] == [[0.5] * 2, [2] * 2]
    assert (results[0].dtype, traces) == (torchshim.bfloat16, [1])


def _doubled_square(source, target):
    target[...] = 2 * source[...] ** 2 + pallas.program_id(0) * 0


def _blockwise(body, *arrays):
    block = pallas.BlockSpec((8, 128), lambda row: (row, 0))
    return pallas.pallas_call(body, jax.ShapeDtypeStruct(arrays[0].shape, arrays[0].dtype), grid=(len(arrays[0]) // 8,),
                              in_specs=[block] * len(arrays), out_specs=block, interpret=True)(*arrays)


def _slope(source, grad, target):
    target[...] = 4 * source[...] * grad[...] + jnp.zeros(target.shape)


@jax.custom_vjp
def by_pallas(x):
    return _blockwise(_doubled_square, x)


by_pallas.defvjp(lambda x: (by_pallas(x), x), lambda x, grad: (_blockwise(_slope, x, grad),))


def test_pallas_kernel_with_a_custom_vjp(executor):  # pylint: disable=unused-argument
    agree_with_gradients(lambda torch, x: 2 * x ** 2 if torch is pytorch else as_torch(by_pallas)(x), (32, 128))


def test_op_is_part_of_the_compiled_step():
    layer, x = torchshim.nn.Linear(256, 256), torchshim.randn(512, 256)
    expected = torchshim.autograd.grad(torchshim.nn.functional.silu(layer(x)).sum(), layer.weight)[0].clone().numpy()
    with policy.using_executor("compile"):
        torchshim.report(reset=True)
        swish(layer(x)).sum().backward()
        assert_close(layer.weight.grad, expected)
        report = torchshim.report()
    assert (report.compiled_runs, report.interpreted_runs) == (1, 0)


def dense(params, x):
    return jnp.tanh(x @ params["weight"].T + params["keys"][0])


def trained(model, torch):
    optimizer, x = torch.optim.Adam(model.parameters(), 0.05), torch.tensor(normal(6, 4))
    losses = []
    for _ in range(5):
        optimizer.zero_grad()
        losses.append((model(x) - x[:, :3]).square().mean())
        losses[-1].backward()
        optimizer.step()
    return losses


def test_module_trains_as_pytorchs_and_is_saved():
    theirs = built(lambda t: t.nn.Sequential(t.nn.Linear(4, 3), t.nn.Tanh()), pytorch)
    model = JaxModule(dense, {"weight": theirs[0].weight.detach().numpy(), "keys": [theirs[0].bias.detach().numpy()]})
    assert list(model.state_dict()) == ["params.weight", "params.keys.0"]
    assert_close(trained(model, torchshim), trained(theirs, pytorch))
    assert_close(model.pytrees()[0]["weight"], theirs[0].weight)
    file, x = io.BytesIO(), torchshim.ones(4)
    torchshim.save(model, file)
    for twin in (copy.deepcopy(model), torchshim.load(io.BytesIO(file.getvalue()), weights_only=False)):
        assert_close(twin(x), model(x), 0)


def test_module_keeps_its_state_in_buffers():
    def build(t):
        return t.nn.Sequential(t.nn.Linear(4, 3, False), t.nn.BatchNorm1d(3))

    model, theirs = JaxModule(*as_jax(built(build))), built(build, pytorch)
    assert_close(trained(model, torchshim), trained(theirs, pytorch))
    assert_close(model.pytrees()[1], dict(theirs.named_buffers()))


def test_mistakes_are_named():
    with pytest.raises(TypeError, match="closes over a tracer"):
        jax.jit(lambda y: as_torch(lambda x: x + y)(torchshim.ones(1)))(1.0)
    with pytest.raises(TypeError, match="must return .outputs, new state."):
        JaxModule(lambda params, state, x: x, {}, {"count": jnp.zeros(())})(torchshim.ones(1))


@pytest.mark.thorough
@pytest.mark.parametrize("library", ["equinox", "flax.linen", "flax.nnx"])
def test_model_of_a_jax_library_trains_as_under_optax(library):
    optax, lib, key, x = pytest.importorskip("optax"), pytest.importorskip(library), jax.random.key(0), normal(6, 4)
    if library == "equinox":
        params, rest = lib.partition(lib.nn.MLP(4, 3, 8, 2, key=key), lib.is_array)
        model = JaxModule(lambda net, x: jax.vmap(net)(x), lib.combine(params, rest))
        function = functools.partial(lambda rest, params, x: jax.vmap(lib.combine(params, rest))(x), rest)
    elif library == "flax.linen":
        net = lib.Sequential([lib.Dense(8), lib.LayerNorm(), lib.gelu, lib.Dense(3)])
        function, params = net.apply, net.init(key, x)
        model = JaxModule(function, params)
    else:
        function, params = operator.call, lib.Linear(4, 3, rngs=lib.Rngs(0))
        model = JaxModule(function, params)
    optimizer, losses = optax.adam(0.05), []
    state = optimizer.init(params)
    for _ in range(5):
        loss, gradients = jax.value_and_grad(lambda params: ((function(params, x) - x[:, :3]) ** 2).mean())(params)
        updates, state = optimizer.update(gradients, state)
        params, losses = optax.apply_updates(params, updates), [*losses, loss]
    assert_close(trained(model, torchshim), losses)
