"""Uniform draws in the 16-bit dtypes."""
# pylint: disable=missing-function-docstring

import pytest

from testing.oracle import agree


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("bounds", [(0, 1), (-0.3, 0.7)])
def test_one_seed_gives_the_same_bits(dtype, bounds):
    agree(lambda torch: torch.empty(9000, dtype=getattr(torch, dtype)).uniform_(*bounds), (0, 0))
