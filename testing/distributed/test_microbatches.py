"""The parts of pipelining that need no job: cutting and joining batches, and the order of passes."""

import itertools

import pytest

import torchshim
from testing.oracle import agree, fail_alike, submodule
from torchshim.distributed import pipelining
from torchshim.distributed.pipelining._scheduler import Pass, order


def api(torch):
    """`microbatch` on either side."""
    return submodule(torch, "distributed.pipelining.microbatch")


def test_splitting():
    def program(torch):
        split, spec, rows = api(torch).split_args_kwargs_into_chunks, api(torch).TensorChunkSpec, torch.randn(5, 4)
        return [split((rows, 3, [rows[:, 0]]), {"a": torch.arange(7), "b": "text"}, 3), split((), None, 2),
                split((rows,), {"short": rows[:2]}, 3), split((rows, rows), None, 2, (spec(-1), api(torch)._Replicate)),
                split((rows,), {"a": rows, "b": rows}, 2, spec.from_tuple((1,)), spec.from_dict({"a": 1, "b": 0}))]

    agree(program)


def test_keyword_specs_go_by_name():
    rows, specs = torchshim.ones(4, 4), api(torchshim).TensorChunkSpec.from_dict({"b": 0, "a": 1})
    first = api(torchshim).split_args_kwargs_into_chunks((), {"a": rows, "b": rows}, 2, None, specs)[1][0]
    assert (first["a"].shape, first["b"].shape) == ((4, 2), (2, 4))


def test_merging():
    def program(torch):
        merge, spec, one, two = api(torch).merge_chunks, api(torch).TensorChunkSpec, *torch.randn(2, 2, 3)
        return (merge([(one, {"a": two}), (two, {"a": one})], None), merge([(one, 3), (two, 3)], (spec(1), None)),
                merge([one, two], (spec(1),)))

    agree(program)


@pytest.mark.parametrize("call", [
    lambda side, rows: side.split_args_kwargs_into_chunks((rows.sum(),), None, 2),
    lambda side, rows: side.split_args_kwargs_into_chunks((3,), None, 2, (side.TensorChunkSpec(0),)),
    lambda side, rows: side.merge_chunks([(rows, 3), (rows, 4)], (side.TensorChunkSpec(0), None)),
    lambda side, rows: side.merge_chunks([rows.sum(), rows.sum()], None)])
def test_what_cannot_be_split_or_merged(call):
    fail_alike(lambda torch: call(api(torch), torch.ones(4)))


def test_no_order_waits_for_a_message_that_cannot_come():
    for ranks, each, count in itertools.product(range(1, 6), range(1, 4), range(1, 13)):
        rounds, last = max(1, count // ranks), ranks * each - 1
        patterns = [lambda rank: (None,)] + [lambda rank, last=last: (last - rank,)] * (each == 1)
        if count % rounds == 0:
            patterns.append(lambda rank, size=count // rounds, each=each, ranks=ranks: (
                (each - 1) * size + 2 * (ranks - 1 - rank), size))
        for pattern in patterns:
            queues = [order(range(rank, last + 1, ranks), count, *pattern(rank)) for rank in range(ranks)]
            done = {Pass(False, -1, index) for index in range(count)}
            while ready := [queue for queue in queues if queue and needs(queue[0], last) <= done]:
                done.update(queue.pop(0) for queue in ready)
            assert not any(queues) and len(done) == count * (2 * last + 3)


def needs(item, last):
    """The passes that must have run before one."""
    if not item.backward:
        return {item._replace(stage=item.stage - 1)}
    return {item._replace(backward=False), *[item._replace(stage=item.stage + 1)] * (item.stage < last)}


def test_what_is_not_provided_says_so():
    with pytest.raises(NotImplementedError, match="use `ScheduleInterleaved1F1B`"):
        pipelining.ScheduleZBVZeroBubble([], 1)
    with pytest.raises(ValueError, match="no schedule called 'ZBVZeroBubble'. It has 1F1B"):
        pipelining.schedules.get_schedule_class("ZBVZeroBubble")
