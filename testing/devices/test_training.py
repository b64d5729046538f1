"""Whole programs on a GPU give the numbers of PyTorch's CPU. tools/test-gpu runs these on a real one."""

import io

import numpy as np
import pytest

import torchshim
from testing.oracle import agree_on

CURVES = (2e-3, 2e-4)


def transformer(nn):
    return nn.Sequential(nn.Embedding(50, 32), nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True),
                         nn.Linear(32, 50)), lambda torch: torch.randint(50, (16, 24))


def convolutional(nn):
    return nn.Sequential(nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.SiLU(), nn.AvgPool2d(2),
                         nn.Conv2d(16, 16, 3, 2, groups=4), nn.Flatten(),
                         nn.Linear(144, 50)), lambda torch: torch.randn(32, 3, 16, 16)


def recurrent(nn):
    lstm = nn.LSTM(16, 50, batch_first=True)
    lstm.register_forward_hook(lambda _, __, result: result[0])
    return lstm, lambda torch: torch.randn(32, 20, 16)


def training(torch, device, network):
    """The losses of a loop whose batches come from the host."""
    model, batch = network(torch.nn)
    optimizer = torch.optim.SGD(model.to(device).parameters(), 0.05, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)
    while True:
        optimizer.zero_grad()
        scores = model(batch(torch).to(device)).flatten(0, -2)
        loss = torch.nn.functional.cross_entropy(scores, torch.randint(50, (len(scores),)).to(device))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        yield loss.item()


@pytest.mark.parametrize("network", [transformer, convolutional, recurrent])
def test_a_loop_turns_hot_with_pytorchs_losses_and_then_runs_two_programs_a_step(gpu, network):
    loops = {}

    def program(torch, device):
        loops[device] = training(torch, device, network)
        return [next(loops[device]) for _ in range(40)]

    torchshim.report(reset=True)
    agree_on(gpu, program, CURVES)
    assert not torchshim.report(reset=True).rejected
    for _ in range(5):
        next(loops[gpu])
    report = torchshim.report()
    assert (report.compiles, report.compiled_runs) == (0, 10), str(report)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("heads, length, causal", [(4, 128, True), (2, 128, True), (4, 62, False), (4, 33, True)])
def test_sixteen_bit_attention(gpu, dtype, heads, length, causal):
    def program(torch, device):
        kind = getattr(torch, dtype)
        operands = [torch.randn(2, length, count, 64).to(kind).transpose(1, 2).to(device).requires_grad_()
                    for count in (4, heads, heads)]
        inputs = operands if device != "cpu" else [item.float() for item in operands]
        output = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=causal, enable_gqa=True).to(kind)
        return output, torch.autograd.grad(output, operands, (torch.randn(output.shape) / 4).to(device, kind))

    agree_on(gpu, program)


def test_mixed_precision_with_a_scaler_learns(gpu):
    torch = torchshim
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.Dropout(0.1), torch.nn.Linear(64, 1)).to(gpu)
    optimizer, scaler = torch.optim.AdamW(model.parameters(), 0.01), torch.amp.GradScaler()
    for _ in range(60):
        x = torch.randn(256, 32, device=gpu)
        optimizer.zero_grad()
        with torch.autocast(gpu):
            loss = torch.nn.functional.mse_loss(model(x), x[:, :1])
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert loss.item() < 0.05


def test_labels_from_the_host_are_checked_at_the_call(gpu):
    scores, labels = torchshim.randn(6, 5).to(gpu).requires_grad_(), torchshim.tensor([[0, 1, 2], [3, 4, 5]]).to(gpu)
    with pytest.raises(IndexError, match="5"):
        torchshim.nn.functional.cross_entropy(scores * 2, labels.flatten())


def test_labels_that_the_device_computes_are_checked_when_they_are_read(gpu):
    scores = torchshim.eye(6).to(gpu)
    loss = torchshim.nn.functional.cross_entropy(scores[:, :5], scores.argmax(1))
    with pytest.raises(IndexError, match="5"):
        loss.item()


@pytest.mark.parametrize("size", [3, 1_000_000])
@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_an_upload_is_a_copy(gpu, size, dtype):
    array = np.ones(size, dtype)
    uploaded = torchshim.from_numpy(array).to(gpu)
    array[:] = 7
    back = uploaded.cpu()
    back[0] = 9
    assert uploaded.sum().item() == size and back.sum().item() == size + 8


def test_saving_and_exchanging(gpu):
    tensor, file = torchshim.arange(6.0, device=gpu).view(2, 3).t() * 2, io.BytesIO()
    torchshim.save(tensor, file)
    file.seek(0)
    copies = [torchshim.load(file), torchshim.from_jax(torchshim.to_jax(tensor)), torchshim.from_dlpack(tensor)]
    assert [item.tolist() for item in copies] == [[[0, 6], [2, 8], [4, 10]]] * 3 and copies[0].is_cuda
