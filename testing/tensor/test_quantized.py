"""Quantized tensors, and fake quantization."""

import copy
import io
import math
import pickle

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, agree_on, assert_same

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EXACT = (0, 0)


def numbers(torch, *shape):
    """Half of them lie in the middle between two codes of the scale 0.1."""
    return (torch.randn(shape) * 80).round() / 20


def samples(torch, device="cpu"):
    x, scales = numbers(torch, 2, 3, 7).to(device), torch.tensor([0.1, 0.03, 2.0])
    return [*(torch.quantize_per_tensor(x, 0.1, 3, dtype) for dtype in (
        torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4)),
            torch.quantize_per_channel(x, scales, torch.tensor([1, -2, 0]), 1, torch.qint8),
            *(torch.quantize_per_channel(x, scales, torch.tensor([1.5, 2.25, 0]), 1, dtype)
              for dtype in (torch.quint8, torch.quint4x2))]


def opened(item):
    if isinstance(item, (list, tuple)):
        return list(map(opened, item))
    if not getattr(item, "is_quantized", False):
        return item
    parameters = (item.q_scale(), item.q_zero_point()) if "tensor" in str(item.qscheme()) else (
        item.q_per_channel_scales(), item.q_per_channel_zero_points(), item.q_per_channel_axis())
    return item.dtype, tuple(item.shape), item.qscheme(), item.int_repr(), item.dequantize(), parameters


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.thorough)], indirect=True)
def test_quantizing_gives_pytorchs_codes(device):
    agree_on(device, lambda torch, device: opened(samples(torch, device)), EXACT)


@pytest.mark.usefixtures("executor")
def test_codes_at_a_real_size():
    def program(torch):
        x = numbers(torch, 64, 512)
        x[0, :4] = torch.tensor([math.nan, math.inf, -math.inf, 1e20])
        return opened([torch.quantize_per_tensor(x, 0.1, 3, torch.qint8), torch.quantize_per_channel(
            x[1:], torch.full((63,), 0.1), torch.arange(63), 0, torch.quint8)])

    agree(program, EXACT)


def test_they_describe_themselves():
    def program(torch):
        items = samples(torch)
        schemes = (torch.per_tensor_affine, torch.per_channel_affine, torch.per_channel_affine_float_qparams,
                   torch.per_tensor_symmetric, torch.per_channel_symmetric)
        return ([(repr(item), item.type(), item.element_size(), item.is_floating_point(), item.stride(),
                  item.storage().dtype, item.storage().size(), [item.qscheme() == scheme for scheme in schemes],
                  isinstance(item.qscheme(), torch.qscheme), item.storage_type().__name__) for item in items],
                repr(items[0][:0]), repr(items[1][0, 0, 0]), torch.iinfo(torch.qint8).min, schemes,
                torch.ones(1).is_quantized, torch.ones(1).storage_type() is torch.FloatStorage)

    agree(program)


def test_storages():
    agree(lambda torch: [(item.dtype, item.tolist(), item.nbytes()) for item in (
        torch.QInt8Storage([1, -2]), torch.QUInt8Storage([200]), torch.QInt32Storage([1 << 20]),
        torch.QUInt4x2Storage([0x21]), torch.QUInt2x4Storage([3]))])


@pytest.mark.parametrize("expression", """
    torch.dequantize(q), torch.dequantize([q, c]), x.double().dequantize(), torch.int_repr(q), torch.q_scale(q)
    torch.q_zero_point(q), torch.q_per_channel_scales(c), torch.q_per_channel_zero_points(c)
    torch.q_per_channel_axis(c), torch.choose_qparams_optimized(x[0, 0], 7, 50, 0.5, 2)
    torch.quantize_per_tensor([x, -x], torch.tensor([0.5, 2]), torch.tensor([1, 2]), torch.quint8)
    torch.quantize_per_tensor(x, torch.tensor(0.3), torch.tensor(4), torch.qint8)
    [torch.quantize_per_tensor_dynamic(y, torch.quint8, False) for y in (x, x.abs() + 1, -x.abs(), x * 0, x * 1e-6)]
    torch.quantize_per_tensor_dynamic(x, torch.qint8, True), torch.quantize_per_tensor_dynamic(x, torch.half, False)
    torch.empty_quantized(x.shape, q).copy_(x * 2), torch.empty_quantized(x.shape, c).copy_(x), q.clone().copy_(r)
    torch._empty_affine_quantized([7], scale=0.5, zero_point=1, dtype=torch.qint8).copy_(x[0, 0])
    torch._make_per_tensor_quantized_tensor(q.int_repr(), 0.25, 2)
    torch._make_per_channel_quantized_tensor(c.int_repr(), torch.ones(3), torch.arange(3), 1)
    q[1], q.view(6, 7).T, q.permute(2, 0, 1).contiguous(), q[:, [2, 0]], q.split(2, 1), c.clone(), c.to("cpu") is c
    q == r, q > 0.3, torch.equal(q, q.clone()), q.equal(r), torch.equal(c, c), q[0, 0, 0].item(), q.max(), q.max(1)
    torch.cat([q, r]), torch.stack([q, q]), q.relu(), torch.nn.functional.relu(r), q.clone().relu_()
    torch.quantized_max_pool1d(q, 2), torch.quantized_max_pool2d(q[None], 2, 1, 1), torch.nn.MaxPool2d(2)(q[None])
    torch.quantized_max_pool3d(q[None, None], [2, 2, 3], [1, 1, 2], [0, 1, 0], [1, 1, 1], True)
    torch.quantized_batch_norm(q[..., None], *torch.rand(4, 3), 1e-3, 0.21, 100)
    torch.choose_qparams_optimized(x.flatten(), 40, 200, 0.16, 4)
    """.strip().splitlines())
def test_they_agree(expression):
    def program(torch):
        x, (_, q, *_, c, _, _) = numbers(torch, 2, 3, 7), samples(torch)
        r = torch.quantize_per_tensor(x, 0.07, 128, torch.quint8)
        names = {"torch": torch, "x": x, "q": q, "r": r, "c": c}
        return opened(eval(expression.strip(), names))  # pylint: disable=eval-used

    agree(program, EXACT)


def test_views_share_memory():
    def program(torch):
        q = samples(torch)[0]
        q[0].copy_(torch.ones(3, 7))
        q[1, 2] = 2.0
        return opened(q)

    agree(program, EXACT)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("writer, reader", [(pytorch, torchshim), (torchshim, pytorch), (torchshim, torchshim)])
def test_files_go_both_ways(writer, reader, zipped):
    def contents(torch):
        torch.manual_seed(0)
        items = samples(torch)
        return [*items, items[0][1].t(), torch.qint8, torch.per_channel_symmetric]

    file = io.BytesIO()
    writer.save(contents(writer), file, _use_new_zipfile_serialization=zipped)
    loaded = reader.load(io.BytesIO(file.getvalue()))
    assert_same(*map(opened, [loaded, contents(pytorch)] if reader is torchshim else [contents(torchshim), loaded]))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_shares_nothing(duplicate):
    def program(torch):
        originals = samples(torch)
        copies = originals[:] if torch is pytorch else duplicate(originals)
        found = opened(copies)
        originals[0].copy_(torch.zeros(2, 3, 7))
        return found if torch is pytorch else opened(copies)

    agree(program, EXACT)


@pytest.mark.parametrize("call", [
    lambda torch, q, x: q + q, lambda torch, q, x: q.float(), lambda torch, q, x: q.numpy(),
    lambda torch, q, x: x.copy_(q), lambda torch, q, x: x.int_repr(), lambda torch, q, x: q.q_per_channel_axis(),
    lambda torch, q, x: q.to(torch.float32), lambda torch, q, x: x.to(torch.qint8), lambda torch, q, x: x[0] @ q[0].T,
    lambda torch, q, x: q.requires_grad_(), lambda torch, q, x: torch.zeros(2, dtype=torch.qint8),
    lambda torch, q, x: torch.quantize_per_tensor(x.double(), 0.1, 0, torch.qint8),
    lambda torch, q, x: torch.quantize_per_tensor(x, 0.1, 300, torch.qint8),
    lambda torch, q, x: torch.quantize_per_tensor(x, 0.1, 0, torch.int8),
    lambda torch, q, x: torch.quantize_per_channel(x, torch.ones(2), torch.zeros(2).long(), 1, torch.qint8),
    lambda torch, q, x: samples(torch)[5].transpose(0, 1),
    lambda torch, q, x: torch.fake_quantize_per_tensor_affine(x, 0.1, 9, 0, 7),
    lambda torch, q, x: torch.fake_quantize_per_channel_affine(x, torch.ones(2), torch.tensor([0, 9]).int(), 0, 0, 7)])
def test_errors(call):
    with pytest.raises(Exception) as expected:
        call(pytorch, samples(pytorch)[0], numbers(pytorch, 2, 3, 7))
    with pytest.raises(RuntimeError if issubclass(expected.type, RuntimeError) else expected.type):
        call(torchshim, samples(torchshim)[0], numbers(torchshim, 2, 3, 7)).tolist()


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize("executor", ["interpret", pytest.param("compile", marks=pytest.mark.thorough)], indirect=True)
def test_fake_quantization(dtype):
    def program(torch):
        x, scales = numbers(torch, 3, 400).to(getattr(torch, dtype)).requires_grad_(), torch.tensor([0.1, 0.03, 2.0])
        results = [torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -32, 31),
                   torch.fake_quantize_per_tensor_affine(x, scales[:1], torch.tensor([3]).int(), 0, 63),
                   torch.fake_quantize_per_channel_affine(x, scales, torch.tensor([1, -2, 0]).int(), 0, -32, 31)]
        if dtype == "float32":
            results.append(torch.fake_quantize_per_channel_affine(x, scales, torch.tensor([1.3, 2.25, 0]), 0, 0, 63))
        return results, [torch.autograd.grad(item, x, torch.full_like(item, 2)) for item in results]

    agree(program, EXACT if dtype != "float64" else (2e-7, 0))


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("symmetric", [False, True])
def test_an_observer_with_fake_quantization(per_row, symmetric):
    def program(torch):
        ends = [torch.tensor([]) if per_row else torch.tensor(end) for end in (math.inf, -math.inf)]
        state, found = [*ends, torch.ones(1), torch.zeros(1).int()], []
        for observed, faked in ((1, 0), (1, 1), (1, 1), (0, 1)):
            x = torch.randn(4, 50, requires_grad=True)
            result = torch.fused_moving_avg_obs_fake_quant(
                x, torch.tensor([observed]), torch.tensor([faked]), *state, 0.2, -8, 7, 0, per_row, symmetric)
            found += [result, torch.autograd.grad(result.square().sum(), x), *map(torch.clone, state[:2 + 2 * faked])]
        return found

    agree(program)
