"""Subgroups, timeouts, and messages between two ranks."""

from datetime import timedelta

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, tensor, with_peers
from testing.oracle import agree
from torchshim import distributed as dist

NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE


def test_the_default_group(backend):
    def program(torch):
        c10d, world = torch.distributed, torch.distributed.group.WORLD
        c10d.monitored_barrier(timeout=timedelta(seconds=120))
        assert isinstance(world, c10d.ProcessGroup) and world is c10d.GroupMember.WORLD
        return (c10d.is_available(), c10d.is_initialized(), c10d.get_rank(), c10d.get_world_size(), world.rank(),
                world.size(), c10d.get_process_group_ranks(world), c10d.get_node_local_rank(0),
                c10d.is_torchelastic_launched(), c10d.default_pg_timeout)

    agree(program)
    assert (dist.get_backend(), dist.get_backend_config()) == (backend, f"cpu:{backend},cuda:{backend}")


@pytest.mark.filterwarnings("ignore:all_reduce does nothing")
def test_a_subgroup_counts_ranks_in_its_own_way():
    def program(torch):
        c10d, before = torch.distributed, torch.distributed.get_pg_count()
        group, summed, copied = c10d.new_group(sorted({LAST, SIZE // 2})[::-1]), tensor(torch, 3), tensor(torch, 3)
        c10d.all_reduce(summed, group=group)
        found = [summed, c10d.get_rank(group), c10d.get_world_size(group), group == c10d.GroupMember.NON_GROUP_MEMBER]
        if c10d.get_rank(group) >= 0:
            c10d.broadcast(copied, group=group, group_src=0)
            c10d.broadcast(summed, LAST, group)
            found += [copied, c10d.get_group_rank(group, LAST), c10d.get_global_rank(group, 0),
                      c10d.get_process_group_ranks(group), c10d.get_pg_count() - before]
            c10d.destroy_process_group(group)
        return found

    agree(program)


def test_unsorted_and_enumerated_groups():
    def program(torch):
        c10d, gathered, summed = torch.distributed, torch.zeros(SIZE), tensor(torch, 2)
        backwards = c10d.new_group(list(range(SIZE))[::-1], sort_ranks=False)
        c10d.all_gather_into_tensor(gathered, torch.tensor([float(RANK)]), backwards)
        own, groups = c10d.new_subgroups_by_enumeration([list(range(SIZE))[start::2] for start in range(min(2, SIZE))])
        c10d.all_reduce(summed, group=own)
        return gathered, summed, len(groups), c10d.get_process_group_ranks(c10d.new_subgroups(2 - SIZE % 2)[0])

    agree(program)


def test_a_destroyed_group_is_refused():
    dist.destroy_process_group(group := dist.new_group())
    with pytest.raises(ValueError, match="not a process group of this job"):
        dist.barrier(group)


@with_peers
def test_two_groups_may_be_used_in_either_order_asynchronously():
    groups, items = [dist.new_group(), dist.new_group()], [torchshim.ones(2), torchshim.ones(3)]
    for work in [dist.all_reduce(items[i], group=groups[i], async_op=True) for i in ((0, 1) if RANK else (1, 0))]:
        work.wait()
    assert torchshim.cat(items).tolist() == [SIZE] * 5


@with_peers
@pytest.mark.parametrize("used_before", [False, True])
def test_a_timeout_names_the_absent_rank(used_before):
    group = dist.new_group()
    if used_before:
        dist.barrier(group)
    dist.barrier()
    if RANK == 0:
        with pytest.raises(dist.DistBackendError, match="^ranks? 1.* did not arrive within the timeout of 0.2 s"):
            dist.monitored_barrier(group, timedelta(seconds=0.2), wait_all_ranks=True)
        with pytest.raises(dist.DistBackendError, match="can no longer be used"):
            dist.barrier(group)
    dist.barrier()
    dist.destroy_process_group(group)


@with_peers
def test_a_ring_of_messages():
    def program(torch):
        c10d, first, second = torch.distributed, torch.zeros(2, 3), torch.zeros(5, dtype=torch.int64)
        works = [c10d.isend(tensor(torch, (2, 3)), NEXT), c10d.irecv(first, PREVIOUS)]
        works += c10d.batch_isend_irecv([c10d.P2POp(c10d.irecv, second[1:4], NEXT),
                                         c10d.P2POp(c10d.isend, tensor(torch, 3, "int64"), PREVIOUS)])
        return [work.wait() for work in works], first, second

    agree(program)


@with_peers
def test_tags_order_and_any_source():
    def program(torch):
        c10d, items = torch.distributed, [torch.zeros(2) for _ in range(3)]
        if RANK == LAST:
            for work in [c10d.isend(tensor(torch, 2, salt=i), 0, tag=tag) for i, tag in enumerate((5, 5, 7))]:
                work.wait()
        senders = [c10d.recv(item, LAST, tag=tag) for item, tag in zip(items, (7, 5, 5))] if RANK == 0 else []
        if RANK:
            c10d.send(torch.tensor([RANK]), 0, tag=1)
        for _ in range(LAST if RANK == 0 else 0):
            senders.append(c10d.recv(sender := torch.tensor([0]), tag=1))
            assert sender.item() == senders[-1]
        return items, sorted(senders)

    agree(program)


@with_peers
def test_sending_objects():
    def program(torch):
        items = [None, None]
        if RANK == 0:
            torch.distributed.send_object_list(["text", tensor(torch, 2)], LAST)
        return items, torch.distributed.recv_object_list(items, 0) if RANK == LAST else None

    agree(program)


@with_peers
def test_a_message_of_another_form_raises_on_both_sides():
    if RANK < 2:
        with pytest.raises(dist.DistBackendError, match=r"rank 0 sends float32\[2\]; rank 1 receives int32\[2\]"):
            _ = dist.recv(torchshim.ones(2).int(), 0) if RANK else dist.send(torchshim.ones(2), 1)


@with_peers
def test_a_receive_that_timed_out_swallows_no_later_message():
    group, item = dist.new_group(timeout=timedelta(seconds=0.2)), torchshim.tensor([RANK + 5])
    if RANK == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1 did not arrive .* recv of"):
            dist.recv(item, 1, group)
    group.set_timeout(timedelta(seconds=120))
    dist.barrier()
    if RANK < 2:
        _ = dist.send(item, 0, group) if RANK else dist.recv(item, 1, group)
        assert item.item() == 6
