"""Whichever axis of whichever operand is dealt out, shares and tail together give what the whole program gives."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from torchshim._engine import lowering, shares
from torchshim._engine.program import inlined, jax_settings, trace
from torchshim._engine.splits import Split

CUBE, SQUARE = (6, 6, 6), (6, 6)  # with equal sizes, no wrong axis is caught by its shape
IMAGES, FILTERS = (6, 6, 4, 4), (6, 6, 3, 3)


def convolve(image, filters, groups=1):
    return lax.conv_general_dilated(image, filters, (1, 1), "SAME", feature_group_count=groups)


def filter_gradient(image, gradient, groups=1):
    return jax.vjp(lambda filters: convolve(image, filters, groups), jnp.zeros((6, 6 // groups, 3, 3)))[1](gradient)[0]


def recur(items, weight):
    return lax.scan(lambda state, item: (jnp.tanh(state @ weight + item),) * 2, jnp.zeros(SQUARE), items)


def lookup(table, places):
    return table.at[places].get(mode="fill", fill_value=0)


def pick(table, places):
    return jnp.take_along_axis(table, places, 1, mode="clip")


def lookup_gradient(function, places, gradient):
    return jax.vjp(lambda table: function(table, places), jnp.zeros(SQUARE))[1](gradient)[0]


# A function, its operands (a list stands for indices), and for each of these the axes that need no tail.
CASES = {
    "pointwise": (lambda a, b, c: jnp.where(a > 0, lax.mul(a, b), c), [CUBE, (6, 1, 6), ()], ["012", "02", ""]),
    "barrier": (lambda a, b: lax.optimization_barrier((a * 2, b * 2)), [SQUARE, (1, 6)], ["1", "1"]),
    "broadcast": (lambda a: lax.broadcast_in_dim(a, (6, 6, 6, 6), (0, 1, 3)), [(6, 1, 6)], ["02"]),
    "transpose": (lambda a: a.transpose(1, 2, 0), [CUBE], ["012"]),
    "squeeze": (lambda a: a.squeeze(1), [(6, 1, 6)], ["02"]),
    "merge": (lambda a: a.reshape(36, 6), [CUBE], ["012"]),
    "unmerge": (lambda a: a.reshape(-1).reshape(6, 1, 36), [CUBE], ["012"]),
    "reshape across shares": (lambda a: a.reshape(6, 5), [(5, 6)], [""]),
    "sum": (lambda a: a.sum(1), [CUBE], ["012"]),
    "linear in a sum": (lambda a, b: (a.sum(1).T + a.sum(1) + b).reshape(-1), [CUBE, SQUARE], ["1", "01"]),
    "not linear in a sum": (lambda a: jnp.exp(a.sum(1)), [CUBE], ["02"]),
    "centred": (lambda a: a - a.mean(0), [CUBE], ["12"]),
    "extremes": (lambda a: (a.max(0), a.argmin(0), (a > 1).any(0)), [CUBE], ["12"]),
    "cumsum": (lambda a: jnp.cumsum(a, 1), [CUBE], ["02"]),
    "sort": (lambda a: jnp.sort(a, 1), [CUBE], [""]),
    "flip": (lambda a: lax.rev(a, [2]), [CUBE], ["01"]),
    "slice": (lambda a: lax.slice(a, (0, 0, 1), CUBE, (2, 1, 1)), [CUBE], ["1"]),
    "shift": (lambda a: lax.pad(a, 1.0, [(1, -1, 0), (0, 0, 0), (0, 0, 1)]), [CUBE], ["1"]),
    "window": (lambda a, i: lax.dynamic_slice(a, (i, i, i), (6, 3, 6)), [CUBE, []], ["02", ""]),
    "overwrite": (lambda a, b, i: lax.dynamic_update_slice(a, b, (i, i)), [SQUARE, (6, 1), []], ["0", "0", ""]),
    "join": (lambda a, b: jnp.concatenate([a, b], 1), [CUBE, CUBE], ["02", "02"]),
    "stack": (lambda a, b: jnp.stack([a, b], 1), [SQUARE, SQUARE], ["01", "01"]),
    "split": (lambda a: lax.split(a, [3, 3], 0), [CUBE], ["12"]),
    "positions": (lambda a: a * jnp.arange(6)[:, None], [SQUARE], ["01"]),
    "product": (lambda a, b: lax.dot_general(a, b, (((0,), (2,)), ((2,), (1,)))), [CUBE, CUBE], ["012", "012"]),
    "pairs of examples": (lambda a: a @ a.T, [SQUARE], ["1"]),
    "convolution": (convolve, [IMAGES, FILTERS], ["01", "1"]),
    "depthwise": (lambda a, b: convolve(a, b, 6), [IMAGES, (6, 1, 3, 3)], ["0", ""]),
    "filter gradient": (filter_gradient, [IMAGES, IMAGES], ["01", "0"]),
    "depthwise gradient": (lambda a, b: filter_gradient(a, b, 6), [IMAGES, IMAGES], ["0", "0"]),
    "lookup": (lookup, [SQUARE, [6, 6]], ["1", "01"]),
    "pick": (pick, [SQUARE, [6, 6]], ["0", "01"]),
    "lookup gradient": (lambda i, a: lookup_gradient(lookup, i, a), [[6, 6], CUBE], ["01", "012"]),
    "pick gradient": (lambda i, a: lookup_gradient(pick, i, a), [[6, 6], SQUARE], ["01", "01"]),
    "add to a table": (lambda a, i, b: a.at[i].add(b), [SQUARE, [6], SQUARE], ["1", "0", "01"]),
    "recurrence": (recur, [CUBE, SQUARE], ["1", ""]),
    "transposing loop": (lambda a: lax.scan(lambda s, _: (s.T * 2, s), a, length=3), [SQUARE], [""]),
    "resetting loop": (lambda a, b: lax.scan(lambda s, _: (b, s), a, length=2), [SQUARE, SQUARE], ["01", "01"]),
    "summing loop": (lambda a: lax.scan(lambda s, x: (s + x.sum(0), x * 2), jnp.zeros(6), a), [CUBE], ["2"]),
}


def by_shares(plan, arguments):
    handed, tail = plan.tail()
    wanted = [(var, plan.splits[var]) for var in handed]
    parts = zip(*(plan.emit(np.int32(share), arguments, wanted) for share in range(plan.count)))
    joined = list(map(plan.joined, handed, parts))
    return list(map(lowering.plain, lowering.emit(tail, [*arguments, *joined], cpu=True)))


def traced(function, arguments):
    return inlined(trace(lambda *operands: jax.tree.leaves(function(*operands)), arguments))


@pytest.mark.parametrize("name", CASES)
def test_shares_add_up_to_the_whole(name):
    function, shapes, expected_axes = CASES[name]
    random = np.random.default_rng(0)
    with jax_settings():
        arguments = [jnp.asarray(random.integers(1, 8, shape) if isinstance(shape, list) else random.normal(size=shape))
                     for shape in shapes]
        program, expected = traced(function, arguments), jax.tree.leaves(function(*arguments))
        for count, rounds in ((2, 1), (3, 2)):
            axes = [""] * len(shapes)
            for var, axis in itertools.product(program.inputs, range(4)):
                if arguments[var].shape[axis:axis + 1] == (6,):
                    plan = shares.Plan(program, count, {var: Split(axis, rounds)}, [var])
                    axes[var] += str(axis) * (any(any(step.results) for step in plan.steps) and not plan.late)
                    for ours, theirs in zip(by_shares(plan, arguments), expected, strict=True):
                        np.testing.assert_allclose(ours, theirs, 1e-12, 1e-12, err_msg=f"{var}, {axis}", strict=True)
            assert rounds > 1 or axes == expected_axes


def test_a_sum_in_half_precision_is_not_taken_in_parts():
    program = traced(lambda a: a.T @ a, [np.ones(SQUARE, jnp.bfloat16)])
    assert shares.Plan(program, 2, {0: Split(0)}, [0]).late
