"""Matrix products and convolutions, at the sizes and in the dtypes at which they take forms of their own."""

import math
import re
import tracemalloc

import pytest

import torchshim
from testing.engine.compiled import latest_programs
from testing.oracle import agree
from torchshim._engine.runtime import policy


def whole_numbers(torch, dtype, *shape):
    """Their products and sums are exact in float32, in any order."""
    return torch.randint(-3, 4, shape).to(getattr(torch, dtype))


def compiled_text():
    return "\n".join(item.job.compiled.as_text() for item in latest_programs())


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("rows, depth", [(1, 576), (1, 640), (1, 600), (1, 521), (2, 576), (32, 576), (33, 576)])
def test_few_rows_meet_a_large_matrix(dtype, rows, depth):
    def program(torch):
        x, weight = whole_numbers(torch, dtype, rows, depth), whole_numbers(torch, dtype, 600, depth)
        weight[3, -1], weight[5, 0] = math.inf, math.nan
        return torch.nn.functional.linear(x[None], weight), x @ weight.T.contiguous(), x @ weight.T

    agree(program, (0, 0))


@pytest.mark.usefixtures("executor")
def test_the_gradients_of_a_bfloat16_layer():
    def program(torch):
        x, weight, bias = (whole_numbers(torch, "bfloat16", *shape).requires_grad_()
                           for shape in ((4, 80, 256), (384, 256), (384,)))
        result = torch.nn.functional.linear(x, weight, bias)
        return result, torch.autograd.grad(result, (x, weight), whole_numbers(torch, "bfloat16", 4, 80, 384))

    agree(program, (0, 0))


def test_no_operand_of_a_bfloat16_layer_is_widened():
    x, weight, grad = (torchshim.randn(shape).bfloat16() for shape in ((320, 256), (384, 256), (320, 384)))
    assert all(item.isfinite().all() for item in (x, weight, grad))
    with policy.using_executor("compile"):
        result = torchshim.nn.functional.linear(x.requires_grad_(), weight.requires_grad_())
        grads = torchshim.autograd.grad(result, (x, weight), grad)
        assert grads[0].isfinite().all()
    operands = re.findall(r"= (\w+)\[.* parameter\(\d\)\n.*ROOT .* dot\(", compiled_text())
    assert operands == ["bf16"] * 3


@pytest.mark.parametrize("dtype", [torchshim.bfloat16, torchshim.float16])
@pytest.mark.parametrize("tokens", [1, 20])
def test_tokens_widen_no_whole_weight(dtype, tokens):
    x, weight = torchshim.randn(1, 1024, dtype=dtype), torchshim.randn(1024, 1024, dtype=dtype) / 32
    assert weight.isfinite().all()
    with policy.using_executor("compile"):
        for _ in range(tokens):
            x = torchshim.nn.functional.linear(x, weight)
        assert x.isfinite().all()
    assert max(item.job.compiled.memory_analysis().temp_size_in_bytes for item in latest_programs()) < weight.nbytes


def test_the_compiler_adds_no_transposes():
    x = torchshim.randn(8, 64, 768)
    with policy.using_executor("compile"):
        assert (x.view(8, 64, 12, 64).transpose(1, 2).bfloat16().contiguous().float() + 1).isfinite().all()
    assert compiled_text().count(" transpose(") <= 1


@pytest.mark.parametrize("options", [{"padding": 1}, {"stride": 2, "dilation": (2, 1), "padding": (2, 0)}])
def test_the_interpreter_copies_no_filters_for_a_few_pixels(options):
    def program(torch):
        image, weight = whole_numbers(torch, "float32", 2, 256, 5, 6), whole_numbers(torch, "float32", 384, 256, 3, 3)
        assert image.isfinite().all() and weight.isfinite().all()
        tracemalloc.start()
        try:
            result = torch.nn.functional.conv2d(image, weight, **options)
            assert result.isfinite().all() and tracemalloc.get_traced_memory()[1] < weight.nbytes
        finally:
            tracemalloc.stop()
        return result

    with policy.using_executor("interpret"):
        agree(program)


@pytest.mark.parametrize("batch, size", [(8, 3), (32, 3), (8, 5)])
def test_the_gradient_of_small_filters_is_laid_out_by_one_loop(batch, size):
    image, grad = torchshim.randn(2, batch, 16, 16, 16)
    weight = torchshim.randn(16, 16, size, size, requires_grad=True)
    with policy.using_executor("compile"):
        (result,) = torchshim.autograd.grad(torchshim.nn.functional.conv2d(image, weight, padding="same"), weight, grad)
        assert result.isfinite().all()
    assert len(re.findall(rf"= f32\[16,16,{size},{size}]\S* (?:fusion|copy|transpose)\(.*kLoop", compiled_text())) == 1
