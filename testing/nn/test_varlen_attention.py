"""`varlen_attn`, which PyTorch has only for GPUs, against its plain attention on each sequence."""

import itertools

import pytest

import torchshim
from testing.oracle import agree
from torchshim.nn.attention.varlen import AuxRequest, varlen_attn

QUERIES, KEYS = [0, 3, 3, 4, 9], [0, 5, 7, 8, 13]


def one_by_one(torch, query, key, value, window, used):
    outputs, sums = [], []
    for rows, (first, _), count in zip(itertools.pairwise(QUERIES), itertools.pairwise(KEYS), used):
        own = [item.transpose(0, 1) for item in (query[slice(*rows)], key[first:][:count], value[first:][:count])]
        shift, mask = count - own[0].size(1), torch.ones(own[0].size(1), count, dtype=torch.bool)
        mask = mask.triu(shift - window[0]) if window[0] >= 0 else mask
        mask = mask.tril(shift + window[1]) if window[1] >= 0 else mask
        scores = (own[0] @ own[1].repeat_interleave(2, 0).mT * 0.3).masked_fill(~mask, -torch.inf)
        outputs.append((scores.softmax(-1) @ own[2].repeat_interleave(2, 0)).transpose(0, 1))
        sums.append(scores.logsumexp(-1))
    return torch.cat(outputs), torch.cat(sums, 1)


@pytest.mark.parametrize("window, used", [((-1, -1), None), ((-1, 0), None), ((1, 1), [4, 1, 1, 5])])
def test_each_sequence_attends_to_its_own_keys(window, used):
    def program(torch):
        inputs = [torch.randn(*shape, 8, requires_grad=True) for shape in ((9, 4), (13, 2), (13, 2))]
        if torch is torchshim:
            output, lse = varlen_attn(
                *inputs, *(torch.tensor(item, dtype=torch.int32) for item in (QUERIES, KEYS)), 5, 6, scale=0.3,
                return_aux=AuxRequest(lse=True), window_size=window, enable_gqa=True,
                seqused_k=used and torch.tensor(used))
        else:
            output, lse = one_by_one(torch, *inputs, window, used or [5, 2, 1, 5])
        return output, lse.detach(), torch.autograd.grad(output.sin().sum(), inputs)

    agree(program)


@pytest.mark.parametrize("bounds", [[0, 4, 6], [1, 3, 6], [0, 3, 2], [0, 3, 6, 7]])
def test_bounds_that_do_not_fit_raise(bounds):
    packed, bounds = torchshim.ones(6, 1, 4), torchshim.tensor(bounds)
    with pytest.raises(ValueError, match="cu_seq_q must rise"):
        varlen_attn(packed, packed, packed, bounds, bounds, 3, 3)
