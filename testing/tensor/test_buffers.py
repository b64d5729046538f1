"""A small write to a large tensor gives PyTorch's result, and takes memory only for the part that it writes."""

import contextlib
import pathlib
import tracemalloc

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, fail_alike

ROWS, WIDTH = 40_000, 72
# Each is run with a buffer, a step's number `i`, 6 row numbers `at` with a repeat, the 5 distinct ones and 6 rows.
WRITES = [
    "buffer[i, 3] += 1", "buffer[i] = rows[0]", "buffer[i].add_(rows[1])", "buffer[i] = buffer[i + 1]",
    "buffer[i:i + 6, 2:5] *= rows[:, :3]", "buffer.data[i] += rows[0]", "buffer[distinct] = rows[:5]",
    "buffer[distinct] += rows[:5]", "buffer[distinct - ROWS, 3] -= 1", "buffer[distinct, distinct % 7] = rows[0, :5]",
    "buffer[[i, 9]] = 2", "buffer.t()[:, distinct] = rows[:5].t()", "buffer[row_numbers == i] = 4",
    "buffer[row_numbers == i] = rows[:1]", "buffer.index_put_((at,), rows, accumulate=True)",
    "buffer.index_copy_(0, distinct, rows[:5])", "buffer.index_add_(dim=0, index=at.int(), source=rows, alpha=2)",
    "buffer.index_fill_(-2, at, 5)", "buffer.index_reduce_(0, at, rows, 'mean')",
    "(buffer if buffer.is_contiguous() else buffer.t()).put_(at, rows[:, 0], True)",
    "buffer.scatter_(0, distinct[:, None].expand(5, WIDTH), rows)", "buffer.scatter_add_(0, at.view(2, 3), rows)",
    "buffer[i] = buffer[at].sum(0) + buffer.index_select(0, at)[0] + buffer[i + 1:i + 3].sum(0)",
    "buffer[i] = rows[0]; buffer[i + 1].numpy()[0] = 3"]
BUFFERS = {"zeros": lambda torch: torch.zeros(ROWS, WIDTH), "columns": lambda torch: torch.ones(WIDTH, ROWS).t() * 2,
           "shared": lambda torch: torch.from_numpy(SHARED.setdefault(torch, np.ones((ROWS, WIDTH), np.float32)))}
SHARED = {}


@contextlib.contextmanager
def peak_bytes():
    peak = []
    tracemalloc.start()
    try:
        yield peak
        peak.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind, pending", [("zeros", False), ("zeros", True), ("columns", False), ("shared", True)])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_takes_memory_only_for_its_part(write, kind, pending):
    def program(torch):
        SHARED.pop(torch, None)
        buffer, weight = BUFFERS[kind](torch), torch.ones(WIDTH, requires_grad=pending)
        names = {"buffer": buffer, "ROWS": ROWS, "WIDTH": WIDTH, "row_numbers": torch.arange(ROWS)}

        def steps(numbers):
            for i in numbers:
                at, rows = torch.tensor([7, 300, 7, 21, 400, 30]) + i, (torch.rand(6, WIDTH) * weight).detach()
                exec(write, {**names, "i": i, "at": at, "distinct": at[1:], "rows": rows})  # pylint: disable=exec-used
            return buffer[0, 0].item()

        for first in range(2):  # the buffer is computed, and then comes to lie where it can be written to
            steps([first])
        with peak_bytes() as peak:
            steps(range(2, 5))
        return buffer[:500], buffer[500:, ::9].sum(0), buffer._version, peak[0] < buffer.nbytes // 8

    agree(program)


def test_what_was_read_before_a_write_keeps_its_numbers():
    def program(torch):
        buffer, weight = torch.rand(ROWS, WIDTH), torch.ones(WIDTH, requires_grad=True)
        kept = []
        for i in range(3):
            kept += [buffer[i].clone(), buffer[i] + weight, buffer[i].contiguous() * 1, buffer[[i]], buffer[i].tolist()]
            whole = buffer.clone() if i == 1 else buffer
            buffer[i] = -1
            buffer[[i, i + 1]] = weight.detach() * 3
            kept.append(whole[:4] + 0)
        return kept

    agree(program)


def test_a_write_leaves_the_tape_its_numbers():
    buffer, weight = torchshim.ones(ROWS, WIDTH), torchshim.ones(WIDTH, requires_grad=True)
    buffer[0] = 2
    loss = (buffer[:2] * weight).sum()
    buffer[[0, 1]] = 7
    loss.backward()
    assert weight.grad.unique().tolist() == [3]


def test_a_taped_write_passes_its_gradient():
    def program(torch):
        buffer, rows = torch.zeros(ROWS, WIDTH), torch.ones(2, WIDTH, requires_grad=True)
        buffer[[3, 5]] = rows
        buffer.index_add_(0, torch.tensor([5, 6]), rows * 2)
        buffer[:7].square().sum().backward()
        return rows.grad

    agree(program)


@pytest.mark.parametrize("write, named", [
    (lambda torch, buffer: buffer.index_put_((torch.tensor([1, ROWS]),), torch.ones(())), str(ROWS)),
    (lambda torch, buffer: buffer.index_copy_(0, torch.tensor([1, -2]), torch.ones(2, WIDTH)), "-2"),
    (lambda torch, buffer: buffer.index_add_(0, torch.tensor([1, 2]), torch.ones(2, 3)), str(ROWS))])
def test_a_bad_write_raises_and_changes_nothing(write, named):
    fail_alike(lambda torch: write(torch, torch.zeros(ROWS, WIDTH)), named)
    buffer = torchshim.zeros(ROWS, WIDTH)
    with pytest.raises((IndexError, RuntimeError)):
        write(torchshim, buffer)
    assert not buffer.any()


def resident_bytes():
    return int(pathlib.Path("/proc/self/statm").read_text(encoding="ascii").split()[1]) << 12


@pytest.mark.parametrize("make", ["empty", "zeros"])
@pytest.mark.parametrize("write", ["frames[row] = row", "frames[[row]] = row", "frames.numpy()[row] = row",
                                   "frames[row] = (weight * row).detach().byte()"])
def test_rows_that_were_never_written_take_no_memory(make, write):
    weight = torchshim.ones((), requires_grad=True) * 1
    before, frames = resident_bytes(), getattr(torchshim, make)(20_000, 4, 84, 84, dtype=torchshim.uint8)
    for row in range(10):
        exec(write, {"frames": frames, "row": row, "weight": weight})  # pylint: disable=exec-used
    assert (frames[3].max().item(), frames[-1].max().item()) == (3, 0)
    assert resident_bytes() - before < frames.nbytes // 4
