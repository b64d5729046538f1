"""A fill value that float16 cannot hold."""
# pylint: disable=missing-function-docstring

import pytest

from testing.oracle import agree, fail_alike


@pytest.mark.parametrize("fill", [lambda torch, x: torch.full((2,), 1e9, dtype=x.dtype), lambda torch, x: x.fill_(-1e9),
                                  lambda torch, x: torch.full_like(x, 7e4),
                                  lambda torch, x: x.masked_fill(x > 0, -1e9)])
def test_it_is_refused(fill):
    fail_alike(lambda torch: fill(torch, torch.ones(2).half()), "overflow")


def test_a_single_element_becomes_infinite():
    agree(lambda torch: torch.full((1,), 1e9, dtype=torch.float16))
