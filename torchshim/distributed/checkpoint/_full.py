"""Whole tensors from the ranks' parts, and back. Only one whole tensor travels at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torchshim as torch
from torchshim import distributed as dist
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed.checkpoint import _shards


class _Outline(NamedTuple):
    """Stands for a tensor that follows."""

    shape: tuple[int, ...]
    dtype: Any


def broadcast(entries: Mapping[Any, Any], group: ProcessGroup | None, root: int = 0) -> Iterator[tuple[Any, Any]]:
    """The entries of the group's rank `root`, on every rank. All must go through to the end."""
    if group is None or group.size() == 1:
        yield from entries.items()
        return
    sending = group.rank() == root
    unfit = [key for key, item in entries.items() if sending and isinstance(item, Tensor)
             and (item.is_meta or _shards.is_global(item))]
    outlines: list[Any] = [unfit, {key: _Outline(tuple(item.shape), item.dtype) if isinstance(item, Tensor) else item
                                   for key, item in entries.items() if sending}]
    dist.broadcast_object_list(outlines, group=group, group_src=root)
    if outlines[0]:
        raise ValueError(f"only whole tensors with values can be broadcast, but {outlines[0][0]!r} is a DTensor or on "
                         "the meta device")
    for key, item in outlines[1].items():
        if isinstance(item, _Outline):
            item = entries[key].detach().cpu() if sending else torch.empty(item.shape, dtype=item.dtype, device="cpu")
            dist.broadcast(item, group=group, group_src=root)
        yield key, item


def merged(lists: Iterable[Sequence[Any]]) -> list[Any]:
    """The items of several lists, once each. What only a later list has goes before its next shared item."""
    result: list[Any] = []
    for items in lists:
        known, waiting = set(result), list[Any]()
        before: dict[Any, list[Any]] = {}
        for item in items:
            if item in known:
                before[item], waiting = waiting, []
            else:
                waiting.append(item)
        result = [item for anchor in result for item in (*before.get(anchor, ()), anchor)] + waiting
    return result


def joined(entries: Mapping[Any, Any], groups: Iterable[ProcessGroup], offload: bool) -> dict[Any, Any]:
    """The entries with whole tensors, and with those that only other ranks of `groups` have.

    With `offload` they go to the CPU of rank 0, and the other ranks get none.
    """
    result, keep = {}, not offload or not dist.is_initialized() or dist.get_rank() == 0
    for key, item in entries.items():
        whole = _shards.gathered(item) if _shards.is_global(item) else item
        whole = whole.cpu() if offload and isinstance(whole, Tensor) else whole
        result[key] = whole if keep or not _shards.is_global(item) else None
    for group in groups:
        everyone = gather_all(group, "gathering a full state dict", list(result))
        for rank, keys in enumerate(everyone):
            earlier, shared = set().union(*everyone[:rank]), set(keys).intersection(*everyone)
            own = {key: result.get(key) for key in keys if key not in earlier and key not in shared}
            for key, item in broadcast(own, group, rank):
                result.setdefault(key, item)
        result = {key: result[key] for key in merged(everyone)}
    return result if keep else {}
