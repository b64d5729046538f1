"""`apply` changes nothing outside itself, draws from its key, and says what it cannot do."""

import concurrent.futures
import functools
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import torchshim as torch
from testing.interop.comparing import assert_close, module_of, normal
from torchshim import nn
from torchshim.interop import TracedValueError, as_jax, as_torch
from torchshim.utils.checkpoint import checkpoint

KEY = 7
SHARED = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))


def applied(function, *args, **kwargs):
    apply, params, buffers = as_jax(function)
    return apply(params, buffers, *args, **kwargs)[0]


@pytest.mark.parametrize("fails", [False, True])
def test_module_and_random_state_stay_as_they_were(fails):
    def forward(self, x):
        self.last = self.inner(x)
        self.history.append(self.last)
        return self.last.item() if fails else self.last

    model = module_of(torch, forward, inner=nn.Sequential(nn.BatchNorm1d(4), nn.Dropout()), history=[])
    before, random = {name: item.clone() for name, item in model.state_dict().items()}, torch.get_rng_state()
    apply, params, buffers = as_jax(model)
    gradient = jax.grad(lambda params: apply(params, buffers, normal(5, 4), key=jax.random.key(KEY))[0].sum())
    with torch.no_grad():
        if fails:
            with pytest.raises(RuntimeError):
                gradient(params)
        else:
            assert gradient(params)["inner.0.bias"].any()
        assert not torch.is_grad_enabled() and not torch.compiler.is_compiling()
    assert_close(dict(model.state_dict()), before, 0)
    assert not hasattr(model, "last") and not model.history and model.inner[0].bias.grad is None
    assert torch.equal(torch.get_rng_state(), random)


def test_donated_arrays_are_not_the_modules():
    model = nn.Linear(300, 300)
    expected = model.weight.detach().clone()
    params = jax.jit(lambda params: jax.tree.map(jnp.negative, params), donate_argnums=0)(as_jax(model)[1])
    assert torch.equal(model.weight, expected)
    model.load_state_dict(params)
    jax.jit(lambda params: jax.tree.map(jnp.negative, params), donate_argnums=0)(params)
    assert torch.equal(model.weight, -expected)


def test_other_threads_use_and_trace_the_module_meanwhile():
    meeting = threading.Barrier(3, timeout=120)

    def forward(self, x):
        meeting.wait()
        result = self.layer(x)
        meeting.wait()
        return result

    model, x = module_of(torch, forward, layer=nn.Linear(4, 4)), normal(2, 4)
    apply, params, _ = as_jax(model)
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(jax.jit(functools.partial(apply)), {name: item * factor for name, item in params.items()},
                            {}, x) for factor in (2, 3)]
        eager = model(torch.tensor(x))
        assert_close([job.result()[0] for job in jobs], [eager * 2, eager * 3])


def test_bridges_nest():
    inner, x = nn.Linear(4, 4), normal(2, 4)
    apply, params, _ = as_jax(inner)
    op = as_torch(lambda x: jnp.sin(apply(params, {}, x)[0]))
    tensor = torch.tensor(x, requires_grad=True)
    inner(tensor * 2).sin().sum().backward()
    assert_close(jax.jit(jax.grad(lambda x: applied(lambda x: op(x * 2).sum(), x)))(x), tensor.grad)


def test_pending_and_shared_tensors_are_constants():
    table = normal(600, 600)
    pending, shared = torch.tensor(table) @ torch.tensor(table), torch.from_numpy(table)
    result = jax.jit(lambda x: applied(lambda x: pending[0] + (shared + x)[1], x))(np.float32(1))
    assert_close((result, pending[0]), ((table @ table)[0] + table[1] + 1, (table @ table)[0]))


def test_tensor_from_outside_keeps_its_contents():
    total = torch.ones(2)
    gradient = jax.grad(lambda x: applied(lambda x: (total.add_(x.detach()) * x).sum(), x))(jnp.ones(2))
    assert (gradient.tolist(), total.tolist()) == ([2, 2], [1, 1])


def test_cached_constant_stays_usable_and_a_traced_tensor_says_what_it_is():
    table, kept = functools.cache(lambda: torch.ones(3).cumsum(0)), []
    for _ in range(2):
        assert applied(lambda x: kept.append(x) or x * table(), jnp.ones(3)).tolist() == [1, 2, 3]
    assert table().tolist() == [1, 2, 3]
    with pytest.raises(TracedValueError, match="no contents outside that call"):
        (kept[0] + 1).tolist()


@pytest.mark.parametrize("read", [
    lambda x: x.sum().item(), lambda x: x if x[0] > 0 else -x, lambda x: x[x > 0], lambda x: x.nonzero(),
    lambda x: x.detach().numpy(), lambda x: x.tolist(), lambda x: torch.ones(x.argmax())])
def test_read_of_a_traced_value_names_the_line(read):
    with pytest.raises(TracedValueError, match=rf"test_purity.py:{read.__code__.co_firstlineno} needs.*torch.where"):
        jax.jit(lambda x: applied(read, x))(jnp.ones(3))


def test_libraries_are_told_of_the_tracing():
    assert applied(lambda: (torch.compiler.is_compiling(), torch.compiler.is_exporting())) == (True, False)


def test_failed_check_raises_or_gives_nan():
    apply, params, _ = as_jax(module_of(torch, lambda self, ids: (self.table(ids).sum(), ids + 1),
                                        table=nn.Embedding(5, 2)))
    with pytest.raises(IndexError, match=r"\b9\b.*test_purity.py"):
        apply(params, {}, jnp.array([1, 9]))
    both = jax.jit(jax.vmap(jax.value_and_grad(lambda *args: apply(args[0], {}, args[1])[0], has_aux=True), (None, 0)))
    (totals, counts), gradients = both(params, jnp.array([[1, 9], [1, 2]]))
    assert np.isnan(totals).tolist() == np.isnan(gradients["table.weight"][:, 1, 0]).tolist() == [True, False]
    assert counts.tolist() == [[-2 ** 31] * 2, [2, 3]]


def test_assertion_on_tensors_becomes_a_check():
    def root(x):
        torch._check_tensor_all(x >= 0)
        return x.abs().sqrt()

    assert applied(root, jnp.array([4.0])).tolist() == [2]
    with pytest.raises(RuntimeError, match="condition does not hold"):
        applied(root, jnp.array([-4.0]))


def test_draws_follow_the_key():
    def draws(x):
        return (nn.functional.dropout(x, 0.25), torch.randn_like(x), torch.randn_like(x), torch.randperm(len(x)),
                torch.bernoulli(x / 4), torch.vmap(lambda item: item + torch.rand(()), randomness="different")(x))

    function = jax.jit(lambda key: applied(draws, jnp.ones(4000), key=key))
    first, again, other = (function(jax.random.key(seed)) for seed in (KEY, KEY, KEY + 1))
    assert_close(first, again, 0)
    assert all((ours != theirs).any() for ours, theirs in zip(first, other))
    np.testing.assert_allclose([(first[0] == 0).mean(), first[1].std(), (first[1] * first[2]).mean(), first[4].mean(),
                                first[5].var()], [0.25, 1, 0, 0.25, 1 / 12], atol=0.05)
    assert sorted(first[3].tolist()) == list(range(4000))


def test_checkpoint_repeats_its_draws():
    def dropped(x):
        result = applied(lambda x: checkpoint(nn.functional.dropout, x, use_reentrant=False), x,
                         key=jax.random.PRNGKey(KEY))
        return result.sum(), result

    assert_close(*jax.grad(dropped, has_aux=True)(jnp.ones(100)), 0)


@pytest.mark.parametrize("function, key, message", [
    (nn.Dropout(), None, "was given no key"), (torch.rand_like, None, "was given no key"),
    (lambda x: torch.rand(2, generator=torch.Generator()), KEY, "Generator of its own"),
    (lambda x: torch.manual_seed(0), KEY, "cannot set a seed")])
def test_draw_that_cannot_follow_a_key_raises(function, key, message):
    with pytest.raises(RuntimeError, match=message):
        applied(function, jnp.ones(2), key=key and jax.random.key(key))


def test_change_that_would_be_lost_raises_until_it_is_among_the_buffers():
    model = module_of(torch, lambda self, x: self.scale.data.mul_(2) * self.count.add_(1) * x,
                      scale=nn.Parameter(torch.ones(())), count=nn.Buffer(torch.zeros(()), persistent=False))
    apply, params, buffers = as_jax(model)
    assert not buffers
    with pytest.raises(RuntimeError, match="changes scale"):
        apply(params, {}, jnp.ones(()))
    with pytest.raises(RuntimeError, match="changes count"):
        apply({}, params, jnp.ones(()))
    assert apply({}, {**params, "count": jnp.ones(())}, jnp.ones(())) == (4, {"scale": 2, "count": 2})
    assert (model.scale, model.count) == (1, 0)


def test_weights_that_are_reached_through_a_global_raise():
    with pytest.raises(RuntimeError, match="inner.0.weight by way of a global"):
        applied(module_of(torch, lambda _, x: SHARED(x), inner=SHARED), normal(3, 4))
    assert not SHARED[1].running_mean.any()


def test_bad_arguments_are_named():
    apply, params, _ = as_jax(nn.Linear(2, 2))
    with pytest.raises(ValueError, match=r"lack \['bias'\], and hold the unknown names \['b'\]"):
        apply({"weight": params["weight"], "b": params["bias"]}, {}, jnp.ones(2))
    with pytest.raises(TypeError, match="parameters and of buffers first"):
        apply(params, jnp.ones(2))
    with pytest.raises(TypeError, match="passed as key="):
        apply(params, {}, jax.random.key(KEY))
    with pytest.raises(ValueError, match="Call the lazy module once"):
        as_jax(nn.LazyLinear(2))


def test_comparison_that_no_draw_can_change_may_be_read():
    def layer_drop(x, rate):
        return x if torch.rand(()) < rate else -x

    key = jax.random.key(KEY)
    assert [applied(layer_drop, jnp.ones(()), rate, key=key) for rate in (0.0, 1.0)] == [-1, 1]
    for rate in (1e-9, 0.5, 1 - 1e-7):
        with pytest.raises(TracedValueError):
            applied(layer_drop, jnp.ones(()), rate, key=key)
