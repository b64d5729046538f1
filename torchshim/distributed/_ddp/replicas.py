"""Keeping the ranks' copies of a model equal: comparing them, and copying one rank's to the rest."""

from __future__ import annotations

import functools
import itertools
import os
import zlib
from collections.abc import Iterable, Sequence

from torchshim._engine import spec_of
from torchshim._ops.gradients import data
from torchshim._ops.training import replicas
from torchshim._tensor.aliasing import write_value
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, value_of, wrap
from torchshim.distributed._c10d import buffers, plans
from torchshim.distributed._c10d.collectives import broadcast
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed._errors import DistError
from torchshim.distributed._transport.base import BYTE

CHECK_VARIABLE = "TORCHSHIM_CHECK_REPLICAS"
MEBIBYTE = 1 << 20
_BROADCAST_BYTES = 250 * MEBIBYTE
Named = Sequence[tuple[str, Tensor]]


def check_interval() -> int:
    """After how many steps DDP compares the replicas; 0 for never."""
    text = os.environ.get(CHECK_VARIABLE) or "0"
    if not text.isdecimal():
        raise ValueError(f"{CHECK_VARIABLE} must be a whole number of steps, but is {text!r}")
    return int(text)


def into_buckets(tensors: Iterable[Tensor], caps: Sequence[float]) -> list[list[Tensor]]:
    """Runs of tensors of one dtype and device. Each closes on reaching its cap in bytes; the last cap repeats."""
    buckets: list[list[Tensor]] = []
    filling: dict[tuple[object, str], tuple[list[Tensor], float]] = {}
    for tensor in tensors:
        spec = tensor._layout.spec
        bucket, room = filling.get((spec.dtype, spec.device), ([], 0))
        if room <= 0:
            bucket, room = [], caps[min(len(buckets), len(caps) - 1)]
            buckets.append(bucket)
        bucket.append(tensor)
        filling[spec.dtype, spec.device] = bucket, room - spec.nbytes
    return buckets


def zeros(shape: tuple[int, ...], like: Tensor) -> Tensor:
    """Zeros with the dtype and device of a tensor."""
    return wrap(filled(spec_of(shape, like._layout.spec.dtype, like._layout.spec.device), 0, False))


@no_grad()
def copy_from(root: int, tensors: Iterable[Tensor], group: ProcessGroup) -> None:
    """Give every rank the tensors of the group's rank `root`, with one broadcast for many."""
    for bucket in into_buckets(tensors, [_BROADCAST_BYTES]) if group.size() > 1 else ():
        dtype, count = bucket[0].dtype, sum(item.numel() for item in bucket)
        if group._keeps_on(bucket[0]._layout.spec.device):
            # The root takes the results too, so that every rank's next graph is the same.
            what = f"broadcast from rank {group._ranks[root]} of {', '.join(map(buffers.describe, bucket))}"
            results = group._compute_on_devices(what, functools.partial(plans.broadcast, root), bucket)
            for target, result in zip(bucket, results):
                if group.rank() != root or not target._layout.repeats:
                    buffers.write(target, result)
            continue
        flat = replicas.pack(bucket, dtype) if group.rank() == root else zeros((count,), bucket[0])
        broadcast(flat, group=group, group_src=root)
        if group.rank() != root:
            for target, piece in zip(bucket, replicas.unpack(flat, None, [item.shape for item in bucket], dtype)):
                write_value(data(target), value_of(piece))


def check_same_model(tensors: Named, group: ProcessGroup) -> None:
    """Raise on every rank unless all have tensors of the same shapes and dtypes, of which the same ones are trained."""
    own = [(name, buffers.describe(item) + " with a gradient" * item.requires_grad) for name, item in tensors]
    first, *others = gather_all(group, "DistributedDataParallel's comparison of models", own)
    for rank, theirs in zip(group._ranks[1:], others):
        for left, right in itertools.zip_longest(first, theirs, fillvalue=("nothing", "")):
            if left[1] != right[1]:
                raise DistError(
                    f"DistributedDataParallel needs the same model on every rank, but where rank {group._ranks[0]} has "
                    f"{' '.join(left).strip()}, rank {rank} has {' '.join(right).strip()}")


def check_same_values(parameters: Named, group: ProcessGroup, steps: int) -> None:
    """Raise on every rank, naming the first parameter whose bits are not the same everywhere."""
    own = [zlib.crc32(buffers.read(item).view(BYTE).data) for _, item in parameters]
    for (name, _), sums in zip(parameters, zip(*gather_all(group, "the replica check", own))):
        for rank, found in zip(group._ranks, sums):
            if found != sums[0]:
                raise DistError(
                    f"the replicas have drifted apart: after {steps} steps the parameter {name!r} differs between rank "
                    f"{group._ranks[0]} and rank {rank}. Look for an update, a learning rate or a skipped step that "
                    "depends on the rank.")
