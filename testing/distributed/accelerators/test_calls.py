"""The collectives on an accelerator's tensors, against PyTorch's gloo on the CPU."""

from datetime import timedelta

import numpy as np
import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, numbers, tensor, with_peers
from testing.oracle import agree_on
from torchshim import distributed as dist


def test_what_was_computed_before_the_job_began_stays_usable(early):
    compute, made = early
    dist.all_reduce(total := made.clone())
    assert torchshim.equal(total, SIZE * compute(torchshim.ones(100_000, device="cuda")))
    assert (torchshim.to_jax(made) + torchshim.to_jax(torchshim.ones(()).cuda()))[-1] == 300_001


def every_collective(torch, own, many):
    """`own` has 3 rows, and `many` as many for each rank."""
    c10d = torch.distributed
    summed, reduced, copied = own.clone(), own.clone(), own.clone()
    everywhere, at_root, exchanged = ([torch.zeros_like(own) for _ in range(SIZE)] for _ in range(3))
    joined, swapped, piece, part, listed = (torch.zeros_like(item) for item in (many, many, own, own, own))
    c10d.all_reduce(summed)
    c10d.reduce(reduced, LAST, c10d.ReduceOp.MAX)
    c10d.broadcast(copied, LAST)
    c10d.all_gather(everywhere, own)
    c10d.all_gather_into_tensor(joined, own)
    c10d.gather(own, at_root if RANK == LAST else None, LAST)
    c10d.scatter(piece, list(many.chunk(SIZE)) if RANK == 0 else None)
    c10d.reduce_scatter_tensor(part, many)
    c10d.reduce_scatter(listed, list(many.chunk(SIZE)), c10d.ReduceOp.MIN)
    c10d.all_to_all_single(swapped, many)
    if torch is torchshim:
        c10d.all_to_all(exchanged, list(many.chunk(SIZE)))
    return (summed, reduced if RANK == LAST else None, copied, everywhere, joined, at_root, piece, part, listed,
            swapped, torch.cat(exchanged) if torch is torchshim else swapped)


@pytest.mark.parametrize("dtype, width", [("float32", 5), *(
    pytest.param(*case, marks=pytest.mark.thorough)
    for case in [("bfloat16", 5), ("int64", 5), ("uint8", 5), ("float32", 0), ("float32", 1_000_003)])])
def test_every_collective_stays_on_the_device(dtype, width):
    def program(torch, device):
        own, many = (tensor(torch, (rows, width), dtype).to(device) for rows in (3, 3 * SIZE))
        torchshim.report(reset=True)
        results = every_collective(torch, own, many)
        torchshim.cuda.synchronize()
        assert torchshim.report().bytes_to_host == 0
        return results

    agree_on("cuda", program)


def test_moves_keep_every_bit():
    bits = np.array([0x7FC1, 0xFFFF, 0x8000, 0x0001, 0x7F80], np.uint16).view(np.int16)
    for dtype in (torchshim.bfloat16, torchshim.complex64):
        own = torchshim.tensor(np.tile(bits, 4) * (RANK == LAST)).view(dtype).cuda()
        dist.broadcast(own, LAST)
        assert own.cpu().view(torchshim.int16).tolist() == np.tile(bits, 4).tolist()


def test_a_constant_is_not_taken_for_the_same_on_every_rank(executor):
    del executor
    total = torchshim.arange(70.0, device="cuda") * (RANK + 1)
    dist.all_reduce(total)
    assert total.tolist() == (np.arange(70) * SIZE * (SIZE + 1) / 2).tolist()


def test_uneven_parts():
    sent, expected = ([(a * RANK + b * other) % 3 for other in range(SIZE)] for a, b in ((1, 2), (2, 1)))

    def program(torch, device):
        output = torch.zeros(sum(expected), 2, device=device)
        torch.distributed.all_to_all_single(output, tensor(torch, (sum(sent), 2)).to(device), expected, sent)
        return output

    agree_on("cuda", program)
    gathered = [torchshim.zeros(rank, 2, device="cuda") for rank in range(SIZE)]
    dist.all_gather(gathered, tensor(torchshim, (RANK, 2)).cuda())
    assert [item.tolist() for item in gathered] == [numbers((rank, 2), rank).tolist() for rank in range(SIZE)]


@with_peers
def test_groups_may_be_used_in_any_order_asynchronously():
    groups = [dist.new_group(), dist.new_group(list(range(SIZE))[::-1], sort_ranks=False), dist.group.WORLD]
    for turn in range(6):
        items = [torchshim.full((2 + place,), float(turn), device="cuda") for place in range(3)]
        works = [dist.all_reduce(items[place], group=groups[place], async_op=True)
                 for place in ((0, 1) if (RANK + turn) % 2 else (1, 0))]
        dist.all_reduce(items[2])
        assert all(work.wait() for work in works) and torchshim.cat(items).tolist() == [turn * SIZE] * 9


@with_peers
def test_an_asynchronous_call_returns_before_the_others_arrive():
    item, token = torchshim.ones(2, device="cuda"), torchshim.ones(1, device="cuda")
    if RANK == 1:
        dist.recv(token, 0)
    work = dist.all_reduce(item, async_op=RANK == 0)
    if RANK == 0:
        assert not work.is_completed()
        dist.send(token, 1)
        work.wait()
    assert item.tolist() == [SIZE] * 2


DISAGREEMENTS = {
    "rank 1: call .* barrier": lambda odd, item: dist.barrier() if odd else dist.all_reduce(item),
    r"rank 1: .*float32\[3\]": lambda odd, item: dist.all_reduce(item[:3] if odd else item),
    r"accelerators; rank 1: .*\]$": lambda odd, item: dist.all_reduce(item.cpu() if odd else item),
    "rank 1 sends 2 elements to rank 0, which expects 1": lambda odd, item: dist.all_to_all_single(
        item[:SIZE], item[:SIZE * (1 + odd)]),
}


@with_peers
@pytest.mark.parametrize("message", DISAGREEMENTS)
def test_disagreement_raises_on_every_rank_and_changes_nothing(message, executor):
    del executor
    item = torchshim.ones(2 * SIZE, device="cuda") + 1
    with pytest.raises(dist.DistBackendError, match=message):
        DISAGREEMENTS[message](RANK == 1, item)
    dist.all_reduce(item)
    assert item.tolist() == [2 * SIZE] * (2 * SIZE)


@with_peers
def test_a_timeout_names_only_the_absent_rank():
    group = dist.new_group()
    dist.all_reduce(item := torchshim.ones(2, device="cuda"), group=group)
    group.set_timeout(timedelta(seconds=4))
    dist.barrier()
    if RANK:
        with pytest.raises(dist.DistBackendError, match="^rank 0 did not arrive within the timeout of 4 s"):
            dist.all_reduce(item, group=group)
        dist.send(item, 0)
    for _ in range(0 if RANK else LAST):  # a barrier would be taken for a deadlock
        dist.recv(item)
    assert item.tolist() == [SIZE] * 2
