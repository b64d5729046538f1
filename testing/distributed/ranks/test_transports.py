"""What the transports send, beyond the results that they give."""

import numpy as np
import pytest

import torchshim
from testing.distributed.ranks.inputs import RANK, SIZE, numbers, tensor, with_peers
from torchshim import distributed as dist
from torchshim.distributed._control.job import Job
from torchshim.distributed._transport import base, mpi


@with_peers
def test_a_rank_sends_few_messages_to_agree_and_none_through_the_hub(monkeypatch):
    dist.barrier()
    transport, post, topics, sent = dist.group.WORLD._host, Job._post, set(), []
    swap = transport._swap
    monkeypatch.setattr(Job, "_post", lambda self, *message: topics.add(message[1]) or post(self, *message))
    monkeypatch.setattr(transport, "_swap", lambda sends, *rest: sent.extend(sends) or swap(sends, *rest))
    for _ in range(10):
        dist.barrier()
    assert 10 <= len(sent) <= (30 if RANK else 10)
    assert topics <= {"arrived", "waits"}  # which only a rank that is kept waiting sends


@with_peers
@pytest.mark.parametrize("count", [1, 999, 40_001])
def test_long_parts_go_in_pieces(count, monkeypatch):
    monkeypatch.setattr(mpi, "_PIECE_BYTES", 1000)
    monkeypatch.setattr(base, "_CACHED_BYTES", 4000)
    rows = np.stack([numbers((SIZE, count), rank) for rank in range(SIZE)])
    own, part = tensor(torchshim, (SIZE, count)), torchshim.zeros(count)
    gathered, swapped = torchshim.zeros_like(own), torchshim.zeros_like(own)
    dist.all_gather_into_tensor(gathered, own[0])
    dist.all_to_all_single(swapped, own)
    dist.reduce_scatter_tensor(part, own)
    dist.all_reduce(own)
    for result, expected in ((gathered, rows[:, 0]), (swapped, rows[:, RANK]), (part, rows.sum(0)[RANK]),
                             (own, rows.sum(0))):
        np.testing.assert_array_equal(result.numpy(), expected)


@with_peers
def test_short_and_long_messages_keep_their_order_and_do_not_block_each_other():
    sizes, previous = [3, 700_001, 0, 60_000] * 20, (RANK - 1) % SIZE
    works = [dist.isend(torchshim.full((size,), place + RANK), (RANK + 1) % SIZE) for place, size in enumerate(sizes)]
    for place, size in enumerate(sizes):
        dist.recv(item := torchshim.zeros(size, dtype=torchshim.int64), previous)
        assert (item == place + previous).all()
    assert all(work.wait() for work in works)


@with_peers
def test_a_group_whose_exchange_was_interrupted_is_not_used_again(monkeypatch):
    group = dist.new_group()

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(group._host, "all_gather", interrupted)
    with pytest.raises(KeyboardInterrupt):
        group._compute("a test", lambda transport: transport.all_gather(np.zeros(1, np.uint8)))
    with pytest.raises(dist.DistBackendError, match="can no longer be used: KeyboardInterrupt interrupted call 1"):
        dist.barrier(group)


@with_peers
def test_what_a_group_left_unread_does_not_reach_the_next_one():
    for _ in range(3):
        group = dist.new_group()
        total = torchshim.ones(3)
        dist.all_reduce(total, group=group)
        assert total.tolist() == [SIZE] * 3
        transport = group._host
        transport._swap([(index, bytes(40)) for index in transport.others], (), transport._check_progress)
        dist.barrier()
        dist.destroy_process_group(group)
        dist.barrier()
