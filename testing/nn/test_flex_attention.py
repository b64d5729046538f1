"""FlexAttention. PyTorch has no backward pass for it on the CPU, so gradients are those of its definition."""

import importlib
import itertools
import tracemalloc

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, agree_on, agree_with_gradients, fail_alike, submodule
from testing.padding import padding
from torchshim._engine.runtime import policy, report

ours = importlib.import_module("torchshim.nn.attention.flex_attention")
L, S = 150, 70  # a block of queries and a part of one
USUAL = [(2, 4, L, 8), (2, 2, S, 8), (2, 2, S, 5)]


def flex(torch):
    return submodule(torch, "nn.attention.flex_attention")


def causal(_b, _h, query, key):
    return query >= key


def attend(torch, query, key, value, score_mod=None, mask_mod=None):
    """The output and the log-sum-exp; on PyTorch from all the scores, with zeros for a query that sees no key."""
    sizes = (*query.shape[:3], key.shape[2])
    if torch is torchshim:
        mask = mask_mod and ours.create_block_mask(mask_mod, *sizes, query.device, (32, 16))
        output, lse = ours.flex_attention(query, key, value, score_mod, mask, enable_gqa=True, return_lse=True)
        return output, lse.clamp(min=-99)
    key, value = (item.repeat_interleave(sizes[1] // item.shape[1], 1) for item in (key, value))
    scores = query @ key.mT / query.shape[3] ** 0.5
    grid = torch.meshgrid(*map(torch.arange, sizes), indexing="ij")
    scores = score_mod(scores, *grid) if score_mod else scores
    allowed = (mask_mod or flex(torch).noop_mask)(*grid) & (scores != -torch.inf)
    blind = ~allowed.any(3, keepdim=True)
    scores = scores.masked_fill(~allowed, -torch.inf).masked_fill(blind, 0)
    return (scores.softmax(3) * ~blind) @ value, scores.logsumexp(3).masked_fill(blind[..., 0], -99)


def with_documents(torch, query, key, value, slopes, table):
    documents = (torch.arange(L) // 40 + torch.tensor([[0], [1]]) * (torch.arange(L) > 9)).to(query.device)
    mask_mod = flex(torch).and_masks(lambda b, h, q, k: documents[b, q] == documents[b, k], flex(torch).or_masks(
        lambda b, h, q, k: q > k, lambda b, h, q, k: (k < 3) & (h == 1)))
    return attend(torch, query, key, value, mask_mod=mask_mod, score_mod=lambda score, b, h, q, k: (
        3 * torch.tanh(score / 3) + slopes.sigmoid()[h] * (k - q) / 50 + table[h, (q - k).clamp(-5, 5)]))


@pytest.mark.parametrize("place, run", [("cpu", "interpret"), ("cpu", "compile"), *(
    pytest.param("cuda", run, marks=pytest.mark.thorough) for run in ("interpret", "compile"))])
@pytest.mark.usefixtures("gpu")
def test_masks_groups_and_captured_tensors(place, run):
    def program(torch, where):
        inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in (*USUAL, (4,), (4, 11))]
        results = with_documents(torch, *(item.to(where) for item in inputs))
        return results, torch.autograd.grad(results, inputs, [torch.randn(item.shape, dtype=item.dtype).to(where)
                                                              for item in results])

    with policy.using_executor(run):
        agree_on(place, program)


@pytest.mark.parametrize("build", [
    lambda torch, w: None,
    lambda torch, w: lambda score, b, h, q, k: torch.where(q > k, score, -torch.inf),
    lambda torch, w: lambda score, b, h, q, k: score.detach() * w[k % 3] + score * w.detach()[b] + score.abs().sqrt(),
    lambda torch, w: lambda score, b, h, q, k: score.clone().mul_(w[0]).add_(w.view(1, 3)[0 * h, h % 3]).float(),
    lambda torch, w: lambda score, b, h, q, k: score + (score[..., None] * w)[..., 1:].softmax(-1)[..., 0],
    lambda torch, w: lambda score, b, h, q, k: score + w[(score > 0).long()],
], ids=["plain", "masking", "detached", "in place", "vectors", "indexed by the score"])
def test_score_mods(build):
    agree_with_gradients(lambda torch, *inputs: attend(torch, *inputs[:3], build(torch, inputs[3])),
                         (2, 2, 9, 4), (2, 2, 7, 4), (2, 2, 7, 3), (3,))


def test_a_result_that_is_detached_or_constant_passes_no_gradient_to_the_scores():
    query, weight = torchshim.randn(1, 1, 3, 2, requires_grad=True), torchshim.ones((), requires_grad=True)
    for score_mod, slope in ((lambda score, *_: (score * weight).detach(), 0), (lambda *_: weight, 3)):
        lse = ours.flex_attention(query, query, query, score_mod, return_lse=True)[1]
        grads = torchshim.autograd.grad(lse.sum(), (query, weight), materialize_grads=True)
        assert not grads[0].any() and grads[1].item() == pytest.approx(slope)


def test_the_backward_pass_sees_what_the_functions_captured_at_the_call():
    def function(torch, hidden, table):
        # pylint: disable=cell-var-from-loop
        shift = torch.zeros(6)
        for layer in range(3):
            hidden = attend(torch, hidden, hidden, hidden, lambda score, b, h, q, k: (
                score * (layer + 1) + shift[k] + table[layer][k]))[0]
            shift += torch.arange(6)
        return hidden

    agree_with_gradients(function, (1, 2, 6, 4), (3, 6), dtype="float64")


def test_second_and_forward_derivatives_checkpoints_and_vmap():
    def program(torch):
        x, tangent = (torch.randn(1, 1, 130, 2, dtype=torch.float64) for _ in range(2))
        weight = torch.randn(2, dtype=torch.float64, requires_grad=True)

        def layer(x):
            return attend(torch, x, x, x, lambda score, b, h, q, k: score.tanh() * weight[k % 2], causal)[0]

        with torch.autograd.forward_ad.dual_level(), torch.no_grad():
            pushed = torch.autograd.forward_ad.unpack_dual(layer(torch.autograd.forward_ad.make_dual(x, tangent)))
        with torch.no_grad():
            mapped = torch.vmap(layer)(torch.stack([x, tangent]))
        output = submodule(torch, "utils.checkpoint").checkpoint(layer, x.requires_grad_(), use_reentrant=False)
        (grad,) = torch.autograd.grad(output.square().sum(), x, create_graph=True)
        return pushed.tangent, mapped, torch.autograd.grad(grad.square().sum(), (x, weight))

    agree(program)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_outputs_agree_with_pytorchs_own(dtype):
    def program(torch):
        query = torch.randn(2, L, 4, 8).to(getattr(torch, dtype)).transpose(1, 2)
        key, value = (torch.randn(1, 2, S, width).to(query.dtype) for width in (8, 4))
        rows = torch.randn(L, 3)
        mask = flex(torch).create_block_mask(lambda b, h, q, k: q > k, 2, None, L, S, "cpu")
        output, aux = flex(torch).flex_attention(
            query, key, value, lambda score, b, h, q, k: score + rows[q] @ rows[k] / 3 + rows[q][h % 3], mask, 0.2,
            True, False, flex(torch).FlexKernelOptions(BLOCK_M=32), return_aux=flex(torch).AuxRequest(lse=True))
        with torch.autocast("cpu"):
            narrow = flex(torch).flex_attention(query, query, query).dtype
        return output, output.stride(), aux.lse.to(query.dtype), aux.max_scores, repr(narrow)

    agree(program)


def test_the_largest_scores():
    query = torchshim.randn(1, 2, 5, 4)
    mask = ours.create_block_mask(lambda b, h, q, k: q > k, 1, 1, 5, 5, "cpu")
    aux = ours.flex_attention(query, query, query, block_mask=mask, return_aux=ours.AuxRequest(max_scores=True))[1]
    scores = (query @ query.mT / 2).masked_fill(torchshim.ones(5, 5).triu().bool(), -torchshim.inf)
    assert isinstance(aux, ours.AuxOutput) and aux.lse is None and torchshim.allclose(aux.max_scores, scores.amax(3))


@pytest.mark.parametrize("size, separate", [(4, True), ((5, 3), True), (4, False), (128, True), ((10, 9), True)])
def test_block_masks_list_what_pytorchs_do(size, separate):
    def program(torch):
        module = flex(torch)
        mask = module.create_block_mask(lambda b, h, q, k: q + 9 * b >= k, 2, None, 10, 9, "cpu", size,
                                        separate_full_blocks=separate)
        again = module.BlockMask.from_kv_blocks(mask.kv_num_blocks, mask.kv_indices, BLOCK_SIZE=size)
        parts = [mask, again, mask.to("cpu"), mask[1], mask[:, :, -1], mask[:, 0:1, torch.tensor([0])]]
        return [(part.as_tuple()[:-1], part.shape, part.numel(), part.sparsity(), part.to_dense()) for part in parts], (
            str(mask), repr(mask), mask.to_string(2), mask._adjust(5, 6).to_dense(), len(mask.as_tuple(False)))

    agree(program)


def test_whole_masks():
    def program(torch):
        module, limits = flex(torch), torch.tensor([1, 3])
        return [module.create_mask(function, 2, None, 3, 4, "cpu") for function in (
            lambda b, h, q, k: k < limits[b] + q, module.noop_mask, module.or_masks(), module.and_masks(causal),
            lambda score, b, h, q, k: torch.where(q == k, -torch.inf, score))]

    agree(program)


def test_only_listed_blocks_are_attended_to():
    """As in PyTorch's compiled form. The first row has a full block, and the second a partial one."""
    query, counts = torchshim.randn(1, 1, 8, 4), torchshim.tensor([[[0, 1]]])
    mask = ours.BlockMask.from_kv_blocks(counts, torchshim.tensor([[[[0], [1]]]]), 1 - counts,
                                         torchshim.tensor([[[[1], [0]]]]), 4, causal, (8, 8))
    allowed = torchshim.zeros(8, 8, dtype=torchshim.bool)
    allowed[:4, 4:], allowed[4:, 4:] = True, torchshim.ones(4, 4).tril().bool()
    torchshim.testing.assert_close(ours.flex_attention(query, query, query, block_mask=mask),
                                   torchshim.nn.functional.scaled_dot_product_attention(query, query, query, allowed))


def near_or_first(b, h, q, k):
    """Rows that need no key, few, about half and all. The last block of keys is not whole, nor next to the first."""
    return (q >= 128) & (((q - k).abs() < 9 + 10 * b) | (k < 2 + h) | (q > 256) & (k > 300) | (q == 520))


@pytest.mark.parametrize("place, run", [("cpu", "interpret"), *(pytest.param(*pair, marks=pytest.mark.thorough) for pair
                                        in (("cpu", "compile"), ("cuda", "interpret"), ("cuda", "compile")))])
@pytest.mark.usefixtures("gpu")
def test_rows_that_skip_more_or_fewer_blocks(place, run):
    def program(torch, where):
        inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True)
                  for shape in ((2, 2, 530, 4), (2, 1, 505, 4), (2, 1, 505, 3), (505,))]
        *operands, bias = (item.to(where) for item in inputs)
        results = attend(torch, *operands, lambda score, b, h, q, k: score + bias[k], near_or_first)
        return results, torch.autograd.grad(sum(item.sin().sum() for item in results), inputs)

    with policy.using_executor(run):
        agree_on(place, program)


@pytest.mark.thorough
@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("length", [5, 140])
def test_second_derivatives_where_blocks_are_skipped(length):
    def program(torch):
        query, key = (torch.randn(1, 1, size, 2, dtype=torch.float64, requires_grad=True) for size in (length, 260))
        output = attend(torch, query, key, key, None, causal)[0]
        grads = torch.autograd.grad(output.square().sum(), (query, key), create_graph=True)
        return torch.autograd.grad(sum(item.square().sum() for item in grads), (query, key))

    agree(program)


def test_the_work_follows_the_listed_blocks(monkeypatch):
    """It counts the multiply-adds that the interpreter asks of NumPy."""
    work, matmul = [], np.matmul
    monkeypatch.setattr(np, "matmul", lambda a, b, **out: work.append(a.size * b.shape[-1]) or matmul(a, b, **out))

    def passes(mask_mod):
        work.clear()
        x = torchshim.randn(1, 1, 1024, 7, requires_grad=True)
        output = attend(torchshim, x, x, x, None, mask_mod)[0].sum()
        assert output.isfinite()
        forward = sum(work)
        assert torchshim.autograd.grad(output, x)[0].any()
        return np.array([forward, sum(work) - forward])

    with policy.using_executor("interpret"):
        whole = passes(ours.noop_mask)
        assert whole[0] == 2 * 1024 * 1024 * 7 < whole[1]
        assert (passes(lambda b, h, q, k: q // 128 == 7 - k // 128) == whole / 8).all()
        assert (passes(causal) == whole * (1 + 2 + 2 * 4 + 4 * 8) / 64).all()


@pytest.mark.thorough
@pytest.mark.usefixtures("executor")
def test_the_unlisted_part_of_a_cache_is_not_read():
    query, cache = torchshim.randn(1, 2, 1, 4, requires_grad=True), torchshim.randn(1, 2, 256, 4)
    cache[:, :, :128] = torchshim.nan
    output = attend(torchshim, query, cache, cache, None, lambda b, h, q, k: k >= 128)[0]
    expected = torchshim.nn.functional.scaled_dot_product_attention(query, cache[:, :, 128:], cache[:, :, 128:])
    torchshim.testing.assert_close(*((item, torchshim.autograd.grad(item.sum(), query)) for item in (output, expected)))


def test_filling_up_the_last_block_adds_no_score_of_zero():
    agree_with_gradients(lambda torch, *inputs: attend(torch, *inputs, lambda score, *_: score.abs().sqrt()),
                         (1, 1, 130, 2), (1, 1, 3, 2), (1, 1, 3, 2), dtype="float64")


@pytest.mark.thorough
def test_decoding_with_rows_of_one_mask_compiles_once():
    def program(torch):
        module, cache, outputs = flex(torch), torch.randn(1, 2, 12, 4), []
        whole = module.create_block_mask(causal, 1, 1, 12, 12, "cpu", 4)
        for position in torch.arange(12).split(1):
            mask = whole[:, :, position // 4]
            mask.mask_mod = lambda b, h, q, k, offset=position[0]: causal(b, h, q + offset, k)
            mask.seq_lengths = (1, 12)
            outputs.append(module.flex_attention(cache[:, :, position], cache, cache, block_mask=mask).tolist())
            compiled.append(report.current.compiles)
        return outputs

    compiled = []
    with policy.using_executor("compile"):
        agree(program)
    assert compiled[2] == compiled[11]


@pytest.mark.thorough
def test_changing_lengths_with_poisoned_padding():
    def program(torch, length, mask_mod):
        x = torch.randn(1, 2, length, 4, requires_grad=True)
        output = attend(torch, x * 2, x, x, lambda score, b, h, q, k: score + (k - q) / 9, mask_mod)[0]
        return output, torch.autograd.grad(output.square().sum(), x)

    with padding():
        for arguments in itertools.product((9, 10, 11, 13, 12, 1, 129), (None, causal)):
            agree(lambda torch, given=arguments: program(torch, *given))


@pytest.mark.parametrize("function", [
    lambda api, x, mask: api.flex_attention(x[0], x[0], x[0]),
    lambda api, x, mask: api.flex_attention(x, x[:, :1], x[:, :1]),
    lambda api, x, mask: api.flex_attention(x, x[:, [0, 0, 0]], x[:, [0, 0, 0]], enable_gqa=True),
    lambda api, x, mask: api.flex_attention(x, x[:1], x[:1]),
    lambda api, x, mask: api.flex_attention(x[:, :, :3], x, x, block_mask=mask),
    lambda api, x, mask: api.flex_attention(x, x, x, block_mask=mask[0]),
    lambda api, x, mask: api.flex_attention(x, x, x, return_lse=True, return_aux=api.AuxRequest()),
    lambda api, x, mask: api.create_block_mask(lambda score, b, h, q, k: score, 1, 1, 4, 4, "cpu"),
    lambda api, x, mask: api.create_block_mask(lambda b, h, q, k: q - k, 1, 1, 4, 4, "cpu"),
    lambda api, x, mask: api.create_mask(lambda b, h, q, k: x[0, 0, q + k, 0] > 0, 1, 1, 4, 4, "cpu"),
    lambda api, x, mask: api.and_masks(1),
])
def test_misuse_is_refused(function):
    fail_alike(lambda torch: function(flex(torch), torch.randn(2, 2, 5, 4),
                                      flex(torch).create_block_mask(causal, 1, 1, 5, 5, "cpu")))


class Halved(torchshim.autograd.Function):  # pylint: disable=abstract-method
    forward = staticmethod(lambda ctx, x: x / 2)


@pytest.mark.parametrize("score_mod, error, message", [
    (lambda score, b, h, q, k: score if q > k else -score, RuntimeError, "torch.where"),
    (lambda score, *_: torchshim.nn.functional.dropout(score), RuntimeError, "random"),
    (lambda score, *_: Halved.apply(score), NotImplementedError, "autograd.Function"),
    (lambda score, *_: score + torchshim.ones(2), RuntimeError, "without dimensions"),
    (lambda score, b, h, q, k: score + torchshim.ones(L)[q + k], IndexError, f"has size {L}"),
])
def test_what_a_function_cannot_do_is_named(score_mod, error, message):
    x = torchshim.randn(1, 1, L, 4, requires_grad=True)
    with pytest.raises(error, match=message):
        ours.flex_attention(x * 2, x, x, score_mod).tolist()


def test_memory_is_linear_in_the_length():
    def peak(length):
        x, table = (torchshim.randn(shape, requires_grad=True) for shape in ((1, 1, length, 8), (2 * length,)))
        tracemalloc.start()
        try:
            with policy.using_executor("interpret"):
                attend(torchshim, x, x, x, lambda score, b, h, q, k: score + table[q - k], causal)[0].sum().backward()
                assert x.grad.isfinite().all() and table.grad.any()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2048) < 2.5 * peak(1024)


@pytest.mark.thorough
@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("dtype, tolerance", [("float32", 1e-4), ("bfloat16", 2e-2)])
def test_a_real_size(device, dtype, tolerance):
    """Each result is compared in units of its largest element, with PyTorch's in float32."""

    def program(torch, where):
        inputs = [torch.randn(shape).to(getattr(torch, dtype)) for shape in ((1, 8, 2000, 64), *[(1, 2, 2000, 64)] * 2,
                                                                             (8, 4000))]
        inputs = [(item.to(where) if torch is torchshim else item.float()).requires_grad_() for item in inputs]
        output = attend(torch, *inputs[:3], lambda score, b, h, q, k: score + inputs[3][h, q - k],
                        lambda b, h, q, k: (q >= k) & (q - k < 700))[0]
        grads = torch.autograd.grad(output.square().sum(), inputs)
        return [item.float() / item.abs().max() for item in (output, *grads)]

    agree_on(device, program, (0, tolerance))
