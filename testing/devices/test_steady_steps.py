"""What a loop costs an accelerator once it is steady: launches, waits, and bytes through the host."""

import itertools
import weakref

import pytest

import torchshim as torch
from testing.devices.steps import gpt, resnet50, training
from torchshim._engine.runtime import recorder

SCALARS = 2048  # bytes, for a step's packed numbers and flags
FLAGS = 4  # bytes that the host reads a step late: whether a gradient overflowed, and whether a check failed


def steady(loop, steps=3, read=False):
    """The report of some steps, after those in which the loop has turned hot."""
    quiet = 0
    for loss in itertools.islice(loop, 100):
        if read:
            loss.item()
        report = torch.report(reset=True)
        quiet = 0 if report.compiles or report.interpreted_runs else quiet + 1
        if quiet == 2:
            break
    for loss in itertools.islice(loop, steps):
        if read:
            loss.item()
    return torch.report()


def assert_lean(report, batch, reads=0, steps=3):
    assert (report.compiles, report.interpreted_runs, report.bytes_copied) == (0, 0, 0), str(report)
    assert (report.launches, report.waits) == (2 * steps, reads * steps), str(report)
    # A GPT's positions are made on the host. Labels that stay there go up for the forward and for the backward pass.
    inputs, labels = batch
    extra = (0 if inputs.is_floating_point() else inputs[0].nbytes) + labels.nbytes * (labels.nbytes <= 256 << 10)
    assert 0 <= report.bytes_to_device / steps - inputs.nbytes - labels.nbytes <= extra + SCALARS, str(report)
    assert report.bytes_to_host <= steps * (4 * reads + FLAGS), str(report)


# More than 256 KiB of labels are checked on the device.
@pytest.mark.parametrize("size", [pytest.param(8, marks=pytest.mark.thorough), 1100])
def test_a_gpt_on_a_virtual_gpu(gpu, size):
    del gpu
    model, batch = gpt(size, 32, width=16, depth=1, heads=2)
    loop = training(model, batch)
    assert_lean(steady(loop), batch)
    assert_lean(steady(loop, read=True), batch, reads=1)
    assert next(loop).item() < 5


@pytest.mark.thorough
def test_resnet50_on_a_virtual_gpu(gpu):
    del gpu
    model, batch = resnet50(2, 64)
    assert_lean(steady(training(model, batch, scaled=False)), batch)


def donated_bytes(program):
    return sum(torch.Size(shape).numel() * dtype.itemsize for shape, dtype in program.signature[:program.donated])


@pytest.mark.parametrize("size", [8, 32])
def test_a_gpt_of_more_than_a_billion_parameters(null, size):
    model, batch = gpt(size, 2048, vocabulary=50304, width=2048, depth=24, heads=16)
    weights = sum(item.nbytes for item in model.parameters())
    assert weights > 4 * 1.4e9
    assert_lean(steady(training(model, batch)), batch)
    assert max(map(donated_bytes, null.programs)) == 3 * weights


def test_resnet50(null):
    model, batch = resnet50(64, 224)
    assert_lean(steady(training(model, batch), read=True), batch, reads=1)
    assert max(map(donated_bytes, null.programs)) == 3 * sum(item.nbytes for item in model.parameters())


@pytest.mark.parametrize("kind", ["gpu", "null"])
def test_a_static_cache_is_overwritten_in_place_although_tokens_are_checked(request, kind):
    request.getfixturevalue(kind)
    table, cache = torch.randn(500, 64, device="cuda"), torch.zeros(2, 4096, 64, device="cuda")

    def decoding(token):
        for position in itertools.count():
            cache[:, position] = table[token]
            token = (cache.sum(1) @ table.T).argmax(1)
            recorder.flush("a token")
            yield token

    loop = decoding(torch.tensor([1, 2], device="cuda"))
    steady(loop)
    torch.report(reset=True)
    before = weakref.ref(cache._storage.value.data)
    next(loop)
    report = torch.report()
    assert (report.launches, report.waits, report.bytes_copied) == (1, 0, 0), str(report)
    assert before().is_deleted()
