"""`nn.attention.bias`."""

import pytest

from testing.oracle import agree_with_gradients, fail_alike, submodule


def attend(torch, kind, query, key, **options):
    mask = getattr(submodule(torch, "nn.attention.bias"), kind)(query.shape[-2], key.shape[-2])
    return torch.nn.functional.scaled_dot_product_attention(query, key, key, attn_mask=mask, **options)


@pytest.mark.parametrize("kind", ["causal_upper_left", "causal_lower_right"])
def test_fewer_queries_than_keys(kind):
    agree_with_gradients(lambda torch, query, key: attend(torch, kind, query, key, scale=0.3),
                         (2, 2, 3, 4), (2, 2, 5, 4))
    fail_alike(lambda torch: attend(torch, kind, torch.ones(1, 3, 4), torch.ones(1, 5, 4), is_causal=True))
