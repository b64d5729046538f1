"""The 16-bit products that XLA computes for graphs that are interpreted."""

import math

import numpy as np
import pytest

import torchshim
from testing.engine.test_products import whole_numbers
from testing.oracle import agree
from torchshim._engine.backends.cpu import narrow_products
from torchshim._engine.runtime import policy

linear = torchshim.nn.functional.linear


@pytest.fixture(name="compiled")
def _compiled(monkeypatch):
    """No graph turns hot. It gives the rows of each product that is compiled."""
    rows, traced = [], narrow_products._Programs._traced
    monkeypatch.setattr(policy, "choose", lambda *_: None)
    monkeypatch.setattr(narrow_products._Programs, "_traced",
                        lambda self, count: rows.append(count) or traced(self, count))
    narrow_products._programs_of.cache_clear()
    with policy.using_executor("auto"):
        yield rows


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("shape", [(1,), (3, 11), (64,), (5, 131)])
def test_a_layer_and_its_gradients_are_exact(compiled, monkeypatch, shape, dtype):
    def program(torch):
        x, weight, bias = (whole_numbers(torch, dtype, *sizes) for sizes in ((*shape, 384), (520, 384), (520,)))
        x[..., -1, 0], weight[3, -1], weight[5, 0] = math.inf, math.inf, math.nan
        leaves = [item.requires_grad_() for item in (x, weight)]
        results = [torch.nn.functional.linear(x, weight, bias), x @ weight.T, x @ weight.T.contiguous(),
                   weight @ x.reshape(-1, 384).T, x[..., ::2] @ weight[:, ::2].T]
        return results, [torch.autograd.grad(item, leaves, whole_numbers(torch, dtype, *item.shape))
                         for item in results]

    monkeypatch.setattr(narrow_products, "_COMPILING", dict.fromkeys(narrow_products._COMPILING, 0))
    agree(program, (0, 0))
    assert len(compiled) > 2


def test_many_lengths_share_a_few_programs(compiled):
    weight = whole_numbers(torchshim, "bfloat16", 768, 512)
    for rows in np.random.default_rng(0).permutation(range(1, 257)).tolist():
        x = whole_numbers(torchshim, "bfloat16", rows, 512)
        assert torchshim.equal(linear(x, weight), linear(x.float(), weight.float()).bfloat16())
    assert sorted(compiled) == list(range(32, 257, 32))


def test_a_product_that_comes_once_is_not_compiled(compiled):
    for width in range(400, 420):
        assert linear(torchshim.ones(8, width).bfloat16(), torchshim.ones(512, width).bfloat16()).isfinite().all()
    assert not compiled


@pytest.mark.usefixtures("compiled")
def test_a_weight_from_a_file_is_moved_once(tmp_path):
    (tmp_path / "weight").write_bytes(bytes(8) + np.full(512 * 512, 0x3F80, np.uint16).tobytes())
    storage = torchshim.UntypedStorage.from_file(tmp_path / "weight", False, 8 + 2 * 512 * 512)[8:]
    weight, places = torchshim.asarray(storage, dtype=torchshim.uint8).view(torchshim.bfloat16).view(512, 512), set()
    del storage
    for _ in range(3):
        assert (linear(torchshim.ones(2, 512).bfloat16(), weight) == 512).all()
        places.add(weight._storage.value.data.ctypes.data)
    assert len(places) == 1 and places.pop() % 64 == 0
