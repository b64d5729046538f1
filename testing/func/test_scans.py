"""`associative_scan` gives what a loop gives on PyTorch."""

import itertools

import pytest
import torch as pytorch

from testing.oracle import agree_with_gradients, submodule


@pytest.mark.parametrize("mode, reverse", [("pointwise", False), ("generic", True)])
def test_scan_agrees_with_a_loop(mode, reverse):
    def combine(left, right):
        return left[0] * right[0], right[0] * left[1] + right[1]

    def scanned(torch, *pair):
        if torch is not pytorch:
            scan = submodule(torch, "_higher_order_ops.associative_scan").associative_scan
            return scan(combine, pair, 1, reverse, mode)
        order = slice(None, None, -1 if reverse else 1)
        rows = list(itertools.accumulate(list(zip(*(item.unbind(1) for item in pair)))[order], combine))
        return tuple(torch.stack(column, 1) for column in zip(*rows[order]))

    agree_with_gradients(scanned, (2, 7), (2, 7))
