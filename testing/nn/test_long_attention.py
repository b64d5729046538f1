"""Attention in blocks of queries: its values are PyTorch's, and its memory is linear in the length."""

import tracemalloc

import numpy as np
import pytest

import torchshim
from testing.nn.test_attention import attend
from testing.oracle import TOLERANCES, agree, agree_on, agree_with_gradients, fail_alike, to_numpy
from torchshim._engine.backends.xla import compilation
from torchshim._engine.runtime import policy
from torchshim._ops.nn import attention

L, S = 300, 70  # two blocks of queries and a part of one
USUAL = [(2, 2, L, 8), (2, 2, S, 8), (2, 2, S, 8)]


@pytest.fixture(name="blocks")
def blocks_fixture(monkeypatch):
    monkeypatch.setattr(attention, "_MOST_SCORES", 0)


@pytest.mark.usefixtures("executor")
def test_a_long_causal_layer(device):
    def program(torch, where):
        x = torch.randn(1, 8, 2048, 64).to(where).requires_grad_()
        output = attend(torch, x, x, x, is_causal=True)
        output.sum().backward()
        return output, x.grad

    agree_on(device, program)


@pytest.mark.usefixtures("executor", "blocks")
@pytest.mark.parametrize("shapes, options", [
    (USUAL, {}), ([(256, 4), (400, 4), (400, 3)], {"is_causal": True}),
    ([(2, 4, L, 5), (2, 2, S, 5), (2, 1, S, 7)], {"enable_gqa": True, "scale": 0.3, "is_causal": True}),
    ([(3, 1, L, 4), (2, S, 4), (S, 2)], {}), ([(0, L, 4), (0, S, 4), (0, S, 4)], {}),
    *(([*USUAL, mask], {}) for mask in ((L, S), (2, 1, 1, S), (2, L, 1), (2, 2, L, S)))])
def test_shapes_options_and_learnt_masks(shapes, options):
    agree_with_gradients(lambda torch, *inputs: attend(torch, *inputs, **options), *shapes)


@pytest.mark.usefixtures("executor", "blocks")
def test_masks_that_hide_whole_rows():
    def function(torch, *inputs):
        allowed = (torch.rand(L, S) < 0.5) & (torch.arange(L)[:, None] % 7 < 5)
        padding = torch.arange(S) < torch.tensor([0, 9]).reshape(2, 1, 1, 1)
        return [attend(torch, *inputs, mask) for mask in (allowed, allowed.float().log(), padding)]

    agree_with_gradients(function, *USUAL)


@pytest.mark.usefixtures("blocks")
@pytest.mark.parametrize("shape", [(1, S), (L, 1), (L, S)])
def test_a_learnt_mask_beside_the_causal_one(shape):
    def function(torch, *inputs):
        if torch is torchshim:
            return attend(torch, *inputs, is_causal=True)
        return attend(torch, *inputs[:3], inputs[3] + torch.ones(L, S).tril().log())

    agree_with_gradients(function, *USUAL, shape)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bits_lose_no_more_in_blocks(dtype, monkeypatch):
    def results(kind):
        torchshim.manual_seed(0)
        *inputs, probe = (torchshim.randn(shape, dtype=getattr(torchshim, dtype)).to(kind).requires_grad_()
                          for shape in ((2048, 8), (S, 8), (S, 8), (1, S), (2048, 8)))
        output = attend(torchshim, *inputs)
        assert output.dtype is kind
        return [to_numpy(item).astype(float) for item in (output, *torchshim.autograd.grad(output, inputs, probe))]

    exact, short = results(torchshim.float64), results(getattr(torchshim, dtype))
    monkeypatch.setattr(attention, "_MOST_SCORES", 0)
    for right, plain, ours in zip(exact, short, results(getattr(torchshim, dtype))):
        assert np.linalg.norm(ours - right) <= min(1.1 * np.linalg.norm(plain - right),
                                                   TOLERANCES[dtype][0] * np.linalg.norm(right))


@pytest.mark.usefixtures("executor", "blocks")
def test_second_derivative():
    agree_with_gradients(lambda torch, *inputs: torch.autograd.grad(attend(torch, *inputs).square().sum(), inputs,
                                                                    create_graph=True),
                         (L, 4), (5, 4), (5, 2), (L, 5), dtype="float64")


@pytest.mark.usefixtures("blocks")
def test_function_transforms():
    def program(torch):
        query, key, mask = (torch.randn(shape, dtype=torch.float64) for shape in ((3, L, 4), (5, 4), (L, 5)))
        slopes = torch.func.grad(lambda x, bias: attend(torch, x, key, key, bias).square().sum(), (0, 1))
        return torch.vmap(slopes, (0, None))(query, mask)

    agree(program)


@pytest.mark.usefixtures("executor", "blocks")
def test_dropout_thins_each_block_anew_and_alike_in_both_passes(device):
    torchshim.manual_seed(0)
    *inputs, probe = (torchshim.randn(shape).to(device).requires_grad_() for shape in ((L, 4), (S, 4), (L, S)))
    inputs.append(torchshim.eye(S, device=device, requires_grad=True))
    dropped = attend(torchshim, *inputs, dropout_p=0.25)  # the output is then the weights
    kept = to_numpy(dropped) != 0
    assert abs(kept.mean() - 0.75) < 0.012 and abs(np.corrcoef(kept[:128].flat, kept[128:256].flat)[0, 1]) < 0.04
    expected = ((inputs[0] @ inputs[1].T / 2).softmax(1) * (dropped != 0) / 0.75) @ inputs[2]
    for ours, plain in zip(*((item, *torchshim.autograd.grad(item, inputs, probe)) for item in (dropped, expected))):
        np.testing.assert_allclose(to_numpy(ours), to_numpy(plain), 1e-4, 1e-5)


@pytest.mark.usefixtures("blocks")
def test_strides_and_errors():
    agree(lambda torch: attend(torch, *[torch.randn(2, L, 3, 4).transpose(1, 2)] * 3).stride())
    fail_alike(lambda torch: attend(torch, *[torch.ones(L, 4)] * 3, torch.ones(L - 1, L)))


def train(length, device, masked):
    x = torchshim.ones(1, 2, length, 8, device=device, requires_grad=True)
    mask = torchshim.zeros(1, length, device=device, requires_grad=True) if masked else None
    attend(torchshim, x, x, x, mask, 0.1 * masked, not masked).sum().backward()
    return x.grad.sum().item()


@pytest.mark.parametrize("masked", [False, True])
def test_compiled_scratch_space_is_linear_in_the_length(device, masked, monkeypatch):
    finish, sizes = compilation.Job.finish, []

    def measured(job):
        memory = finish(job).compiled.memory_analysis()
        sizes[-1] = max(sizes[-1], memory.temp_size_in_bytes + memory.output_size_in_bytes)
        return job

    monkeypatch.setattr(compilation.Job, "finish", measured)
    with policy.using_executor("compile"):
        for length in (2000, 4000):
            sizes.append(0)
            train(length, device, masked)
    assert 0 < sizes[1] < 2.1 * sizes[0] and sizes[1] < 2 * 4000 ** 2 * 4 / 4  # a quarter of the scores


def test_the_interpreter_holds_few_scores():
    tracemalloc.start()
    try:
        with policy.using_executor("interpret"):
            train(4000, "cpu", False)
        assert tracemalloc.get_traced_memory()[1] < 2 * 4000 ** 2 * 4 / 4
    finally:
        tracemalloc.stop()


@pytest.mark.usefixtures("executor")
def test_an_infinite_key_does_not_reach_the_queries_before_it():
    def program(torch):
        query, key, value = torch.randn(3, 1, 2, 9, 8)
        key[..., -1, 0] = float("inf")
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)[..., :-1, :]

    agree(program)
