"""`apply` gives PyTorch's outputs, gradients and buffers under JAX's transforms."""

import collections
import dataclasses
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.interop.comparing import (agree_under, assert_close, built, integers, module_of, normal, on_pytorch,
                                       thorough_but)
from testing.oracle import submodule
from torchshim import nn
from torchshim.interop import as_jax

pytestmark = pytest.mark.filterwarnings("error")


def mlp(t):
    return t.nn.Sequential(t.nn.Linear(4, 8), t.nn.LayerNorm(8), t.nn.Tanh(), t.nn.Linear(8, 4), t.nn.Softmax(-1))


def convolutional(t, width=4):
    return t.nn.Sequential(t.nn.Conv2d(3, width, 3, bias=False), t.nn.BatchNorm2d(width), t.nn.ReLU(True),
                           t.nn.MaxPool2d(2), t.nn.Conv2d(width, width, 3, 2, bias=False),
                           t.nn.BatchNorm2d(width, momentum=None), t.nn.GELU(), t.nn.Flatten())


def tied(t):
    model = module_of(t, lambda self, ids: t.nn.functional.cross_entropy(
        self.head(self.table(ids).tanh())[:, :-1].flatten(0, 1), ids[:, 1:].flatten()),
        table=t.nn.Embedding(7, 4, padding_idx=0), head=t.nn.Linear(4, 7))
    model.head.weight = model.table.weight
    return model


def with_writes(t):
    def forward(self, x):
        x.mul_(2)
        out = t.zeros(3, 6)
        out[:, ::2] = self.layer(x)[:, :3]
        out.T[1].add_(x[:, 0].detach())
        out[out < 0] = 0.5
        with t.no_grad():
            scale = out.abs().max()
        return out / scale

    return module_of(t, forward, layer=t.nn.Linear(4, 4))


def with_function(t):
    class Rounded(t.autograd.Function):  # pylint: disable=abstract-method
        @staticmethod
        def forward(ctx, x):  # pylint: disable=arguments-differ
            ctx.save_for_backward(x)
            return x.round()

        @staticmethod
        def backward(ctx, grad):  # pylint: disable=arguments-differ
            return grad.clamp_(-0.05, 0.05) * ctx.saved_tensors[0].cos()

    return module_of(t, lambda self, x: Rounded.apply(3 * self.layer(x)), layer=t.nn.Linear(4, 4))


def with_hooks(t):
    model = mlp(t)
    model[0].register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    model[2].register_forward_hook(lambda _, __, output: output * 3)
    model[3].register_full_backward_hook(lambda _, inputs, __: (inputs[0] * -2,))
    return model


def with_frozen_layer(t):
    model = mlp(t)
    model[0].requires_grad_(False)
    return model


def with_inner_gradient(t):
    def forward(self, x):
        return t.autograd.grad(self.inner(x.requires_grad_())[:, 0].sum(), x, create_graph=True)[0]

    return module_of(t, forward, inner=mlp(t))


def with_closure(t):
    model = mlp(t)
    layer, old = model[0], model[0].forward
    layer.forward = lambda x: old(x) + layer.weight.sum()
    return model


MODELS = {
    "tied weights": (tied, integers(7, 3, 5)),
    "batch statistics": (convolutional, normal(2, 3, 12, 12)),
    "views and writes": (with_writes, normal(3, 4)),
    "function": (with_function, normal(3, 4)),
    "hooks": (with_hooks, normal(3, 4)),
    "frozen layer": (with_frozen_layer, normal(3, 4)),
    "inner gradient": (with_inner_gradient, normal(3, 4)),
    "closure": (with_closure, normal(3, 4)),
    "inner vmap": (lambda t: module_of(t, lambda self, x: t.vmap(lambda row: self.inner(row)[row.argmax()[None]])(x),
                                       inner=mlp(t)), normal(3, 4)),
    "checkpoint": (lambda t: module_of(t, lambda self, x: submodule(t, "utils.checkpoint").checkpoint(
        self.inner, x, use_reentrant=False), inner=mlp(t)), normal(3, 4)),
    "recurrence": (lambda t: module_of(t, lambda self, x: self.rnn(x)[0], rnn=t.nn.LSTM(4, 3)), normal(5, 2, 4)),
    "spectral norm": (lambda t: t.nn.utils.parametrizations.spectral_norm(t.nn.Linear(4, 3)), normal(3, 4)),
    "complex numbers": (lambda t: module_of(t, lambda self, x: t.fft.irfft(t.fft.rfft(self.inner(x)) * (1 + 2j)),
                                            inner=mlp(t)), normal(3, 4)),
    "readable constants": (lambda t: module_of(t, lambda self, x: self.inner(x) * int(t.arange(4.0).exp().sum()),
                                               inner=mlp(t)), normal(3, 4)),
}


def encoder(t):
    return t.nn.TransformerEncoder(t.nn.TransformerEncoderLayer(256, 8, 1024, 0.0, "gelu", batch_first=True), 2)


LARGE = {
    "transformer": (encoder, normal(8, 128, 256)),
    "long attention": (lambda t: t.nn.TransformerEncoderLayer(32, 2, 64, 0.0, "gelu", batch_first=True),
                       normal(1, 1200, 32)),
    "convolutions": (lambda t: convolutional(t, 64), normal(16, 3, 48, 48)),
    "solves": (lambda t: module_of(t, lambda self, x: t.linalg.solve(x / 20 + self.w, x) + (x / 30 + self.w).inverse(),
                                   w=t.nn.Parameter(t.eye(48) * 2)), normal(64, 48, 48)),
}


@pytest.mark.parametrize("name", thorough_but(MODELS, "tied weights", "batch statistics", "views and writes", "hooks",
                                              "function", "frozen layer", "closure", "readable constants"))
def test_module_agrees_under_jit(name):
    agree_under(jax.jit, *MODELS[name])


@pytest.mark.thorough
@pytest.mark.parametrize("name", MODELS)
def test_module_agrees_without_jit_and_with_64_bits(name):
    agree_under(lambda function: function, *MODELS[name])
    with jax.enable_x64(True):
        agree_under(jax.jit, *MODELS[name])


@pytest.mark.thorough
@pytest.mark.parametrize("name", LARGE)
def test_module_agrees_at_real_sizes(name):
    def with_head(t):  # a final normalisation would leave the mean square without a gradient
        return module_of(t, lambda self, x: self.body(x).sin() + 0.5, body=LARGE[name][0](t))

    agree_under(jax.jit, with_head, LARGE[name][1], tolerance=1e-4)


def test_autocast_computes_in_16_bits():
    def build(t):
        return module_of(t, t.autocast("cpu")(lambda self, x: self.layer(x)), layer=t.nn.Linear(4, 4))

    apply, params, _ = as_jax(built(build))
    assert apply(params, {}, normal(3, 4))[0].dtype == jnp.bfloat16
    agree_under(jax.jit, build, normal(3, 4), tolerance=1e-2)


def test_module_on_a_gpu_agrees(gpu):
    def build(t):
        device = gpu if t is torchshim else "cpu"
        return module_of(t, lambda self, x: (self.inner(x) + t.arange(4, device=x.device).exp()).cpu(),
                         inner=mlp(t).to(device))

    agree_under(jax.jit, build, normal(3, 4))


def scalar(function):
    return lambda *arrays: (function(*arrays) ** 2).sum()


# Each is a function of jax or torch.func, a function of (params, x), and those two.
TRANSFORMS = {
    "jvp": lambda lib, f, p, x: lib.jvp(f, (p, x), (p, x * x)),
    "vmap": lambda lib, f, p, x: lib.vmap(f, (None, 1))(p, x[None]),
    "gradient per example": lambda lib, f, p, x: lib.vmap(lib.grad(scalar(f)), (None, 0))(p, x),
    "gradient of vmap": lambda lib, f, p, x: lib.grad(scalar(lib.vmap(lib.vmap(f, (None, 0)), (None, 1))), (0, 1))(
        p, x.reshape(2, 2, 4)),
    "hessian": lambda lib, f, p, x: lib.hessian(scalar(f), 1)(p, x[0]),
    "second gradient": lambda lib, f, p, x: lib.grad(scalar(lib.grad(scalar(f), 1)))(p, x),
    "gradient of jvp": lambda lib, f, p, x: lib.grad(scalar(lambda p: lib.jvp(lambda x: f(p, x), (x,), (x,))[1]))(p),
}


@pytest.mark.parametrize("name", thorough_but(TRANSFORMS, "jvp", "gradient of vmap", "second gradient"))
def test_transform_agrees_with_pytorchs(name):
    def build(t):
        return t.nn.Sequential(t.nn.Linear(4, 8), t.nn.Tanh(), t.nn.Linear(8, 4), t.nn.Softmax(-1))

    (apply, params, _), theirs, x = as_jax(built(build)), built(build, pytorch), normal(4, 4)
    actual = jax.jit(lambda p, x: TRANSFORMS[name](jax, lambda p, x: apply(p, {}, x)[0], p, x))(params, x)
    with warnings.catch_warnings(action="ignore"):
        expected = TRANSFORMS[name](pytorch.func, lambda p, x: pytorch.func.functional_call(theirs, p, x),
                                    dict(theirs.named_parameters()), pytorch.tensor(x))
    assert_close(actual, expected)


@pytest.mark.thorough
def test_gradient_of_a_function_that_was_jitted_before_the_module_changed():
    model = built(convolutional)
    apply, params, buffers = as_jax(model)
    x, function = normal(2, 3, 12, 12), jax.jit(lambda params, x: (apply(params, buffers, x)[0] ** 2).mean())
    function.trace(params, x)
    model.eval()
    assert_close(jax.grad(function)(params, x), on_pytorch(convolutional, x)[1])


def test_scan_with_checkpoint_carries_buffers_and_their_gradient():
    def forward(self, x):
        self.state = (self.layer(self.norm(x)) + self.state).tanh()
        return self.state

    def build(t):
        return module_of(t, forward, layer=t.nn.Linear(4, 4), norm=t.nn.BatchNorm1d(4),
                         state=t.nn.Buffer(t.ones(3, 4)))

    def loss(params, buffers, steps):
        buffers, outputs = jax.lax.scan(jax.checkpoint(lambda held, x: apply(params, held, x)[::-1]), buffers, steps)
        return outputs[-1].sum(), buffers

    (apply, params, buffers), theirs, steps = as_jax(built(build)), built(build, pytorch), normal(5, 3, 4)
    [theirs(x) for x in pytorch.tensor(steps)][-1].sum().backward()
    assert_close(jax.grad(loss, has_aux=True)(params, buffers, steps),
                 ({name: item.grad for name, item in theirs.named_parameters()}, dict(theirs.named_buffers())))


def test_complex_arguments_have_jaxs_derivatives():
    apply, z = as_jax(lambda z: z.sin() * z.conj())[0], normal(3) + 1j * normal(3, seed=1)

    def derivatives(function):
        return jax.jvp(function, (z,), (z * z,))[1], jax.vjp(function, z)[1](z * z)

    assert_close(derivatives(lambda z: apply({}, {}, z)[0]), derivatives(lambda z: jnp.sin(z) * z.conj()))


def test_linear_function_can_be_transposed():
    apply, x = as_jax(lambda x: x.cumsum(0))[0], normal(4)
    assert_close(jax.linear_transpose(lambda x: apply({}, {}, x)[0], x)(x)[0], x[::-1].cumsum()[::-1])


def test_unused_result_does_not_spoil_the_gradient():
    apply = as_jax(lambda x: (x.sum(), x.sqrt()))[0]
    assert jax.grad(lambda x: apply({}, {}, x)[0][0])(jnp.zeros(2)).tolist() == [1, 1]


def test_numerics_are_mended_in_the_users_program():
    apply = as_jax(lambda x, n: (x * x - x * x, (n / n[0]).floor(), x.exp().log(), x.sqrt().amax(1)))[0]
    x = np.abs(normal(64, 256)) * 50
    x[3, 7] = -1
    actual, theirs = jax.jit(apply)({}, {}, x, np.full(300, 41.0))[0], pytorch.tensor(x)
    assert not actual[0].any() and (actual[1] == 1).all()
    np.testing.assert_allclose(actual[2], theirs.exp().log(), 1e-5, 1e-6)
    np.testing.assert_allclose(actual[3], theirs.sqrt().amax(1), 1e-6)


def test_integers_have_64_bits_inside():
    apply = as_jax(lambda ids: (ids * 2 ** 40 % 1001, str(ids.dtype)))[0]
    (result, dtype), _ = apply({}, {}, jnp.arange(3))
    assert (result.dtype, result.tolist(), dtype) == (np.int32, [n * 2 ** 40 % 1001 for n in range(3)], "torch.int64")
    with pytest.raises(OverflowError, match="32 bits"):
        as_jax(lambda ids: ids * 2 ** 40)[0]({}, {}, jnp.arange(3))


def test_float64_needs_jaxs_setting():
    model = nn.Linear(2, 2).double()
    with pytest.raises(TypeError, match="weight is torch.float64.*jax_enable_x64"):
        as_jax(model)
    with jax.enable_x64(True):
        apply, params, _ = as_jax(model)
        assert_close(jax.jit(apply)(params, {}, np.ones(2))[0], model(torchshim.ones(2).double()), 1e-14)


@pytest.mark.thorough
def test_strict_settings_of_jax_do_not_reach_the_ops():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.checking_leaks():
        agree_under(jax.jit, lambda t: t.nn.Sequential(t.nn.Linear(5, 11), t.nn.GroupNorm(1, 11), t.nn.Mish()),
                    normal(7, 5))


@dataclasses.dataclass
class Cache:
    keys: list
    label: str


class Output(collections.OrderedDict):
    def __init__(self, **entries):
        super().__init__(**entries)
        vars(self).update(entries)


def test_arguments_and_results_are_trees_of_any_class():
    def function(batch, cache=None, *, scale):
        keys = [*(cache.keys if cache else ()), batch["x"] * scale]
        return Output(total=sum(keys), best=batch["x"].max(0), cache=Cache(keys, "kept"))

    apply = as_jax(function)[0]
    step = jax.jit(lambda *args: apply({}, {}, *args, scale=2)[0])
    result = step({"x": jnp.ones(2)}, step({"x": jnp.arange(2.0)}).cache)
    assert (type(result), list(result), result.cache.label) == (Output, ["total", "best", "cache"], "kept")
    assert (result.total.tolist(), result["best"].indices, len(result.cache.keys)) == ([2, 4], 0, 2)


def test_method_of_a_module_has_its_parameters():
    model = built(mlp)
    apply, params, _ = as_jax(model[0].forward)
    x = torchshim.ones(4)
    assert_close(apply({**params, "bias": params["bias"] + 1}, {}, x)[0], model[0](x) + 1)


def test_trained_arrays_go_back_with_load_state_dict():
    model = module_of(torchshim, None, text=built(tied), images=built(convolutional))
    _, params, buffers = as_jax(model)
    assert "text.head.weight" not in params and {*params, *buffers, "text.head.weight"} == {*model.state_dict()}
    expected = {name: item + 1 for name, item in model.state_dict().items()}
    model.load_state_dict(jax.tree.map(lambda item: item + 1, params | buffers))
    assert_close(dict(model.state_dict()), expected, 0)
    assert model.images[1].num_batches_tracked.dtype is torchshim.int64


def test_calls_without_jit_are_told_apart():
    apply = as_jax(lambda x, factor: x if factor is None else x * factor)[0]
    results = [apply({}, {}, jnp.ones(size), factor)[0].tolist() for size in (1, 2) for factor in (None, 2, 3)]
    assert results == [[1], [2], [3], [1, 1], [2, 2], [3, 3]]


def test_call_without_jit_compiles_once(caplog):
    apply, params, _ = as_jax(built(mlp))
    gradient = jax.grad(lambda params, x: apply(params, {}, x)[0][0, 0])
    gradient(params, normal(2, 4))
    with jax.log_compiles():
        gradient(params, normal(2, 4, seed=1))
    assert "Compiling" not in caplog.text
