"""What a newer JAX may add to a program: a primitive without a NumPy rule, or a parameter that a rule does not know."""

from __future__ import annotations

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import Array, lax
from jax.extend import core
from jax.interpreters import mlir

import torchshim
from torchshim._engine.backends import numpy_rules
from torchshim._engine.backends.xla import clients
from torchshim._engine.ir import symbolic
from torchshim._engine.ir.kernels import trace_kernel
from torchshim._engine.ir.program import CUSTOM_CALLS, jax_settings, trace
from torchshim._engine.ir.values import CPU, spec_of
from torchshim._tensor.dispatch import kernel

LARGE = np.arange(128 * 128, dtype=np.float32).reshape(128, 128) % 7  # enough for its memory to be reused


def planted(name, function):
    """A primitive that only XLA can compute."""
    primitive = core.Primitive(name)
    primitive.def_impl(lambda *arrays, **params: jax.jit(lambda *items: function(*items, **params))(*arrays))

    @primitive.def_abstract_eval
    def result(*avals, **params):
        shaped = jax.eval_shape(lambda *items: function(*items, **params), *avals)
        return jax.core.ShapedArray(shaped.shape, shaped.dtype)

    mlir.register_lowering(primitive, mlir.lower_fun(function, multiple_results=False))
    return primitive.bind


def scaled(primitive):
    """One of JAX's primitives, with a new parameter that multiplies its result."""
    return planted(primitive.name, lambda *arrays, scale, **params: primitive.bind(*arrays, **params) * scale)


def with_scale(function):
    """A function that is one primitive, with that primitive's new parameter set to 3."""

    def changed(*arrays):
        (equation,) = jax.make_jaxpr(function)(*arrays).eqns
        return scaled(equation.primitive)(*arrays, scale=3, **equation.params)

    return changed


def interpreted(function, *arrays):
    with jax_settings():
        return numpy_rules.translate(trace(lambda *items: [function(*items)], arrays))(*arrays)[0]


@pytest.mark.usefixtures("executor")
def test_an_unknown_primitive_runs_in_xla():
    mixed = planted("mixed", lambda x, y: 2 * x + y[::-1])

    @kernel()
    def mix(input: Array) -> Array:
        return mixed(input + 1, input) - 1

    np.testing.assert_array_equal(mix(torchshim.tensor(LARGE)).numpy(), 2 * LARGE + LARGE[::-1] + 1)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("function", [
    lambda x, y: lax.add(x, y), lambda x, y: lax.mul(x, y), lambda x, y: lax.dot(x, y),  # pylint: disable=unnecessary-lambda
    lambda x, y: lax.concatenate([x, y], 0), lambda x: lax.reduce_sum(x, (0,)), lambda x: lax.reduce_sum_p.bind(
        x, axes=(), out_sharding=None), lambda x: lax.reshape(x, (64, 256)), lambda x: lax.transpose(x, (1, 0))])
def test_an_unknown_parameter_is_not_ignored(function):
    count = len(inspect.signature(function).parameters)

    @kernel()
    def changed(input: Array) -> Array:
        return with_scale(function)(*[input] * count) + 1  # the sum must not be written into XLA's result

    np.testing.assert_array_equal(changed(torchshim.tensor(LARGE)).numpy(), 3 * function(*[LARGE] * count) + 1)


@pytest.mark.usefixtures("executor")
def test_an_unknown_parameter_is_not_ignored_after_a_convolution():
    @kernel()
    def changed(input: Array) -> Array:
        return with_scale(lambda x: lax.transpose(x, (0, 1, 3, 2)))(lax.conv(input, input[..., :2, :2], (1, 1), "SAME"))

    image = LARGE[:4, :25].reshape(2, 2, 5, 5)
    np.testing.assert_array_equal(changed(torchshim.tensor(image)).numpy(),
                                  3 * lax.conv(image, image[..., :2, :2], (1, 1), "SAME").mT)


def test_no_rule_takes_whatever_it_is_given():
    assert {name for name, rule in numpy_rules.RULES.items() if inspect.getfullargspec(rule).varkw} == CUSTOM_CALLS


def test_nothing_unknown_is_carried_to_other_shapes():
    scalar, vector = (spec_of(shape, np.dtype(np.float32), CPU) for shape in ((), (3,)))
    assert trace_kernel("known", lambda x: [lax.neg(x)], [scalar], CPU).pointwise
    assert not trace_kernel("changed", lambda x: [with_scale(lax.neg)(x)], [scalar], CPU).pointwise
    with pytest.raises(NotImplementedError, match="a parameter of neg"):
        symbolic.trace_template("changed", lambda x: [with_scale(lax.neg)(x)], [vector], CPU, {0})


def test_a_scatter_with_a_function_of_its_own():
    def negated(x):
        return x.at[jnp.array([0, 2])].apply(jnp.negative)

    assert interpreted(negated, np.float32([1, 2, 3])).tolist() == [-1, 2, -3]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("function", [
    jnp.log2, jnp.sinc, lambda x: jnp.frexp(x)[0], lambda x: jnp.polyval(x[:3], x), lambda x: jnp.polyval(x[:1], x),
    lambda x: jnp.searchsorted(x, x * 2)])
def test_what_newer_versions_spell_with_new_primitives_stays_on_numpy(function, dtype, monkeypatch):
    values = np.array([0.01, 0.3, 1.5, 2.25, 9.5], dtype)
    with jax_settings():
        expected = function(jnp.asarray(values))
    monkeypatch.setattr(clients, "require_xla", pytest.fail)
    np.testing.assert_allclose(interpreted(function, values), expected, 32 * np.finfo(dtype).eps, strict=True)
