"""The collectives on tensors and objects, against PyTorch's gloo."""

import time

import numpy as np
import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, numbers, tensor, with_peers
from testing.oracle import agree, assert_same, fail_alike, pytorch
from torchshim import distributed as dist

INTEGERS = ["uint8", "int8", "int32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
REDUCTIONS = {"SUM": [*INTEGERS, *FLOATS, "bool", "complex64", "complex128"], "PRODUCT": INTEGERS + FLOATS,
              "MIN": [*INTEGERS, *FLOATS, "bool"], "MAX": [*INTEGERS, *FLOATS, "bool"], "AVG": FLOATS + ["complex64"],
              "BAND": [*INTEGERS, "bool"], "BOR": [*INTEGERS, "bool"], "BXOR": [*INTEGERS, "bool"]}
MOVED = ["bool", "uint8", "bfloat16", "float32", "int64", "complex128"]


@pytest.mark.parametrize("op", REDUCTIONS)
def test_all_reduce_on_every_dtype(op):
    def program(torch):
        items = [tensor(torch, (3, 5), dtype) for dtype in REDUCTIONS[op]]
        for item in items:
            assert torch.distributed.all_reduce(item, getattr(torch.distributed.ReduceOp, op)) is None
        return [item.ne(0) if item.dtype == torch.bool else item for item in items]

    agree(program)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "uint32", "uint64"])
def test_all_reduce_on_integers_that_gloo_lacks(dtype):
    rows = np.stack([numbers(9, rank) for rank in range(SIZE)]).astype(dtype)
    for op, fold in {"SUM": np.add, "MIN": np.minimum, "MAX": np.maximum, "BXOR": np.bitwise_xor}.items():
        item = torchshim.tensor(rows[RANK])
        dist.all_reduce(item, getattr(dist.ReduceOp, op))
        assert item.tolist() == fold.reduce(rows, dtype=dtype).tolist(), op


def test_integer_average_rounds_towards_zero_and_premul_sum_scales():
    total = sum(numbers(9, rank) for rank in range(SIZE))
    whole, scaled = tensor(torchshim, 9, "int64"), tensor(torchshim, 9)
    dist.all_reduce(whole, dist.ReduceOp.AVG)
    dist.all_reduce(scaled, dist.ReduceOp.PREMUL_SUM(0.5))
    assert (whole.tolist(), scaled.tolist()) == (np.trunc(total / SIZE).tolist(), (total / 2).tolist())


@pytest.mark.parametrize("dtype", FLOATS)
def test_extremes_keep_nan_and_infinities(dtype):
    rows = np.zeros((SIZE, 5))
    rows[LAST], rows[0, 4] = [np.nan, np.inf, -np.inf, -2.5, 0], -np.nan
    for op, fold in ((dist.ReduceOp.MIN, np.min), (dist.ReduceOp.MAX, np.max)):
        item = torchshim.tensor(rows[RANK]).to(getattr(torchshim, dtype))
        dist.all_reduce(item, op)
        np.testing.assert_array_equal(item.tolist(), fold(rows, 0))


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (300_001,)])
def test_scalars_empty_and_large_tensors(shape):
    def program(torch):
        summed, copied, gathered = tensor(torch, shape), tensor(torch, shape), [torch.ones(shape) for _ in range(SIZE)]
        torch.distributed.all_reduce(summed)
        torch.distributed.broadcast(copied, LAST)
        torch.distributed.all_gather(gathered, tensor(torch, shape))
        return summed, copied, gathered

    agree(program)


@pytest.mark.parametrize("dtype", MOVED)
def test_moving_data(dtype):
    def program(torch):
        c10d, own = torch.distributed, tensor(torch, (3, 1), dtype)
        blanks = lambda: [torch.zeros_like(own) for _ in range(SIZE)]  # pylint: disable=unnecessary-lambda-assignment
        copied, everywhere, at_root, piece = own.clone(), blanks(), blanks(), torch.zeros_like(own)
        joined, exchanged = torch.cat(blanks()), torch.cat(blanks())
        c10d.broadcast(copied, src=LAST)
        c10d.all_gather(everywhere, own)
        c10d.all_gather_into_tensor(joined, own)
        c10d.all_to_all_single(exchanged, tensor(torch, (3 * SIZE, 1), dtype))
        if dtype != "complex128":  # which gloo refuses here
            c10d.gather(own, at_root if RANK == LAST else None, dst=LAST)
            c10d.scatter(piece, [tensor(torch, (3, 1), dtype, salt=i) for i in range(SIZE)] if RANK == 0 else None)
        return copied, everywhere, joined, exchanged, at_root, piece

    agree(program)


@pytest.mark.parametrize("op", ["SUM", "MAX", "PRODUCT", "AVG"])
def test_reduce_and_reduce_scatter(op):
    def program(torch):
        c10d, how = torch.distributed, getattr(torch.distributed.ReduceOp, op)
        reduced, parts = tensor(torch, 4), [torch.zeros(2, 3) for _ in range(3)]
        c10d.reduce(reduced, LAST, how)
        c10d.reduce_scatter(parts[0], [tensor(torch, (2, 3), salt=i) for i in range(SIZE)], how)
        c10d.reduce_scatter_tensor(parts[1], tensor(torch, (2 * SIZE, 3)), how)
        c10d.reduce_scatter_single(parts[2], tensor(torch, (2 * SIZE, 3), salt=1), how)
        return reduced if RANK == LAST else None, parts

    agree(program)


def test_coalesced_and_single_forms():
    def program(torch):
        items, joined = [tensor(torch, (2, 2)), tensor(torch, 3)], torch.zeros(2 * SIZE)
        torch.distributed.all_reduce_coalesced(items)
        torch.distributed.all_reduce_coalesced(items, async_op=True).wait()
        torch.distributed.all_gather_single(joined, tensor(torch, 2))
        return items, joined

    agree(program)


def test_uneven_all_to_all():
    sent = [(RANK + 2 * other) % 3 for other in range(SIZE)]
    expected = [(other + 2 * RANK) % 3 for other in range(SIZE)]

    def program(torch):
        output = torch.zeros(sum(expected), 2)
        torch.distributed.all_to_all_single(output, tensor(torch, (sum(sent), 2)), expected, sent)
        return output

    agree(program)
    outputs = [torchshim.zeros(rows, 2) for rows in expected]
    dist.all_to_all(outputs, list(tensor(torchshim, (sum(sent), 2)).split(sent)))
    assert_same(torchshim.cat(outputs), program(pytorch))


def test_uneven_all_gather_and_reduce_scatter():
    gathered, own = [torchshim.zeros(rank, 2) for rank in range(SIZE)], torchshim.zeros(RANK)
    dist.all_gather(gathered, tensor(torchshim, (RANK, 2)))
    dist.reduce_scatter(own, [tensor(torchshim, rank) for rank in range(SIZE)])
    assert [item.tolist() for item in gathered] == [numbers((rank, 2), rank).tolist() for rank in range(SIZE)]
    assert own.tolist() == sum(numbers(RANK, rank) for rank in range(SIZE)).tolist()


def test_views_shared_memory_and_parameters_as_buffers():
    def program(torch):
        base, flat, array = tensor(torch, (4, 6)), tensor(torch, 2 * SIZE), numbers(3).astype(np.float32)
        weight = torch.nn.Parameter(tensor(torch, 3))
        torch.distributed.all_reduce(base[1:3])
        torch.distributed.broadcast(base[3], LAST)
        torch.distributed.all_gather(list(flat.chunk(SIZE)), flat[2 * RANK:2 * RANK + 2].clone())
        torch.distributed.all_reduce(torch.from_numpy(array))
        torch.distributed.broadcast(weight.data, 0)
        torch.distributed.all_reduce(weight)
        return base, flat, array, weight

    agree(program)


def test_strided_views_change_only_their_own_elements():
    base, expected = tensor(torchshim, (4, 6)), numbers((4, 6))
    dist.all_reduce(base.t()[::2])
    expected[:, ::2] = sum(numbers((4, 6), rank) for rank in range(SIZE))[:, ::2]
    assert base.tolist() == expected.tolist()


def test_asynchronous_calls():
    def program(torch):
        c10d, flat, copied = torch.distributed, tensor(torch, 6), tensor(torch, 2)
        works = [c10d.all_reduce(flat[:3], async_op=True), c10d.all_reduce(flat[3:], c10d.ReduceOp.MAX, async_op=True),
                 c10d.broadcast(copied, LAST, async_op=True), c10d.barrier(async_op=True)]
        waited = [work.wait() for work in reversed(works)]
        assert all(isinstance(work, c10d.Work) and work.is_completed() and work.is_success() for work in works)
        doubled = c10d.all_reduce(tensor(torch, 2), async_op=True).get_future().then(lambda done: done.value()[0] * 2)
        return flat, copied, waited, works[2].result(), doubled.wait()

    agree(program)


def test_a_call_sees_the_results_of_earlier_asynchronous_ones():
    first, second, total = tensor(torchshim, 3), tensor(torchshim, 3), sum(numbers(3, rank) for rank in range(SIZE))
    dist.all_reduce(first, async_op=True)
    dist.all_reduce(first, async_op=True).wait()
    assert first.tolist() == (SIZE * total).tolist()
    dist.all_reduce(second, async_op=True)
    dist.barrier()
    assert second.tolist() == total.tolist()


def eventually(item, expected):
    """Whether a tensor comes to hold these values, without a call of `torch.distributed`."""
    deadline = time.monotonic() + 60
    while item.tolist() != expected and time.monotonic() < deadline:
        time.sleep(0.01)
    return item.tolist() == expected


def test_a_finished_call_is_seen_without_a_wait():
    size, rank = dist.get_world_size(), dist.get_rank()
    whole, rows = torchshim.ones(1), torchshim.ones(3, 2) * 2
    dist.all_reduce(whole, async_op=True)
    dist.all_reduce(rows[0], async_op=True)
    rows[1] += 5
    if size > 1:
        dist.irecv(rows[2], (rank - 1) % size)
        dist.isend(torchshim.full((2,), 9.0), (rank + 1) % size)
    assert eventually(whole, [size]) and eventually(rows, [[2 * size] * 2, [7, 7], [9 if size > 1 else 2] * 2])
    dist.barrier()


@pytest.mark.ranks(2)
def test_taking_a_future_does_not_wait_for_the_others():
    total, note = torchshim.ones(1), torchshim.ones(1)
    if dist.get_rank():
        dist.recv(note, 0)
    future = dist.all_reduce(total, async_op=True).get_future()
    if not dist.get_rank():
        assert not future.done()
        dist.send(note, 1)
    assert future.wait()[0].item() == 2 and future.done()


@with_peers
def test_an_asynchronous_call_returns_before_the_others_arrive():
    def program(torch):
        item, token = tensor(torch, 3), torch.zeros(1)
        if RANK == 1:
            torch.distributed.recv(token, 0)
        work = torch.distributed.all_reduce(item, async_op=True)
        if RANK == 0:
            assert not work.is_completed()
            torch.distributed.send(token, 1)
        work.wait()
        return item

    agree(program)


def test_objects():
    def program(torch):
        c10d, own = torch.distributed, {"rank": RANK, "text": "x" * 1000 * RANK, "tensor": tensor(torch, RANK + 1)}
        everywhere, at_root, copied, piece = [None] * SIZE, [None] * SIZE, [own, RANK], [None]
        c10d.all_gather_object(everywhere, own)
        c10d.gather_object(own, at_root if RANK == LAST else None, dst=LAST)
        c10d.broadcast_object_list(copied, src=LAST)
        c10d.scatter_object_list(piece, ["y" * rank for rank in range(SIZE)] if RANK == 0 else None, src=0)
        return everywhere, at_root, copied, piece

    agree(program)


BAD_CALLS = {
    "not a tensor": lambda torch, c10d: c10d.all_reduce([1.0]),
    "bitwise on floats": lambda torch, c10d: c10d.all_reduce(torch.ones(2), c10d.ReduceOp.BAND),
    "max of complex": lambda torch, c10d: c10d.all_reduce(torch.ones(2, dtype=torch.complex64), c10d.ReduceOp.MAX),
    "no source": lambda torch, c10d: c10d.broadcast(torch.ones(2)),
    "two sources": lambda torch, c10d: c10d.broadcast(torch.ones(2), src=0, group_src=0),
    "source out of range": lambda torch, c10d: c10d.broadcast(torch.ones(2), SIZE),
    "long list": lambda torch, c10d: c10d.all_gather([torch.ones(2)] * (SIZE + 1), torch.ones(2)),
    "list of another dtype": lambda torch, c10d: c10d.all_gather([torch.ones(2).int()] * SIZE, torch.ones(2)),
    "list of another shape": lambda torch, c10d: c10d.all_gather([torch.ones(3)] * SIZE, torch.ones(2)),
    "small output": lambda torch, c10d: c10d.all_gather_into_tensor(torch.ones(2 * SIZE + 1), torch.ones(2)),
    "splits too long": lambda torch, c10d: c10d.all_to_all_single(torch.ones(SIZE), torch.ones(SIZE), None, [2] * SIZE),
    "rank twice": lambda torch, c10d: c10d.new_group([0, 0]),
    "rank out of range": lambda torch, c10d: c10d.new_group([SIZE]),
    "second init": lambda torch, c10d: c10d.init_process_group("gloo"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_arguments_raise_and_leave_the_group_usable(name):
    fail_alike(lambda torch: BAD_CALLS[name](torch, torch.distributed))
    dist.all_reduce(count := torchshim.ones(()))
    assert count.item() == SIZE


DISAGREEMENTS = {
    "rank 1: call .* barrier": lambda odd: dist.barrier() if odd else dist.all_reduce(torchshim.ones(2)),
    "rank 1: .* with MAX": lambda odd: dist.all_reduce(
        torchshim.ones(2), dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM),
    r"rank 1: .*\[3, 2\]": lambda odd: dist.all_reduce(torchshim.ones((3, 2) if odd else (2, 3))),
    r"rank 1: .*int32\[2\]": lambda odd: dist.broadcast(torchshim.ones(2).int() if odd else torchshim.ones(2), 0),
    "rank 1: .*from rank 1": lambda odd: dist.broadcast(torchshim.ones(2), int(odd)),
    "rank 1: .*coalesced": lambda odd: dist.all_reduce_coalesced(
        list(torchshim.ones(80, 2)) + [torchshim.ones(2 + odd)]),
    "rank 1 sends 2 elements to rank 0, which expects 1": lambda odd: dist.all_to_all_single(
        torchshim.ones(SIZE), torchshim.ones(SIZE * (1 + odd))),
}


@with_peers
@pytest.mark.parametrize("message", DISAGREEMENTS)
def test_disagreement_raises_on_every_rank_and_leaves_the_group_usable(message):
    with pytest.raises(dist.DistBackendError, match=message):
        DISAGREEMENTS[message](RANK == 1)
    dist.all_reduce(count := torchshim.ones((1, 1) if RANK else ()))
    assert count.item() == SIZE
