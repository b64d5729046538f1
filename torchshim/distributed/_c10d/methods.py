"""The collectives as methods of a process group. Ranks count within the group, and each returns a `Work`.

Most have two forms. One takes options, and wraps its tensors in one more list, of length one. The other takes the
settings one by one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, TypeVar

from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d import collectives, options, p2p
from torchshim.distributed._c10d.group import ProcessGroup, seconds_of
from torchshim.distributed._c10d.work import Work

Chosen = TypeVar("Chosen", bound=options.Options)
_FIELDS = {"root": "rootRank", "op": "reduceOp", "timeout": "timeout"}


def _method(*aliases: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def attach(function: Callable[..., Any]) -> Callable[..., Any]:
        for name in (function.__name__, *aliases):
            setattr(ProcessGroup, name, function)
        return function

    return attach


def _options(kind: type[Chosen], names: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Chosen:
    """The options that were given, or those that the settings `names` make. A root has no default."""
    if len(args) + len(kwargs) == 1 and isinstance(given := args[0] if args else kwargs.get("opts"), kind):
        if getattr(given, "rootTensor", 0):
            raise ValueError("each rank has one tensor, so rootTensor must be 0")
        return given
    taken = names.split()
    found = {**dict(zip(taken, args)), **kwargs}
    if (len(found) < len(args) + len(kwargs) or found.keys() - taken or found and "root" in taken - found.keys()
            or any(isinstance(item, options.Options) for item in found.values())):
        raise TypeError(f"after its tensors this call takes {kind.__name__}, or else ({', '.join(taken)})")
    return kind(**{_FIELDS[name]: item for name, item in found.items() if item is not None})


def _one(given: Any) -> Any:
    """A tensor, from itself or from a list of it alone."""
    if not isinstance(given, (list, tuple)):
        return given
    if len(given) != 1:
        raise ValueError(f"each rank drives one device, so the list must have one entry, but has {len(given)}")
    return given[0]


def _row(given: Any) -> Any:
    """A list of tensors, from itself or from a list of it alone."""
    return _one(given) if isinstance(given, (list, tuple)) and given and not isinstance(given[0], Tensor) else given


def _start(group: ProcessGroup, chosen: options.Options, function: Callable[..., Any], *args: Any,
           **kwargs: Any) -> Work:
    with group._lock:
        usual = group._seconds
        if not (isinstance(chosen.timeout, timedelta) and chosen.timeout < timedelta(0)):
            group._seconds = seconds_of(chosen.timeout)
        try:
            started = function(*args, group=group, async_op=True, **kwargs)
        finally:
            group._seconds = usual
    work = started if isinstance(started, Work) else started._work
    if not chosen.asyncOp:
        work.wait()
    return work


@_method()
def allreduce(self: ProcessGroup, tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `all_reduce`."""
    chosen = _options(options.AllreduceOptions, "op timeout", args, kwargs)
    return _start(self, chosen, collectives.all_reduce, _one(tensors), chosen.reduceOp)


@_method()
def allreduce_coalesced(self: ProcessGroup, tensors: Sequence[Tensor],
                        opts: options.AllreduceCoalescedOptions | None = None) -> Work:
    """Start `all_reduce_coalesced`."""
    chosen = opts or options.AllreduceCoalescedOptions()
    return _start(self, chosen, collectives.all_reduce_coalesced, tensors, chosen.reduceOp)


@_method()
def reduce(self: ProcessGroup, tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `reduce`."""
    chosen = _options(options.ReduceOptions, "root op timeout", args, kwargs)
    return _start(self, chosen, collectives.reduce, _one(tensors), op=chosen.reduceOp, group_dst=chosen.rootRank)


@_method()
def broadcast(self: ProcessGroup, tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `broadcast`."""
    chosen = _options(options.BroadcastOptions, "root timeout", args, kwargs)
    return _start(self, chosen, collectives.broadcast, _one(tensors), group_src=chosen.rootRank)


@_method()
def allgather(self: ProcessGroup, output_tensors: Any, input_tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `all_gather`."""
    return _start(self, _options(options.AllgatherOptions, "timeout", args, kwargs), collectives.all_gather,
                  _row(output_tensors), _one(input_tensors))


@_method("_allgather_base")
def all_gather_single(self: ProcessGroup, output: Tensor, input: Tensor,
                      opts: options.AllgatherOptions | None = None) -> Work:
    """Start `all_gather_into_tensor`."""
    return _start(self, opts or options.AllgatherOptions(), collectives.all_gather_into_tensor, output, input)


@_method()
def allgather_coalesced(self: ProcessGroup, output_lists: Any, input_list: Sequence[Tensor],
                        opts: options.AllgatherOptions | None = None) -> Work:
    """Start `all_gather_coalesced`."""
    return _start(self, opts or options.AllgatherOptions(), collectives.all_gather_coalesced, output_lists, input_list)


@_method()
def gather(self: ProcessGroup, output_tensors: Any, input_tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `gather`. The other ranks give no outputs."""
    chosen = _options(options.GatherOptions, "root timeout", args, kwargs)
    return _start(self, chosen, collectives.gather, _one(input_tensors), _row(output_tensors),
                  group_dst=chosen.rootRank)


@_method()
def scatter(self: ProcessGroup, output_tensors: Any, input_tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `scatter`. The other ranks give no inputs."""
    chosen = _options(options.ScatterOptions, "root timeout", args, kwargs)
    return _start(self, chosen, collectives.scatter, _one(output_tensors), _row(input_tensors),
                  group_src=chosen.rootRank)


@_method()
def reduce_scatter(self: ProcessGroup, output_tensors: Any, input_tensors: Any, *args: Any, **kwargs: Any) -> Work:
    """Start `reduce_scatter`."""
    chosen = _options(options.ReduceScatterOptions, "op timeout", args, kwargs)
    return _start(self, chosen, collectives.reduce_scatter, _one(output_tensors), _row(input_tensors), chosen.reduceOp)


@_method("_reduce_scatter_base")
def reduce_scatter_single(self: ProcessGroup, outputTensor: Tensor, inputTensor: Tensor,
                          opts: options.ReduceScatterOptions | None = None) -> Work:
    """Start `reduce_scatter_tensor`."""
    chosen = opts or options.ReduceScatterOptions()
    return _start(self, chosen, collectives.reduce_scatter_tensor, outputTensor, inputTensor, chosen.reduceOp)


@_method()
def alltoall(self: ProcessGroup, output_tensors: Any, input_tensors: Any,
             opts: options.AllToAllOptions | None = None) -> Work:
    """Start `all_to_all`."""
    return _start(self, opts or options.AllToAllOptions(), collectives.all_to_all, output_tensors, input_tensors)


@_method("alltoall_base")
def all_to_all_single(self: ProcessGroup, output: Tensor, input: Tensor, output_split_sizes: Sequence[int],
                      input_split_sizes: Sequence[int], *args: Any, **kwargs: Any) -> Work:
    """Start `all_to_all_single`. Empty sizes mean equal parts."""
    return _start(self, _options(options.AllToAllOptions, "timeout", args, kwargs), collectives.all_to_all_single,
                  output, input, output_split_sizes, input_split_sizes)


@_method()
def barrier(self: ProcessGroup, *args: Any, **kwargs: Any) -> Work:
    """Start `barrier`."""
    return _start(self, _options(options.BarrierOptions, "timeout", args, kwargs), collectives.barrier)


@_method()
def monitored_barrier(self: ProcessGroup, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
    """`monitored_barrier` on this group."""
    collectives.monitored_barrier(self, timeout, wait_all_ranks)


@_method()
def send(self: ProcessGroup, tensors: Sequence[Tensor], dstRank: int, tag: int) -> Work | None:
    """`isend` on this group."""
    return p2p.isend(_one(tensors), group=self, tag=tag, group_dst=dstRank)


@_method()
def recv(self: ProcessGroup, tensors: Sequence[Tensor], srcRank: int, tag: int) -> Work | None:
    """`irecv` on this group."""
    return p2p.irecv(_one(tensors), group=self, tag=tag, group_src=srcRank)


@_method()
def recv_anysource(self: ProcessGroup, tensors: Sequence[Tensor], tag: int, /) -> Work | None:
    """`irecv` from any rank of this group."""
    return p2p.irecv(_one(tensors), group=self, tag=tag)
