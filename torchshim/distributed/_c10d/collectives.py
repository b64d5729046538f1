"""The collectives on tensors. Each writes its result in place, and with `async_op` returns a `Work`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d import exchanges, plans, sparse
from torchshim.distributed._c10d.buffers import check_list, check_shapes, check_tensor, describe
from torchshim.distributed._c10d.group import ProcessGroup, seconds_of
from torchshim.distributed._c10d.membership import peer_of, taking_part
from torchshim.distributed._c10d.reductions import ReduceOp, checked, reduced
from torchshim.distributed._c10d.work import Work
from torchshim.distributed._transport.base import BYTE, Transport

Group = ProcessGroup | None
_NAN = "MIN and MAX give NaN if any rank has NaN. 16-bit floats are reduced in float32 and rounded once."


def _nbytes(tensor: Tensor) -> int:
    return tensor._layout.spec.nbytes


def _describe_all(tensors: Sequence[Tensor]) -> str:
    texts = [describe(tensor) for tensor in tensors]
    return texts[0] if len(set(texts)) == 1 else ", ".join(texts)


def _reduce(group: ProcessGroup, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], op: Any,
            async_op: bool) -> Work | None:
    reduction = checked(op, inputs[0]._layout.spec.dtype)

    def move(transport: Transport, *arrays: np.ndarray) -> list[np.ndarray]:
        if len(arrays) == 1:
            return [reduced(transport.all_reduce, arrays[0], reduction, transport.size)]
        return _split(reduced(transport.all_reduce, np.concatenate(arrays), reduction, transport.size),
                      [array.size for array in arrays])

    return group._run(f"{name} with {reduction.op.name} of {', '.join(map(describe, inputs))}", move, inputs, outputs,
                      async_op, planner=partial(plans.all_reduce, reduction))


def _split(array: np.ndarray, counts: Sequence[int]) -> list[np.ndarray]:
    return np.split(array, np.cumsum(counts)[:-1])


def _sum_sparse(group: ProcessGroup, tensor: Tensor, op: Any, async_op: bool) -> Work | None:
    if op is not ReduceOp.SUM:
        raise RuntimeError(f"sparse tensors can only be reduced with ReduceOp.SUM, not with {op!r}")
    with no_grad():
        tensor.copy_(sparse.summed(tensor, group))
    return Work._finished([tensor], "all_reduce") if async_op else None


@constrained(differences=(_NAN, "On a sparse tensor it waits for the other ranks, even with `async_op`."))
def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Work | None:
    """Combine every rank's tensor elementwise, leaving the same bits on each."""
    if not (is_sparse := isinstance(tensor, Tensor) and tensor.is_sparse):
        check_tensor(tensor, "tensor")
    if (group := taking_part(group, "all_reduce")) is None:
        return None
    if is_sparse:
        return _sum_sparse(group, tensor, op, async_op)
    return _reduce(group, "all_reduce", [tensor], [tensor], op, async_op)


def all_reduce_coalesced(tensors: Any, op: Any = ReduceOp.SUM, group: Group = None, async_op: bool = False) -> Any:
    """`all_reduce` on several tensors of one dtype at once. With `async_op` it returns a future."""
    tensors = [tensors] if isinstance(tensors, Tensor) else tensors
    check_list(tensors, "tensors", len(tensors))
    if not tensors:
        raise RuntimeError("all_reduce_coalesced needs at least one tensor")
    if (group := taking_part(group, "all_reduce_coalesced")) is None:
        return None
    work = _reduce(group, "all_reduce_coalesced", tensors, tensors, op, async_op)
    return work and work.get_future()


@constrained(differences=("The tensors of the other ranks keep their values; Gloo leaves partial sums in them.", _NAN))
def reduce(tensor: Tensor, dst: int | None = None, op: Any = ReduceOp.SUM, group: Group = None, async_op: bool = False,
           group_dst: int | None = None) -> Work | None:
    """Combine every rank's tensor elementwise, into that of rank `dst`."""
    check_tensor(tensor, "tensor")
    if (group := taking_part(group, "reduce")) is None:
        return None
    root = peer_of(group, "dst", dst, group_dst)
    return _reduce(group, f"reduce to rank {group._ranks[root]}", [tensor], [tensor] if root == group.rank() else [],
                   op, async_op)


def broadcast(tensor: Tensor, src: int | None = None, group: Group = None, async_op: bool = False,
              group_src: int | None = None) -> Work | None:
    """Copy the tensor of rank `src` to every rank."""
    check_tensor(tensor, "tensor")
    if (group := taking_part(group, "broadcast")) is None:
        return None
    root, size = peer_of(group, "src", src, group_src), _nbytes(tensor)

    def move(transport: Transport, *arrays: np.ndarray) -> list[np.ndarray]:
        return [exchanges.broadcast(transport, arrays[0] if arrays else np.empty(size, BYTE), root)]

    inputs, outputs = ([tensor], []) if root == group.rank() else ([], [tensor])
    what = f"broadcast from rank {group._ranks[root]} of {describe(tensor)}"
    if group._keeps_on(tensor._layout.spec.device):
        work = group._run_on_devices(what, partial(plans.broadcast, root), [tensor], outputs, async_op)
    else:
        work = group._run(what, move, inputs, outputs, async_op)
    if work is not None:
        work._results = [tensor]
    return work


def all_gather(tensor_list: list[Tensor], tensor: Tensor, group: Group = None, async_op: bool = False) -> Work | None:
    """Put each rank's tensor in its place in every rank's list. Their shapes may differ."""
    check_tensor(tensor, "tensor")
    if (group := taking_part(group, "all_gather")) is None:
        return None
    check_list(tensor_list, "tensor_list", group.size(), tensor)
    check_shapes([tensor_list[group.rank()]], "tensor_list", tensor)
    sizes = [_nbytes(item) for item in tensor_list]
    return group._run(f"all_gather of {_describe_all(tensor_list)}",
                      lambda transport, array: exchanges.all_gather(transport, array, sizes), [tensor],
                      list(tensor_list), async_op, planner=partial(plans.all_gather, plans.shapes_of(tensor_list)))


def all_gather_coalesced(output_tensor_lists: list[list[Tensor]], input_tensor_list: list[Tensor], group: Group = None,
                         async_op: bool = False) -> Any:
    """Put the tensors of rank i, of one dtype, in the i-th list on every rank. With `async_op` it returns a future."""
    if (group := taking_part(group, "all_gather_coalesced")) is None:
        return None
    check_list(input_tensor_list, "input_tensor_list", len(input_tensor_list))
    if not input_tensor_list or len(output_tensor_lists) != group.size() or any(
            len(row) != len(input_tensor_list) for row in output_tensor_lists):
        raise RuntimeError(f"all_gather_coalesced needs at least one input, and for each of the {group.size()} ranks a "
                           "list with an output for each input")
    for row in output_tensor_lists:
        check_list(row, "output_tensor_lists", len(row), input_tensor_list[0])
        for output, like in zip(row, input_tensor_list):
            check_shapes([output], "output_tensor_lists", like)
    sizes = list(map(_nbytes, input_tensor_list))

    def move(transport: Transport, *arrays: np.ndarray) -> list[np.ndarray]:
        rows = exchanges.all_gather(transport, np.concatenate(arrays), [sum(sizes)] * transport.size)
        return [piece for row in rows for piece in _split(row, sizes)]

    work = group._run(f"all_gather_coalesced of {', '.join(map(describe, input_tensor_list))}", move, input_tensor_list,
                      [item for row in output_tensor_lists for item in row], async_op, planner=plans.all_gather_each)
    return work and work.get_future()


def _check_whole(whole: Tensor, part: Tensor, count: int, name: str) -> None:
    if whole.dtype is not part.dtype or whole.numel() != count * part.numel():
        raise RuntimeError(f"{name} needs one tensor to hold {count} of the other, one for each rank, but got "
                           f"{describe(whole)} and {describe(part)}")


def all_gather_into_tensor(output_tensor: Tensor, input_tensor: Tensor, group: Group = None,
                           async_op: bool = False) -> Work | None:
    """Lay the ranks' tensors end to end in every rank's output, which is their concatenation or their stack."""
    check_tensor(output_tensor, "output_tensor")
    check_tensor(input_tensor, "input_tensor")
    if (group := taking_part(group, "all_gather_into_tensor")) is None:
        return None
    _check_whole(output_tensor, input_tensor, group.size(), "all_gather_into_tensor")

    def move(transport: Transport, array: np.ndarray) -> list[np.ndarray]:
        return [np.ascontiguousarray(transport.all_gather(array.view(BYTE))).reshape(-1) if array.size else array]

    return group._run(f"all_gather_into_tensor of {describe(input_tensor)}", move, [input_tensor], [output_tensor],
                      async_op, planner=plans.all_gather_rows)


def all_gather_single(output_tensor: Tensor, input_tensor: Tensor, group: Group = None,
                      async_op: bool = False) -> Work | None:
    """The same as `all_gather_into_tensor`."""
    return all_gather_into_tensor(output_tensor, input_tensor, group, async_op)


def _root_list(tensors: Any, name: str, like: Tensor, group: ProcessGroup, root: int) -> list[Tensor]:
    """A list that only the root passes."""
    if bool(tensors) != (root == group.rank()):
        raise ValueError(f"`{name}` must be given on rank {group._ranks[root]}, and on no other")
    if tensors:
        check_list(tensors, name, group.size(), like)
        check_shapes(tensors, name, like)
    return list(tensors or ())


def gather(tensor: Tensor, gather_list: list[Tensor] | None = None, dst: int | None = None, group: Group = None,
           async_op: bool = False, group_dst: int | None = None) -> Work | None:
    """Put each rank's tensor in its place in the list of rank `dst`, by default 0."""
    check_tensor(tensor, "tensor")
    if (group := taking_part(group, "gather")) is None:
        return None
    root, sizes = peer_of(group, "dst", dst, group_dst, 0), [_nbytes(tensor)] * group.size()
    return group._run(f"gather to rank {group._ranks[root]} of {describe(tensor)}",
                      lambda transport, array: exchanges.gather(transport, array, sizes, root), [tensor],
                      _root_list(gather_list, "gather_list", tensor, group, root), async_op,
                      planner=partial(plans.all_gather, plans.shapes_of([tensor]) * group.size()))


def scatter(tensor: Tensor, scatter_list: list[Tensor] | None = None, src: int | None = None, group: Group = None,
            async_op: bool = False, group_src: int | None = None) -> Work | None:
    """Give each rank its tensor from the list of rank `src`, by default 0."""
    check_tensor(tensor, "tensor")
    if (group := taking_part(group, "scatter")) is None:
        return None
    root, sizes = peer_of(group, "src", src, group_src, 0), [_nbytes(tensor)] * group.size()
    what = f"scatter from rank {group._ranks[root]} of {describe(tensor)}"
    parts = _root_list(scatter_list, "scatter_list", tensor, group, root)
    if group._keeps_on(tensor._layout.spec.device):
        return group._run_on_devices(what, partial(plans.scatter, root), parts or [tensor] * group.size(), [tensor],
                                     async_op)
    return group._run(what, lambda transport, *arrays: [exchanges.scatter(transport, arrays, sizes, root)], parts,
                      [tensor], async_op)


@constrained(differences=_NAN)
def reduce_scatter(output: Tensor, input_list: list[Tensor], op: Any = ReduceOp.SUM, group: Group = None,
                   async_op: bool = False) -> Work | None:
    """Combine the ranks' lists elementwise, and give the i-th result to rank i. Their shapes may differ."""
    check_tensor(output, "output")
    if (group := taking_part(group, "reduce_scatter")) is None:
        return None
    check_list(input_list, "input_list", group.size(), output)
    check_shapes([input_list[group.rank()]], "input_list", output)
    reduction = checked(op, output._layout.spec.dtype)
    return group._run(f"reduce_scatter with {reduction.op.name} of {_describe_all(input_list)}",
                      lambda transport, *arrays: [exchanges.reduce_scatter(transport, arrays, reduction)], input_list,
                      [output], async_op, planner=partial(plans.reduce_scatter, reduction))


@constrained(differences=_NAN)
def reduce_scatter_tensor(output: Tensor, input: Tensor, op: Any = ReduceOp.SUM, group: Group = None,
                          async_op: bool = False) -> Work | None:
    """Combine the ranks' inputs elementwise, and give the i-th of equal parts to rank i."""
    check_tensor(output, "output")
    check_tensor(input, "input")
    if (group := taking_part(group, "reduce_scatter_tensor")) is None:
        return None
    _check_whole(input, output, group.size(), "reduce_scatter_tensor")
    reduction = checked(op, output._layout.spec.dtype)
    return group._run(f"reduce_scatter_tensor with {reduction.op.name} of {describe(input)}",
                      lambda transport, array: [reduced(transport.reduce_scatter, array, reduction, transport.size)],
                      [input], [output], async_op, planner=partial(plans.reduce_scatter_evenly, reduction))


def reduce_scatter_single(output: Tensor, input: Tensor, op: Any = ReduceOp.SUM, group: Group = None,
                          async_op: bool = False) -> Work | None:
    """The same as `reduce_scatter_tensor`."""
    return reduce_scatter_tensor(output, input, op, group, async_op)


def all_to_all(output_tensor_list: list[Tensor], input_tensor_list: list[Tensor], group: Group = None,
               async_op: bool = False) -> Work | None:
    """Send the i-th input to rank i, and receive the i-th output from it. Their shapes may differ."""
    if (group := taking_part(group, "all_to_all")) is None:
        return None
    check_list(input_tensor_list, "input_tensor_list", group.size())
    check_list(output_tensor_list, "output_tensor_list", group.size(), input_tensor_list[0])
    expected = [item.numel() for item in output_tensor_list]
    return group._run(f"all_to_all of {input_tensor_list[0].dtype._name}",
                      lambda transport, *arrays: exchanges.checked_all_to_all(transport, arrays, expected),
                      input_tensor_list, list(output_tensor_list), async_op,
                      planner=partial(plans.checked_all_to_all, plans.shapes_of(output_tensor_list)))


def _part_sizes(tensor: Tensor, rows: Any, name: str, count: int) -> list[int]:
    """The number of elements for each rank, from the number of rows."""
    check_tensor(tensor, name)
    length = tensor.shape[0] if tensor.ndim else -1
    rows = [length // count] * count if rows is None or len(rows) == 0 else [int(item) for item in rows]
    if len(rows) != count or sum(rows) != length or min(rows) < 0:
        raise RuntimeError(f"all_to_all_single cannot cut `{name}` of shape {list(tensor.shape)} into {rows} rows for "
                           f"{count} ranks: the split sizes must add up to its first dimension")
    return [item * math.prod(tensor.shape[1:]) for item in rows]


def all_to_all_single(output: Tensor, input: Tensor, output_split_sizes: Sequence[int] | None = None,
                      input_split_sizes: Sequence[int] | None = None, group: Group = None,
                      async_op: bool = False) -> Work | None:
    """`all_to_all` on the runs of rows of one tensor, which are equal unless their sizes are given."""
    if (group := taking_part(group, "all_to_all_single")) is None:
        return None
    sent = _part_sizes(input, input_split_sizes, "input", group.size())
    expected = _part_sizes(output, output_split_sizes, "output", group.size())
    if input.dtype is not output.dtype:
        raise RuntimeError(f"all_to_all_single needs tensors of one dtype, but got {output.dtype} and {input.dtype}")

    def move(transport: Transport, array: np.ndarray) -> list[np.ndarray]:
        return [np.concatenate(exchanges.checked_all_to_all(transport, _split(array, sent), expected))]

    return group._run(f"all_to_all_single of {input.dtype._name}", move, [input], [output], async_op,
                      planner=partial(plans.all_to_all_single, sent, expected))


@constrained(ignored={"device_ids": "A barrier needs no device."})
def barrier(group: Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None,
            timeout: timedelta | None = None) -> Work | None:
    """Wait until every rank of the group has called this."""
    del device_ids
    if (group := taking_part(group, "barrier")) is None:
        return None
    seconds = None if timeout is None else seconds_of(timeout)
    return group._run("barrier", lambda _: (), async_op=async_op, seconds=seconds)


@constrained(ignored={"wait_all_ranks": "The error always names every absent rank."},
             differences="It works on every backend, and every waiting rank gets the error.")
def monitored_barrier(group: Group = None, timeout: timedelta | float | None = None,
                      wait_all_ranks: bool = False) -> None:
    """A barrier that names the ranks that did not come within `timeout`."""
    del wait_all_ranks
    barrier(group, timeout=timedelta(seconds=timeout) if isinstance(timeout, (int, float)) else timeout)
