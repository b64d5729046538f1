"""The rules of padding hold for parameters and indices that no op gives them today."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from testing.padding import padding
from torchshim._engine.ir.kernels import trace_kernel
from torchshim._engine.ir.program import jax_settings
from torchshim._engine.ir.values import from_host
from torchshim._engine.runtime import recorder, transfers

ROUNDS = ((11, 9), (16, 15), (15, 12), (13, 13), (10, 9))
ROWS = lax.GatherDimensionNumbers((1, 2), (), (0,))
WINDOWS = lax.ScatterDimensionNumbers((1, 2), (), (0,))


def scattered(scatter, mode):
    return lambda x, i: scatter(x, i[:, None], jnp.ones((len(i), 2, x.shape[1]), x.dtype) * 3, WINDOWS, mode=mode)


# `x` has the shape (n, m). `i` has m indices, some of them outside [0, n).
GROUPS = {
    "clamped": [
        lambda x, i: lax.dynamic_slice_in_dim(x, i[-1], 3), lambda x, i: lax.dynamic_slice_in_dim(x, i[0], len(x) - 4),
        lambda x, i: lax.dynamic_update_slice_in_dim(x, -x[2:], i[-1], 0),
        lambda x, i: lax.dynamic_update_slice(x, -x[:2, :2], (i[-1], i[1])),
        *(lambda x, i, mode=mode: lax.gather(x, i[:, None], ROWS, (2, x.shape[1]), mode=mode, fill_value=5)
          for mode in ("clip", "fill")),
        scattered(lax.scatter, "drop"), scattered(lax.scatter_sub, "clip"), scattered(lax.scatter_mul, "drop"),
    ],
    "ends": [
        lambda x, i: lax.cumsum(x, 0, reverse=True), lambda x, i: lax.cummin(x, 1, reverse=True),
        lambda x, i: lax.cumprod(x, 1, reverse=True), lambda x, i: lax.reduce_xor(i, [0]),
        lambda x, i: lax.reduce_and(i | 6, [0]), lambda x, i: lax.top_k(i.astype(np.uint8), 4),
        lambda x, i: lax.sort((i // 4, -i, x[0]), num_keys=2),
        lambda x, i: lax.pad(x, x[0, 0], [(2, -3, 1), (3 - len(x), 2 * len(x), 2)]),
        lambda x, i: lax.pad(x, x[0, 0], [(2 * len(x), -2 * len(x) - 2, 0), (-2, 0, 0)]),
        lambda x, i: lax.split(x, (2, len(x) - 5, 3)), lambda x, i: lax.slice(x, (len(x) // 2, 1), x.shape, (2, 3)),
        lambda x, i: lax.reshape(x, (x.size,), (1, 0)), lambda x, i: jnp.tile(x, (2, 3)),
        lambda x, i: lax.reduce_window(x, np.inf, lax.min, (3, 2), (2, 1), ((1, 2), (0, 0)), None, (1, 2)),
    ],
    "control": [
        lambda x, i: lax.cond(i[-1] % 2 == 0, lambda: x.sum(0), lambda: x.max(0)),
        lambda x, i: lax.while_loop(lambda y: jnp.abs(y).max() < 99, lambda y: y * 2 + y.mean(), x),
        lambda x, i: lax.scan(lambda total, row: (total + row, row.max() + total), x[0], x, reverse=True),
        lambda x, i: lax.scan(lambda total, _: (total + x.min(), None), x[0], length=2 * len(x) + 1)[0],
        lambda x, i: jax.grad(
            lambda y: lax.reduce_window(y[:, :4], -np.inf, lax.max, (1, 2), (1, 1), "VALID").sum())(x),
    ],
}


@pytest.mark.parametrize("group", GROUPS)
def test_a_padded_primitive_gives_what_it_does_without_padding(group):
    def function(*arrays):
        return jax.tree.leaves([item(*arrays) for item in GROUPS[group]])

    with padding() as watch:
        for count, (n, m) in enumerate(ROUNDS):
            rng = np.random.default_rng(n)
            arrays = rng.standard_normal((n, m)), np.append(rng.integers(-2, n + 3, m - 1), n - count % 3)
            values = list(map(from_host, arrays))
            kernel = trace_kernel(group, function, [value.spec for value in values], "cpu")
            watch.forget()
            results = list(map(transfers.to_host, recorder.record(kernel, values)))
            assert not count or watch.padded and not watch.cold, watch
            with jax_settings():
                expected = jax.jit(function)(*arrays) if count == 2 else kernel.run(*arrays)
            for place, (actual, wanted) in enumerate(zip(results, expected, strict=True)):
                np.testing.assert_allclose(actual, wanted, 1e-12, 1e-12, err_msg=f"{place} at {n, m}", strict=True)
