"""The forms in which products and convolutions reach XLA give PyTorch's numbers, and cost what they should."""

import math
import random
import re

import pytest

import torchshim
from testing.engine.compiled import latest_programs
from testing.oracle import agree, agree_with_gradients
from torchshim._engine.backends.cpu import fusion
from torchshim._engine.runtime import policy


@pytest.fixture(name="compiled_as_large")
def compiled_as_large_fixture(monkeypatch):
    monkeypatch.setattr(fusion, "_LARGE", 2)
    with policy.using_executor("compile"):
        yield


@pytest.mark.usefixtures("compiled_as_large")
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.thorough] * (seed >= 8)) for seed in range(80)])
def test_random_convolutions(seed, transposed):
    draw = random.Random(seed)
    count, (inputs, outputs, groups) = draw.choice([1, 2, 2, 3]), [(3, 4, 1), (4, 4, 4), (4, 6, 2), (5, 2, 1)][seed % 4]
    taps = [1] * count if seed % 8 == 3 else [draw.randint(1, 3) for _ in range(count)]
    stride = [draw.randint(1, 3) for _ in taps]
    options = {"stride": stride, "padding": [draw.randint(0, 2) for _ in taps], "groups": groups,
               "dilation": [draw.choice([1, 1, 1, 2]) for _ in taps]}
    if transposed:
        options["output_padding"] = [draw.randrange(step) for step in stride]
    name = f"conv{'_transpose' * transposed}{count}d"
    channels = (inputs, outputs // groups) if transposed else (outputs, inputs // groups)
    agree_with_gradients(lambda torch, image, weight: getattr(torch, name)(image, weight, **options),
                         (draw.choice([1, 4]), inputs, *(draw.randint(5, 8) for _ in taps)), (*channels, *taps))


@pytest.mark.usefixtures("compiled_as_large")
@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.thorough] * (seed >= 6)) for seed in range(60)])
def test_filters_that_outweigh_the_image(seed):
    draw, transposed = random.Random(seed), seed % 2
    taps = [draw.randint(2, 3), *(draw.randint(1, 3) for _ in range(draw.choice([0, 1, 1])))]
    options = {name: [draw.randint(low, low + 1) for _ in taps]
               for name, low in (("stride", 1), ("padding", 0), ("dilation", 1))}
    name = f"conv{'_transpose' * transposed}{len(taps)}d"
    agree_with_gradients(lambda torch, image, weight: getattr(torch, name)(image, weight / 16, **options),
                         (draw.randint(1, 2), 130, *(draw.randint(5, 6) for _ in taps)), (130, 130, *taps))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_deep_layer_with_a_small_batch_is_three_matrix_products(stride):
    train_once(torchshim.nn.Conv2d(128, 128, 3, stride), torchshim.randn(1, 128, 7, 7, requires_grad=True))
    assert " convolution(" not in last_program(2) and " reverse(" not in last_program(2)


@pytest.mark.usefixtures("compiled_as_large")
@pytest.mark.parametrize("name, taps, padding", [
    ("conv2d", (3, 3), 1), ("conv2d", (2, 3), (3, 0)), ("conv2d", (1, 3), 2), ("conv2d", (5, 5), 2),
    ("conv_transpose2d", (3, 3), 0), ("conv_transpose2d", (3, 3), 3)])
def test_narrow_convolutions_without_stride(name, taps, padding):
    agree_with_gradients(lambda torch, image, weight: getattr(torch, name)(image, weight, padding=padding),
                         (4, 3, 7, 8), (3, 3, *taps))


@pytest.mark.usefixtures("compiled_as_large")
@pytest.mark.parametrize("name, taps, padding", [
    ("conv2d", (3, 3), 1), ("conv2d", (2, 3), (3, 0)), ("conv2d", (1, 3), 2), ("conv2d", (3, 1), 0),
    ("conv_transpose2d", (3, 3), 0), ("conv_transpose2d", (3, 2), 2)])
def test_narrow_convolutions_of_a_long_batch(name, taps, padding):
    channels = (2, 3) if name == "conv2d" else (3, 2)
    agree_with_gradients(lambda torch, image, weight: getattr(torch, name)(image, weight, padding=padding) / 16,
                         (32, 3, 5, 9), (*channels, *taps))


@pytest.mark.usefixtures("compiled_as_large")
@pytest.mark.parametrize("odd", [math.inf, math.nan])
def test_a_pixel_that_is_not_finite_reaches_only_its_neighbours(odd):
    def program(torch):
        image, weight = torch.randn(2, 3, 6, 8), torch.randn(4, 3, 3, 3)
        image[0, 1, 3, 4] = image[1, 0, 2, 1] = odd
        return torch.conv2d(image, weight, padding=1)

    agree(program)


@pytest.mark.usefixtures("compiled_as_large")
@pytest.mark.parametrize("window", [(3, 2, 1, 1), (3, 1, 1, 1), (2, 3, 1, 2), (3, 6, 1, 1)])
def test_pooling_with_channels_last(window):
    agree_with_gradients(lambda torch, image, weight: torch.max_pool2d(torch.conv2d(image, weight), *window, True),
                         (2, 3, 11, 10), (4, 3, 2, 2))


def last_program(count=1):
    """The text of the optimised programs that ran last."""
    return "".join(item.job.compiled.as_text() for item in latest_programs(count))


def train_once(model, inputs):
    optimizer = torchshim.optim.SGD(model.parameters(), 0.1)
    with policy.using_executor("compile"):
        model(inputs).square().mean().backward()
        optimizer.step()


def test_a_step_does_not_copy_its_weights():
    train_once(torchshim.nn.Sequential(*(torchshim.nn.Linear(48, 48) for _ in range(3))), torchshim.randn(8, 48))
    entry = last_program().partition("ENTRY")[2]
    assert "f32[48,48]" in entry and not [line for line in entry.splitlines() if "[48,48]" in line and " copy(" in line]


def test_a_residual_stream_is_not_added_up_again_at_each_layer():
    def additions(depth):
        weight, stream = torchshim.randn(128, 128) / 128, torchshim.randn(128, 128)
        with policy.using_executor("compile"):
            for _ in range(depth):
                stream = stream + (stream * 2) @ weight
            stream.numpy()
        return last_program().count(" add(")

    assert additions(8) == 2 * additions(4)


@pytest.mark.parametrize("options", [{"groups": 8}, {"stride": 2, "groups": 8}])
def test_a_depthwise_filter_is_not_left_to_the_dense_convolution(options):
    train_once(torchshim.nn.Conv2d(8, 8, 3, **options), torchshim.randn(2, 8, 9, 9, requires_grad=True))
    assert " convolution(" not in last_program(2)


def test_a_stencil_does_not_double_its_code_with_every_step():
    def size(steps):
        start = torchshim.randn(200, requires_grad=True)
        with policy.using_executor("compile"):
            field = start
            for _ in range(steps):
                field = field[2:] + field[:-2]
            field.square().sum().backward()
            start.grad.numpy()
        return max(len(part) for part in last_program().partition("ENTRY")[0].split("\n\n"))

    assert size(24) < 1.5 * size(12)


@pytest.mark.parametrize("function", [lambda y: y.sum(1), lambda y: y.amax(2), lambda y: y.softmax(3),
                                      lambda y: y.prod(1), lambda y: y.cumsum(3), lambda y: (y @ y.mT).relu(),
                                      lambda y: y[:1, :1, :, :-1].sum(2), lambda y: torchshim.max_pool2d(y, 3, 1)])
def test_the_library_is_handed_no_elementwise_work_but_squares(function):
    x = torchshim.rand(2, 4, 64, 64, requires_grad=True)
    with policy.using_executor("compile"):
        function(x * x + 1).square().sum().backward()
        x.grad.numpy()
    text = last_program()
    bodies = [text.partition(f"\n{name} ")[2].partition("\n}")[0]
              for name in re.findall(r"calls=(%[\w.-]+).*ynn", text)]
    bodies = [re.sub(r"= f32\S+ multiply\((%param[\w.]+), \1\)", "", body) for body in bodies]
    used = {name for body in bodies for name in re.findall(r"= \S+ ([a-z-]+)\(", body)}
    assert used <= {"parameter", "constant", "reduce", "dot"} and " multiply(" in text


@pytest.mark.usefixtures("compiled_as_large")
def test_products_of_empty_operands():
    agree_with_gradients(lambda torch, x, y, z: (x.T @ y, torch.nn.functional.bilinear(x, y, z)),
                         (0, 3), (0, 4), (5, 3, 4))


def _distinct_loops(program):
    """XLA compiles once the loops that differ only in their names."""
    text = re.sub(r", (metadata|frontend_attributes|backend_config|sharding)=\{.*", "", program.job.compiled.as_text())
    bodies = dict(re.findall(r"^%([\w.-]+) \(.*?\n(.*?)^}", text, re.M | re.S))

    def renamed(body):
        names = {}
        return re.sub(r"%[\w.-]+", lambda name: names.setdefault(name[0], f"%{len(names)}"), body)

    return len({renamed(bodies[name]) for name in re.findall(r"kind=kLoop, calls=%([\w.-]+)", text)})


def test_equal_blocks_in_one_program_share_their_loops():
    counts = []
    with policy.using_executor("compile"):
        for depth in (2, 3):
            x = torchshim.randn(4, 48, 96)
            for _ in range(depth):
                parts = (part.view(4, 48, 2, 16).transpose(1, 2) for part in
                         torchshim.nn.functional.layer_norm(x, (96,)).split(32, 2))
                x = torchshim.nn.functional.scaled_dot_product_attention(*parts).reshape(4, 48, 32).repeat(1, 1, 3)
            x.sum().item()
            counts.append(sum(map(_distinct_loops, latest_programs())))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("join", ["cat", "stack"])
def test_the_gradient_of_a_long_join_takes_few_loops(join):
    def program(torch):
        steps = [torch.randn(5, 1 + (join == "cat" and step % 7 == 0), 3, requires_grad=True) for step in range(60)]
        joined = getattr(torch, join)(steps, 1)
        return torch.autograd.grad(joined, steps, torch.randn(joined.shape))

    with policy.using_executor("compile"):
        agree(program)
    assert 0 < sum(map(_distinct_loops, latest_programs())) <= 3


@pytest.mark.parametrize("odd", [0.0, math.nan, math.inf, -math.inf, 1e30])
@pytest.mark.parametrize("shape, dims", [((9000,), 0), ((300, 70), 1), ((300, 70), 0), ((6, 5, 40, 30), (0, 2, 3)),
                                         ((3, 2, 3, 2, 3, 2, 3, 9), (0, 2, 4, 6))])
def test_sums_of_squares_and_extremes(shape, dims, odd):
    def program(torch):
        x, row = torch.randn(shape), torch.randn(shape[-1])
        x.view(-1)[-3], x.view(-1)[-4] = odd, -odd if odd != 1e30 else 0
        shifted, narrow = x + row, x.bfloat16()
        return [(x * x).sum(dims), shifted.square().sum(dims), shifted.amax(dims), x.amin(dims),
                narrow.float().pow(2).sum(dims), (narrow * narrow).float().sum(dims),
                row.expand(shape).pow(2).sum(dims)]

    with policy.using_executor("compile"):
        agree(program)


def test_a_product_is_rounded_on_every_way_to_a_sum():
    def program(torch):
        a, b = torch.randn(2, 40, 500)
        known, powers, big = a * b, (a * b).exp(), (a + 100).exp()
        ways = [-(a * b) + known, (a * b).T.reshape(20, -1) - known.T.reshape(20, -1), (a * b)[None].mean(0) - known,
                (a * b) * 1 - known, (a * b).pow(1) - known, (a * b)[1:] - known[1:], (a * b).exp() - powers,
                (a + 100).exp() - big, (a * b) / 1 - known]
        return [item.abs().max() for item in ways]

    with policy.using_executor("compile"):
        agree(program, (0, 0))


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_recurrent_layer_computes_each_gate_in_one_loop(kind):
    def program(torch):
        layer = getattr(torch.nn, kind)(24, 40)
        return torch.autograd.grad(layer(torch.randn(9, 12, 24))[0].square().sum(), list(layer.parameters()))

    with policy.using_executor("compile"):
        agree(program)
    text = "\n".join(item.job.compiled.as_text() for item in latest_programs())
    stacking = [body for body in text.split("\n\n") if re.search(r"ROOT .* dynamic-update-slice\(", body)]
    assert stacking and not any(re.search(r"f32\[12,40]\S* (select|multiply)\(", body) for body in stacking)
