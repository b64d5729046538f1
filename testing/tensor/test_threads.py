"""Threads that share tensors lose none of each other's writes."""

import concurrent.futures
import sys
import threading

import numpy as np
import pytest

import torchshim as torch


@pytest.fixture(autouse=True)
def frequent_switches():
    previous = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(previous)


def in_threads(job, count=4):
    together = threading.Barrier(count)
    with concurrent.futures.ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda _: job(together.wait()), range(count)))


def _assign(buffer, row, value):
    buffer[row] = value


def _assign_listed(buffer, row, value):
    buffer[[row]] = value


def _assign_masked(buffer, row, _):
    buffer[torch.arange(len(buffer)) == row] = 2


@pytest.mark.parametrize("width", [8, 8192])
@pytest.mark.parametrize("write", [
    _assign, _assign_listed, _assign_masked, lambda buffer, row, value: buffer[row].add_(value),
    lambda buffer, row, value: buffer.index_add_(0, torch.tensor([row]), value[None]),
    lambda buffer, row, _: buffer.masked_fill_((torch.arange(len(buffer)) == row)[:, None], 2),
    lambda buffer, row, value: np.copyto(buffer[row].numpy(), value.numpy()) if row % 2 else buffer[row].copy_(value)])
def test_each_thread_fills_its_own_rows(write, width):
    buffer = torch.zeros(96, width)

    def fill(first):
        for row in range(first, len(buffer), 4):
            write(buffer, row, torch.from_numpy(np.ones(width, np.float32)) * 2)

    in_threads(fill)
    assert buffer.unique().tolist() == [2]


def test_taped_writes_to_rows_keep_their_gradients():
    weights, rows = torch.ones(80, 3, requires_grad=True), torch.zeros(80, 3)

    def fill(first):
        for row in range(first, len(rows), 4):
            rows[row] = weights[row] * 2

    in_threads(fill)
    rows.sum().backward()
    assert rows.unique().tolist() == weights.grad.unique().tolist() == [2]


def test_gradients_of_several_threads_add_up():
    weight = torch.ones(256, 256, requires_grad=True)
    in_threads(lambda _: [(weight * 2).sum().backward() or weight.grad[0, 0].item() for _ in range(60)])
    assert weight.grad.unique().tolist() == [480]


def test_steps_of_several_threads_add_up():
    weight, count = torch.nn.Parameter(torch.zeros(16, 16)), torch.zeros(())
    weight.grad = torch.ones(16, 16)

    def train(_):
        optimizer, total = torch.optim.SGD([weight], 1.0), count
        for _ in range(50):
            optimizer.step()
            total += 1

    in_threads(train)
    assert (weight.unique().tolist(), count.item()) == ([-200], 200)


@pytest.mark.parametrize("look", [lambda weight: weight.detach().numpy().mean(), lambda weight: weight[0].tolist(),
                                  lambda weight: weight.detach().clone().numpy()])
def test_a_reader_loses_no_step(look):
    weight, done = torch.nn.Parameter(torch.zeros(256, 256)), threading.Event()
    optimizer = torch.optim.SGD([weight], 1.0)

    def job(number):
        try:
            for _ in range(0 if number else 300):
                optimizer.zero_grad()
                weight.sum().backward()
                optimizer.step()
            while number and not done.wait(0.0002):
                look(weight)
        finally:
            done.set()

    in_threads(job, 2)
    assert weight.unique().tolist() == [-300]
