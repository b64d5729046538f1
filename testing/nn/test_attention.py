"""Attention, from the kernel to the Transformer."""

import math
import pickle

import numpy as np
import pytest

import torchshim
from testing.nn.layer_runs import layer_agrees
from testing.oracle import TOLERANCES, agree, agree_with_gradients, fail_alike, submodule, to_numpy


def attend(torch, *args, **kwargs):
    """`scaled_dot_product_attention` on either side."""
    return torch.nn.functional.scaled_dot_product_attention(*args, **kwargs)


@pytest.mark.usefixtures("executor")
def test_a_query_that_sees_no_key_gives_zeros():
    def function(torch, query, key, value):
        allowed = torch.tensor([[True, False, True], [False] * 3])
        return attend(torch, query, key, value, allowed), attend(torch, query, key, value, allowed.float().log())

    agree_with_gradients(function, (1, 2, 2, 4), (1, 2, 3, 4), (1, 2, 3, 4))


@pytest.mark.usefixtures("executor")
def test_grouped_heads_with_a_learnt_bias_and_a_scale():
    agree_with_gradients(lambda torch, *inputs: attend(torch, *inputs, scale=0.3, enable_gqa=True),
                         (2, 4, 3, 5), (2, 2, 6, 5), (2, 2, 6, 7), (4, 1, 6))


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("bias, causal", [(None, False), (None, True), ((2, 1, 1, 9), False), ((1, 9), False),
                                          ((6, 1, 9), False), ((2, 6, 1, 9), False)])
def test_one_token_with_grouped_heads(bias, causal):
    agree_with_gradients(lambda torch, *inputs: attend(torch, *inputs, is_causal=causal, enable_gqa=True),
                         (2, 6, 1, 5), (2, 2, 9, 5), (2, 2, 9, 7), *[bias] * bool(bias))


@pytest.mark.usefixtures("executor")
def test_bfloat16_is_as_close_as_its_rounding_allows():
    def function(torch, *inputs):
        output = attend(torch, *(item.bfloat16() for item in inputs), is_causal=True)
        return output.detach(), output.float()

    agree_with_gradients(function, *[(1, 2, 3, 4)] * 3, tolerance=TOLERANCES["bfloat16"])


def test_second_derivative():
    agree_with_gradients(lambda torch, *inputs: torch.autograd.grad(
        attend(torch, *inputs, is_causal=True).square().sum(), inputs, create_graph=True), (3, 4), (5, 4), (5, 2))


@pytest.mark.usefixtures("executor")
def test_dropout_thins_the_weights_in_both_passes():
    torchshim.manual_seed(0)
    query, key, probe = torchshim.randn(40, 4, requires_grad=True), torchshim.randn(50, 4), torchshim.randn(40, 50)
    dropped = attend(torchshim, query, key, torchshim.eye(50), dropout_p=0.25)  # the output is then the weights
    expected = (query @ key.T / 2).softmax(1) * (dropped != 0) / 0.75
    assert abs((dropped == 0).float().mean().item() - 0.25) < 0.04
    for ours, plain in ((dropped, expected), [torchshim.autograd.grad(item, query, probe)[0]
                                              for item in (dropped, expected)]):
        np.testing.assert_allclose(to_numpy(ours), to_numpy(plain), 1e-4, 1e-5)


def test_choosing_a_kernel_changes_no_result():
    def function(torch, x):
        attention = submodule(torch, "nn.attention")
        assert attention.SDPBackend.FLASH_ATTENTION.value == 1
        with attention.sdpa_kernel([attention.SDPBackend.MATH]):
            return attend(torch, x, x, x)

    agree_with_gradients(function, (1, 2, 3, 4))


@pytest.mark.parametrize("need_weights", [False, True])
def test_multi_head_attention_with_every_option(need_weights):
    def call(torch, layer, *inputs):
        padding, mask = torch.tensor([[False] * 5, [False] * 3 + [True] * 2]), torch.rand(4, 3, 5) < 0.3
        return layer(*inputs, padding, need_weights, mask, average_attn_weights=False)

    layer_agrees(lambda nn: nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True, kdim=3, vdim=6,
                                                  batch_first=True), (2, 3, 4), (2, 5, 3), (2, 5, 6), call=call)


def test_static_keys_and_merged_masks():
    def call(torch, layer, x, static):
        mask, padding = torch.randn(3, 3), torch.randn(2, 3)
        merged = [layer.merge_masks(*masks, x.transpose(0, 1))
                  for masks in ((mask, padding), (None, padding), (mask, None))]
        return merged, torch.nn.functional.multi_head_attention_forward(
            x, x, x, 4, 2, layer.in_proj_weight, None, None, None, False, 0.0, layer.out_proj.weight, None,
            static_k=static, static_v=static)

    layer_agrees(lambda nn: nn.MultiheadAttention(4, 2, bias=False), (3, 2, 4), (4, 5, 2), call=call)


@pytest.mark.usefixtures("executor")
def test_transformer_with_causal_and_padding_masks():
    def call(torch, model, source, target):
        padding = torch.tensor([[False] * 4, [False, False, True, True]])
        return model(source, target, tgt_mask=model.generate_square_subsequent_mask(3), tgt_is_causal=True,
                     src_key_padding_mask=padding, memory_key_padding_mask=padding)

    layer_agrees(lambda nn: nn.Transformer(8, 2, 1, 1, 16, 0.0, "gelu", batch_first=True), (2, 4, 8), (2, 3, 8),
                 call=call)


def test_a_decoder_layer_loses_an_activation_module_when_copied():
    def layer(nn):
        return nn.TransformerDecoderLayer(8, 2, 6, 0.0, nn.SiLU(), norm_first=True)

    layer_agrees(layer, (3, 2, 8), (4, 2, 8))
    with pytest.warns(UserWarning, match="ReLU"):
        layer_agrees(lambda nn: nn.TransformerDecoder(layer(nn), 2), (3, 2, 8), (4, 2, 8))


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("last_row", [[False, True, True], [True, False, False]])
def test_encoder_inference_zeroes_trailing_padding_where_pytorch_does(nested, last_row):
    def program(torch):
        layer = torch.nn.TransformerEncoderLayer(8, 2, 6, batch_first=True)
        encoder = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=nested).eval()
        source, padding = torch.randn(2, 3, 8), torch.tensor([[False, False, True], last_row])
        with torch.no_grad():
            inferred = encoder(source, src_key_padding_mask=padding)
        return inferred, encoder(source, src_key_padding_mask=padding)

    agree(program)


def test_a_transformer_layer_can_be_pickled():
    layer, x = torchshim.nn.TransformerEncoderLayer(4, 2, 6).eval(), torchshim.randn(3, 4)
    assert pickle.loads(pickle.dumps(layer))(x).tolist() == layer(x).tolist()


@pytest.mark.parametrize("program", [
    lambda torch: attend(torch, torch.ones(2, 3), torch.ones(2, 4), torch.ones(2, 4)),
    lambda torch: attend(torch, *[torch.ones(2, 3)] * 3, torch.ones(2, 2).long()),
    lambda torch: attend(torch, *[torch.ones(2, 3)] * 3, torch.full((2, 3), -math.inf)),
    lambda torch: attend(torch, torch.ones(4, 2, 3), torch.ones(2, 2, 3), torch.ones(2, 2, 3)),
    lambda torch: torch.nn.MultiheadAttention(5, 2),
    lambda torch: torch.nn.MultiheadAttention(4, 2)(*[torch.ones(3, 1, 5)] * 3),
    lambda torch: torch.nn.MultiheadAttention(4, 2)(*[torch.ones(3, 1, 4)] * 3, is_causal=True),
    lambda torch: torch.nn.MultiheadAttention(4, 2)(*[torch.ones(3, 1, 4)] * 3, attn_mask=torch.ones(2, 3)),
    lambda torch: torch.nn.MultiheadAttention(4, 2)(*[torch.ones(3, 1, 4)] * 3, torch.ones(3, 1).bool()),
    lambda torch: torch.nn.MultiheadAttention(4, 2)(*[torch.ones(3, 1, 4)] * 3, torch.ones(1, 3).long()),
    lambda torch: torch.nn.TransformerEncoderLayer(4, 2, activation="tanh"),
])
def test_bad_input(program):
    fail_alike(program)
