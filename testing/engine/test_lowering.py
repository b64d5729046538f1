"""The forms in which products and convolutions reach XLA give PyTorch's numbers, and cost what they should."""

import random

import pytest

import torchshim
from testing.oracle import agree_with_gradients
from torchshim._engine import execution, fusion, recording


@pytest.fixture(name="compiled_as_large")
def compiled_as_large_fixture(monkeypatch):
    monkeypatch.setattr(fusion, "_LARGE", 2)
    with recording.using_executor("compile"):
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
@pytest.mark.parametrize("window", [(3, 2, 1, 1), (3, 1, 1, 1), (2, 3, 1, 2), (3, 6, 1, 1)])
def test_pooling_with_channels_last(window):
    agree_with_gradients(lambda torch, image, weight: torch.max_pool2d(torch.conv2d(image, weight), *window, True),
                         (2, 3, 11, 10), (4, 3, 2, 2))


def last_program():
    """The text of the optimised program that ran last."""
    return list(execution._executables.values())[-1].compiled.as_text()


def train_once(model, inputs):
    optimizer = torchshim.optim.SGD(model.parameters(), 0.1)
    with recording.using_executor("compile"):
        model(inputs).square().mean().backward()
        optimizer.step()


def test_a_step_does_not_copy_its_weights():
    train_once(torchshim.nn.Sequential(*(torchshim.nn.Linear(48, 48) for _ in range(3))), torchshim.randn(8, 48))
    entry = last_program().partition("ENTRY")[2]
    assert "f32[48,48]" in entry and not [line for line in entry.splitlines() if "[48,48]" in line and " copy(" in line]


def test_a_residual_stream_is_not_added_up_again_at_each_layer():
    def additions(depth):
        weight, stream = torchshim.randn(128, 128) / 128, torchshim.randn(128, 128)
        with recording.using_executor("compile"):
            for _ in range(depth):
                stream = stream + (stream * 2) @ weight
            stream.numpy()
        return last_program().count(" add(")

    assert additions(8) == 2 * additions(4)


@pytest.mark.parametrize("options", [{"groups": 8}, {"stride": 2, "groups": 8}])
def test_a_depthwise_filter_is_not_left_to_the_dense_convolution(options):
    train_once(torchshim.nn.Conv2d(8, 8, 3, **options), torchshim.randn(2, 8, 9, 9, requires_grad=True))
    assert " convolution(" not in last_program()
