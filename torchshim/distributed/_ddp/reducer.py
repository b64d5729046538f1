"""Averaging gradients over the ranks at the end of a backward pass.

On accelerators the sums end the backward pass's program. On the host, packing is recorded with the backward pass and
the collectives follow it. Either way, unpacking is recorded with the update, so a step is two compiled graphs. A
reduction for each gradient, as it became ready, would cut the backward pass into many.
"""

from __future__ import annotations

import enum
import functools
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._ops.gradients import register_post_accumulate_grad_hook
from torchshim._ops.shapes import joining, views
from torchshim._ops.training import replicas
from torchshim._tensor import backward, dtypes
from torchshim._tensor.aliasing import write_value
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.nodes import RemovableHandle
from torchshim._tensor.tensor import Tensor, value_of, wrap_host
from torchshim.distributed._c10d import buffers, sparse
from torchshim.distributed._c10d.collectives import all_reduce
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.reductions import ReduceOp, Reduction
from torchshim.distributed._ddp.replicas import Named, into_buckets, zeros
from torchshim.distributed._transport import wire
from torchshim.distributed._transport.devices import Plan


class BuiltinCommHookType(enum.Enum):
    """The communication hooks that DDP's `_register_builtin_comm_hook` knows."""

    ALLREDUCE, FP16_COMPRESS = 1, 2


@constrained(differences="Buckets are filled from the last parameter to the first, and never rebuilt.")
class GradBucket:
    """Some of a model's gradients as one flat tensor, which DDP hands to a communication hook."""

    def __init__(self, index: int, buffer: Tensor, parameters: list[Tensor], last: bool) -> None:
        self._index, self._buffer, self._parameters, self._last = index, buffer, parameters, last

    def index(self) -> int:
        """The bucket's number."""
        return self._index

    def is_last(self) -> bool:
        """Whether this is the last bucket of the step."""
        return self._last

    def buffer(self) -> Tensor:
        """This rank's gradients, end to end."""
        return self._buffer

    def set_buffer(self, buffer: Tensor) -> None:
        """Replace the flat tensor."""
        self._buffer = buffer

    def parameters(self) -> list[Tensor]:
        """The parameters whose gradients these are."""
        return list(self._parameters)

    def gradients(self) -> list[Tensor]:
        """The view of the flat tensor for each parameter."""
        pieces = joining.split_with_sizes(self._buffer, [item.numel() for item in self._parameters])
        return [views.reshape(piece, item.shape) for piece, item in zip(pieces, self._parameters)]


def _on_gradient(reference: weakref.ref[Reducer], parameter: Tensor) -> None:
    if (reducer := reference()) is not None:
        reducer.note(parameter)


def _remove(handles: Sequence[RemovableHandle]) -> None:
    for handle in handles:
        handle.remove()


class Reducer:
    """Watches parameters, and reduces their gradients after the first backward pass that follows `expect`.

    `tables` are the ids of those whose gradients may be sparse. Each of these is reduced by itself.
    """

    def __init__(self, parameters: Named, group: ProcessGroup, caps: Sequence[float], allow_unused: bool,
                 tables: Container[int] = ()) -> None:
        self.parameters, self.group, self.allow_unused, self._caps = parameters, group, allow_unused, caps
        self._tables = [item for _, item in parameters if id(item) in tables]
        self.buckets = into_buckets([item for _, item in reversed(parameters) if id(item) not in tables], caps)
        self.hook: Callable[[GradBucket], Any] | None = None
        self.divisor = group.size()
        self.steps = 0
        self._expecting = self._queued = self._incomplete = False
        self._ready: set[int] = set()  # the ids of those that got a gradient since the last reduction
        note = functools.partial(_on_gradient, weakref.ref(self))
        weakref.finalize(self, _remove, [register_post_accumulate_grad_hook(item, note) for _, item in parameters])

    def set_hook(self, hook: Callable[[GradBucket], Any]) -> None:
        """Have a hook reduce every gradient, none of which may then be sparse."""
        self.hook, self._tables = hook, []
        self.buckets = into_buckets([item for _, item in reversed(self.parameters)], self._caps)

    def expect(self) -> None:
        """Called at each forward pass whose gradients are to be reduced."""
        incomplete, self._expecting, self._queued, self._incomplete = self._incomplete, True, False, False
        missing = [name for name, item in self.parameters if id(item) not in self._ready] if incomplete else ()
        if not self.allow_unused:
            self._ready.clear()
        if missing:
            raise RuntimeError(
                f"On rank {self.group._job.rank} these parameters got no gradient in the last backward pass, "
                f"so no gradient was averaged: {', '.join(missing)}. "
                "Pass find_unused_parameters=True, or use every parameter in the loss.")

    def prepare_for_backward(self, outputs: Any) -> None:
        """`expect`, as Lightning calls it before a backward pass that the user starts."""
        del outputs  # the parameters that go unused show in the pass itself
        self.expect()

    def _rebuild_buckets(self) -> bool:
        return False  # they never are

    def _delay_all_reduce(self) -> None:
        """PyTorch puts off the first reduction of a static graph until this call. Here it has happened."""

    def note(self, parameter: Tensor) -> None:
        """Called when a parameter's gradient has been accumulated."""
        self._ready.add(id(parameter))
        if self._expecting and not self._queued:
            self._queued = True
            backward.queue_callback(self._finish)

    def _finish(self) -> None:
        self._queued = False
        # Another backward pass may still bring the rest.
        self._incomplete = not self.allow_unused and len(self._ready) < len(self.parameters)
        if not self._incomplete:
            ready, self._ready, self._expecting = self._ready, set(), False
            self.steps += 1
            self.reduce(ready)

    def reduce_accumulated(self) -> None:
        """Average what the backward passes under `no_sync` have gathered, with no further pass."""
        self._finish()
        if self._incomplete:
            self.expect()  # which names the parameters that got no gradient

    @no_grad()
    def reduce(self, ready: set[int] | None) -> None:
        """Average the gradients. A rank that has run out of data passes None, and only contributes zeros."""
        if self.group.size() == 1 and self.hook is None:
            return
        grads = [[zeros(item._layout.shape, item) if ready is None or item._grad is None else item._grad
                  for item in bucket] for bucket in self.buckets]
        together = self.hook is None and grads and self.group._keeps_on(grads[0][0]._layout.spec.device)
        flats = self._sum_on_devices(grads) if together else list(map(self._pack, grads))  # all before one is read
        used = self._used_anywhere(ready or set()) if self.allow_unused else None
        if self.hook is None:
            for flat in () if together else flats:
                all_reduce(flat, group=self.group)
        else:
            futures = [self.hook(GradBucket(index, flat, bucket, bucket is self.buckets[-1]))
                       for index, (flat, bucket) in enumerate(zip(flats, self.buckets))]
            flats = [_hook_result(future, flat) for future, flat in zip(futures, flats)]
        for flat, bucket in zip(flats, self.buckets) if ready is not None else ():
            pieces = replicas.unpack(flat, None if self.hook else 1 / self.divisor,
                                     tuple(item._layout.shape for item in bucket), bucket[0].dtype)
            for parameter, piece in zip(bucket, pieces):
                if used is None or id(parameter) in used:
                    if parameter._grad is None:
                        backward.accumulate(parameter, piece)
                    else:
                        write_value(parameter._grad, value_of(piece))
        for table in self._tables:
            if used is None or id(table) in used:
                self._reduce_table(table, ready is not None)

    def _reduce_table(self, table: Tensor, active: bool) -> None:
        own = table._grad if active else None
        if own is None:
            own = torch.sparse_coo_tensor(table.new_zeros((1, 0), dtype=torch.int64),
                                          table.new_zeros((0, *table.shape[1:])), table.shape)
        mean = sparse.summed((own if own.is_sparse else own.to_sparse(1)) / self.divisor, self.group)
        if active:
            table.grad = mean if own.is_sparse else mean.to_dense()

    def _pack(self, grads: list[Tensor]) -> Tensor:
        dtype = grads[0].dtype  # a sum of 16-bit floats could overflow before it is divided
        return replicas.pack(grads, dtypes.float32 if dtype.itemsize < 4 and self.hook is None else dtype)

    def _sum_on_devices(self, grads: list[list[Tensor]]) -> Sequence[Tensor]:
        """The flat sum of each bucket, on the device of its gradients."""
        statics = tuple(map(len, grads)), Reduction(ReduceOp.SUM)
        sizes = ", ".join(f"{bucket[0].dtype._name}[{sum(item.numel() for item in bucket)}]" for bucket in grads)
        flats = self.group._compute_on_devices(f"all_reduce of the gradients in buckets of {sizes}",
                                               lambda _, *tensors: Plan(wire.sum_buckets, statics, tensors),
                                               [item for bucket in grads for item in bucket])
        return [flat if flat.device == bucket[0].device else flat.to(bucket[0].device)
                for flat, bucket in zip(flats, grads)]

    def _used_anywhere(self, ready: set[int]) -> set[int]:
        counts = wrap_host(np.array([id(item) in ready for _, item in self.parameters], np.int32))
        all_reduce(counts, group=self.group)
        return {id(item) for (_, item), count in zip(self.parameters, buffers.read(counts)) if count}


def _hook_result(future: Any, flat: Tensor) -> Tensor:
    result = future.wait() if hasattr(future, "wait") else None
    result = result[0] if isinstance(result, list) and len(result) == 1 else result
    if not isinstance(result, Tensor) or result.shape != flat.shape:
        raise RuntimeError("a communication hook must return a torch.futures.Future of a tensor of the bucket's "
                           f"shape, {list(flat.shape)}")
    return result
