"""Operators that choose among equal elements."""

from testing.opinfo.known import Compare


def _values_at_indices(torch, result, input, dim, keepdim):
    """The values, and the elements that the indices name."""
    values, indices = result
    return values, torch.gather(input, dim, indices if keepdim or not input.ndim else indices.unsqueeze(dim))


def _topk(torch, result, input, _k, dim=-1, largest=True, _sorted=True):
    pair = _values_at_indices(torch, result, input, dim, True)
    return [item.sort(dim, descending=largest).values for item in pair]


def _kthvalue(torch, result, input, _k, dim=-1, keepdim=False):
    return _values_at_indices(torch, result, input, dim, keepdim)


def _mode(torch, result, input, dim=-1, keepdim=False):
    return _values_at_indices(torch, result, input, dim, keepdim)


def _sort(torch, result, input, dim=-1, **_):
    return _values_at_indices(torch, result, input, dim, True)


def _argsort(torch, result, input, dim=-1, **_):
    return torch.gather(input, dim, result)


def _long_and_unstable(sample):
    """Only here does PyTorch's unstable sort move equal elements."""
    return sample.input.ndim == 1 and sample.input.numel() > 1000 and not sample.kwargs.get("stable")


_TIES = "PyTorch does not say which of several equal elements it takes, so the elements at the indices are compared."
_COARSE = "int64 uint8 bool bfloat16 float16"

ENTRIES = [
    Compare("sort", _TIES, when=_long_and_unstable, canonical=_sort),
    Compare("argsort", _TIES, when=_long_and_unstable, canonical=_argsort),
    Compare("topk", _TIES, _COARSE, canonical=_topk),
    Compare("kthvalue", _TIES, _COARSE, canonical=_kthvalue),
    Compare("mode", _TIES, _COARSE, canonical=_mode),
]
