"""`torch.testing` judges, reports and draws as PyTorch's does."""
# pylint: disable=missing-function-docstring

import itertools
import math
import re

import numpy as np
import pytest

from testing.oracle import agree, fail_alike


def verdict(check, *pair, **options):
    try:
        return check(*pair, **options)
    except (AssertionError, TypeError, ValueError) as error:
        lines = str(error).splitlines()
        if "attribute" in lines[0]:  # each side has its own words between the name and the two values
            return type(error), re.search(r"attribute ('.+').*: (.+ != .+)", lines[0]).groups(), lines[1:]
        return type(error), "are not" in lines[0] and [
            line.partition("difference")[0] + line.partition(" at ")[2] for line in lines]


@pytest.mark.parametrize("options", [
    {}, {"rtol": 0, "atol": 0.5}, {"equal_nan": True}, {"check_dtype": False}, {"check_stride": True},
    {"allow_subclasses": False}, {"check_device": False}, {"msg": "not close"}, {"msg": str.lower}], ids=str)
def test_assert_close(options):
    def program(torch):
        tensor, grid = torch.tensor, torch.arange(4.0).reshape(2, 2)
        pairs = [(grid + gap, grid) for gap in (0, 1e-6, 1e-4)] + [
            (grid, grid.t()), (grid, grid.t().contiguous().t()), (grid, grid.double()), (grid, grid[0]),
            (grid.bfloat16() * 1.01, grid.bfloat16()), (grid.half() * 1.01, grid.half()), (grid * 1j, grid * 1.1j),
            (tensor([1, 5]).byte(), tensor([2, 3]).byte()), (tensor([2 ** 20]), tensor([2 ** 20 + 1])),
            (tensor([True]), tensor([False])), (tensor([math.nan]),) * 2, (tensor([math.inf]),) * 2,
            (tensor([1.0]), tensor([math.inf])), (tensor(1.0), tensor(2.0)), (torch.nn.Parameter(grid), grid),
            (1.0, 1.0 + 1e-9), (1.0, 2.0), (1, 1.0), (1, 2), (True, True), (None, None), (None, 1), ("a", "a"),
            (grid, 1),
            (np.ones(2), np.ones(2)), (np.ones(2), tensor([1.0, 1.0])), ([grid], (grid,)), ([grid], []),
            ({"a": [1, grid]}, {"a": [1, grid + 1]}), ({"a": 1}, {"b": 1}), (grid.to("meta"),) * 2]
        return [verdict(torch.testing.assert_close, *pair, **options) for pair in pairs]

    agree(program)


def test_both_tolerances_or_none():
    fail_alike(lambda torch: torch.testing.assert_close(1.0, 1.0, rtol=0.5))


def test_assert_allclose():
    agree(lambda torch: [verdict(torch.testing.assert_allclose, torch.ones(2), other) for other in (
        [1, 1.00005], [1, 1.01], torch.ones(2).double())])


def test_make_tensor():
    def program(torch):
        made = [torch.testing.make_tensor(3, 4, dtype=getattr(torch, name), device="cpu", **options)
                for name, options in itertools.product(
                    ("bool", "uint8", "int8", "int64", "float32", "bfloat16", "complex128"),
                    ({}, {"low": 0, "high": 1.5, "exclude_zero": True}, {"noncontiguous": True}, {"low": -300}))]
        return made, [item.stride() for item in made], torch.testing.make_tensor(
            (1, 2, 2, 2), dtype=torch.float, device="cpu", requires_grad=True, memory_format=torch.channels_last)

    agree(program)
    for options in ({"low": 3, "high": 2}, {"requires_grad": True}, {"low": 200, "high": 300}):
        fail_alike(lambda torch, given=options: torch.testing.make_tensor(1, dtype=torch.int8, device="cpu", **given))
