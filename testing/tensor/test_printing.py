"""Tensors print as PyTorch's do."""
# pylint: disable=missing-function-docstring

import numpy as np
import pytest

from testing.oracle import agree, fail_alike

SHAPES = [(), (1,), (7,), (18,), (19,), (40,), (3, 4), (2, 25), (2, 3, 2), (2, 1, 2, 2), (1001,), (40, 40), (7, 6, 30),
          (0,), (0, 3)]
OPTIONS = [{}, {"precision": 1}, {"precision": 8, "linewidth": 40}, {"threshold": 5, "edgeitems": 1},
           {"threshold": 5, "edgeitems": 0}, {"sci_mode": True}, {"sci_mode": False}, {"profile": "short"},
           {"profile": "full", "linewidth": 200}, {"linewidth": 5}]


def samples(shape):
    rng = np.random.default_rng(len(shape))
    normal = rng.normal(size=shape)
    odd = np.where(rng.random(shape) < 0.3, rng.choice([np.nan, np.inf, -np.inf, 0, -0.0], shape), normal)
    return [normal, 1 + rng.random(shape), np.round(normal * 50), np.round(normal * 1e9), normal * 1e-6, odd,
            np.round(odd), normal * 0, odd * np.inf]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_every_kind_of_number_and_shape(options):
    def program(torch):
        torch.set_printoptions(**options)
        try:
            texts = []
            for shape in SHAPES[:None if "profile" not in options else 11]:
                arrays = samples(shape)
                texts += [repr(torch.tensor(array, dtype=torch.float32)) for array in arrays]
                texts += [repr(torch.tensor(arrays[2], dtype=torch.float64).to(getattr(torch, name)))
                          for name in ("float64", "half", "bfloat16", "int64", "int16", "bool")]
                texts += [repr(torch.tensor(np.asarray(first + 1j * second), dtype=dtype)) for first, second, dtype in (
                    (arrays[0], arrays[2], torch.cfloat), (arrays[5], arrays[4], torch.cdouble))]
            return texts
        finally:
            torch.set_printoptions(profile="default")

    agree(program)


def test_what_follows_the_elements():
    def program(torch):
        class Tagged(torch.Tensor):
            """A subclass, which prints its own name."""

        leaves = [torch.ones(count, dtype=dtype, requires_grad=True) for count in range(22)
                  for dtype in (torch.float32, torch.float64)]
        return [str(item) for item in (
            *leaves, *(leaf * 2 for leaf in leaves), torch.ones(30, 2, device="meta"), Tagged(torch.ones(30)),
            torch.ones((), dtype=torch.long, device="meta"), torch.nn.Parameter(torch.ones(2, 2)),
            torch.ones(2).to(torch.float8_e4m3fn), torch.ones(2, dtype=torch.uint16))]

    agree(program)


def test_the_default_dtype_is_left_out():
    def program(torch):
        torch.set_default_dtype(torch.float64)
        try:
            return [repr(torch.ones(1, dtype=dtype))
                    for dtype in (torch.float, torch.double, torch.cfloat, torch.cdouble)]
        finally:
            torch.set_default_dtype(torch.float32)

    agree(program)


def test_format():
    agree(lambda torch: [f"{torch.tensor(0.1)} {torch.tensor(2):03d} {torch.tensor(1.5, requires_grad=True) * 2:.2e}",
                         f"{torch.ones(1)} {torch.nn.Parameter(torch.tensor(1.0))} {torch.ones((), device='meta')}"])
    fail_alike(lambda torch: f"{torch.ones(1):.2f}")
