"""The collectives as methods of a group, and the options that they take."""

from datetime import timedelta

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, tensor, with_peers
from testing.oracle import agree, fail_alike
from torchshim import distributed as dist

MINUTE = timedelta(minutes=1)


def changed(options, **fields):
    for name, value in fields.items():
        setattr(options, name, value)
    return options


def backwards(torch):
    """A group whose numbers are not the job's."""
    return torch.distributed.new_group(list(range(SIZE))[::-1], sort_ranks=False)


def test_methods_with_options():
    def program(torch):
        c10d, group = torch.distributed, backwards(torch)
        largest, least, copied, first, second = (tensor(torch, 4, salt=salt) for salt in range(5))
        own, many = tensor(torch, 2), tensor(torch, 2 * SIZE)
        everywhere, at_root = ([torch.zeros(2) for _ in range(SIZE)] for _ in range(2))
        piece, part, joined, swapped = torch.zeros(2), torch.zeros(2), torch.zeros(2 * SIZE), torch.zeros(2 * SIZE)
        is_root = group.rank() == LAST
        works = [
            group.allreduce([largest], changed(c10d.AllreduceOptions(), reduceOp=c10d.ReduceOp.MAX, timeout=MINUTE)),
            group.allreduce_coalesced([first, second],
                                      changed(c10d.AllreduceCoalescedOptions(), reduceOp=c10d.ReduceOp.PRODUCT)),
            group.reduce([least], changed(c10d.ReduceOptions(), reduceOp=c10d.ReduceOp.MIN, rootRank=LAST)),
            group.broadcast([copied], opts=changed(c10d.BroadcastOptions(), rootRank=LAST)),
            group.allgather([everywhere], [own]),
            group._allgather_base(joined, own),
            group.gather([at_root] * is_root, [own], changed(c10d.GatherOptions(), rootRank=LAST)),
            group.scatter([piece], [list(many.chunk(SIZE))] * is_root, changed(c10d.ScatterOptions(), rootRank=LAST)),
            group._reduce_scatter_base(part, many, changed(c10d.ReduceScatterOptions(), reduceOp=c10d.ReduceOp.MAX)),
            group.alltoall_base(swapped, many, [], [], c10d.AllToAllOptions()),
            group.barrier(c10d.BarrierOptions())]
        assert all(work.wait() for work in works)
        return (largest, first, second, least if is_root else None, copied, everywhere, joined, at_root, piece, part,
                swapped)

    agree(program)


def test_methods_with_single_settings():
    def program(torch):
        c10d, group = torch.distributed, backwards(torch)
        summed, largest, least, copied = (tensor(torch, 4, salt=salt) for salt in range(4))
        everywhere, part = [torch.zeros(2) for _ in range(SIZE)], torch.zeros(2)
        for work in (group.allreduce(summed), group.allreduce([largest], op=c10d.ReduceOp.MAX, timeout=MINUTE),
                     group.reduce(least, 0, c10d.ReduceOp.MIN), group.broadcast(copied, root=0),
                     group.allgather(everywhere, tensor(torch, 2)),
                     group.reduce_scatter(part, list(tensor(torch, 2 * SIZE).chunk(SIZE))), group.barrier()):
            work.wait()
        return summed, largest, least if RANK == LAST else None, copied, everywhere, part

    agree(program)


def test_a_method_that_is_not_asynchronous_has_finished():
    outputs, group = [torchshim.zeros(1) for _ in range(SIZE)], dist.group.WORLD
    work = group.alltoall(outputs, [torchshim.tensor([10.0 * RANK + rank]) for rank in range(SIZE)],
                          changed(dist.AllToAllOptions(), asyncOp=False))
    assert work.is_completed() and [item.item() for item in outputs] == [10 * rank + RANK for rank in range(SIZE)]
    group.monitored_barrier(MINUTE)


@with_peers
def test_messages_as_methods():
    def program(torch):
        group, named, anonymous = backwards(torch), torch.zeros(3), torch.zeros(3)
        following, previous = (group.rank() + 1) % SIZE, (group.rank() - 1) % SIZE
        works = [group.send([tensor(torch, 3, salt=tag)], following, tag) for tag in (1, 2)]
        for work in (group.recv([named], previous, 1), group.recv_anysource([anonymous], 2), *works):
            work.wait()
        return named, anonymous

    agree(program)


@with_peers
def test_the_timeout_of_options_holds_for_one_call():
    group = dist.new_group()
    group.barrier(changed(dist.BarrierOptions(), timeout=MINUTE)).wait()
    assert group._seconds == 1800
    if RANK != LAST:
        with pytest.raises(dist.DistBackendError, match=f"rank {LAST}"):
            group.barrier(changed(dist.BarrierOptions(), timeout=timedelta(seconds=0.5))).wait()
    dist.barrier()


def test_misused_options_raise():
    group, item = dist.group.WORLD, torchshim.zeros(2)
    with pytest.raises(AttributeError):
        changed(dist.ReduceOptions(), root_rank=1)
    for args in ([dist.BroadcastOptions()], [dist.ReduceOp.SUM, MINUTE, 1]):
        with pytest.raises(TypeError, match="takes AllreduceOptions"):
            group.allreduce([item], *args)
    with pytest.raises(ValueError, match="rootTensor must be 0"):
        group.broadcast([item], changed(dist.BroadcastOptions(), rootTensor=1))
    with pytest.raises(ValueError, match="must have one entry"):
        group.allreduce([item, item])


@pytest.mark.parametrize("async_op", [False, True])
def test_all_gather_coalesced(async_op):
    def program(torch):
        inputs = [tensor(torch, shape, "int64", salt=salt) for salt, shape in enumerate([(2, 3), (0,), (5,)])]
        outputs = [[torch.zeros_like(item) for item in inputs] for _ in range(SIZE)]
        if (future := torch.distributed.all_gather_coalesced(outputs, inputs, async_op=async_op)) is not None:
            future.wait()
        return outputs, future is None

    agree(program)
    fail_alike(lambda torch: torch.distributed.all_gather_coalesced([[torch.zeros(3)]] * SIZE, [torch.zeros(2)]))


def test_split_group_counts_within_its_parent():
    parent, total = backwards(torchshim), torchshim.tensor([RANK])
    members = list(range(SIZE))[::-1][::2]
    part = dist.split_group(parent, [list(range(0, SIZE, 2))], group_desc="even")
    assert (part is not None) == (RANK in members)
    if part is not None:
        dist.all_reduce(total, group=part)
        assert (total.item(), part.group_desc, dist.get_backend(part)) == (sum(members), "even", dist.get_backend())
        assert dist.get_process_group_ranks(part) == members
        assert part.group_name == dist.GroupName(str(dist.get_pg_count() - 1))
    for bad in (None, [[]], [[SIZE]], [[0], [0]]):
        with pytest.raises(ValueError):
            dist.split_group(parent, bad)


def test_the_older_name_of_the_reductions():
    def program(torch):
        torch.distributed.all_reduce(largest := tensor(torch, 4), torch.distributed.reduce_op.MAX)
        return largest

    with pytest.warns(FutureWarning, match="write ReduceOp"):
        agree(program)


def test_backend_configs():
    agree(lambda torch: [(repr(config := torch.distributed.BackendConfig(name)), config.get_device_backend_map())
                         for name in ("gloo", "mpi", "cpu:gloo,cuda:nccl")])


def test_debug_levels(capsys, monkeypatch):
    def printed():
        dist.barrier(dist.new_group())
        return capsys.readouterr().err.splitlines()

    try:
        monkeypatch.setenv("TORCH_DISTRIBUTED_DEBUG", "detail")
        dist.set_debug_level_from_env()
        assert dist.get_debug_level() is dist.DebugLevel.DETAIL
        made, called = printed()
        assert made.startswith(f"[rank {RANK}] made <ProcessGroup") and called.endswith("call 1, barrier")
        dist.set_debug_level(dist.DebugLevel.INFO)
        assert len(printed()) == 1
        monkeypatch.setenv("TORCH_DISTRIBUTED_DEBUG", "loud")
        with pytest.raises(ValueError, match="must be OFF, INFO or DETAIL"):
            dist.set_debug_level_from_env()
    finally:
        dist.set_debug_level(dist.DebugLevel.OFF)
    assert not printed()
