"""Collectives that return new tensors, and pass gradients back. Their results need no waiting for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._tensor.overrides import disabled_torch_function
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.world import world
from torchshim.distributed.device_mesh import DeviceMesh, _group_of
from torchshim.distributed.nn import functional

_OPS = {name: getattr(dist.ReduceOp, name.upper()) for name in "sum avg product min max band bor bxor".split()}


class AsyncCollectiveTensor(Tensor):
    """In PyTorch, a result that is still on its way. No tensor here is one, so `isinstance` tells code not to wait."""

    __torch_function__: Any = staticmethod(disabled_torch_function)  # or every call would be searched for one

    def __new__(cls, elem: Tensor) -> Any:  # pylint: disable=arguments-differ
        return elem


def _group(group: Any, tag: str) -> ProcessGroup:
    """A group, from itself, its name, its ranks, lists of ranks, a mesh of one dimension, or a mesh and a dimension."""
    del tag  # it tells groups of the same ranks apart, which give the same results
    if isinstance(group, ProcessGroup):
        return group
    if isinstance(group, DeviceMesh):
        if group.ndim != 1:
            raise AssertionError(f"a mesh of {group.ndim} dimensions is no group; pass (mesh, dimension)")
        return group.get_group()
    if isinstance(group, tuple) and len(group) == 2 and isinstance(group[0], DeviceMesh):
        return group[0].get_group(group[1])
    if isinstance(group, str) and (named := [item for item in world().groups if item.group_name == group]):
        return named[0]
    if isinstance(group, list) and group:
        for ranks in group if isinstance(group[0], list) else [group]:
            if dist.get_rank() in ranks:
                return _group_of(ranks)
    raise ValueError(f"{group!r} names no group that rank {dist.get_rank()} is in. Pass a ProcessGroup, its name, a "
                     "list of ranks, a DeviceMesh of one dimension, or (mesh, dimension).")


def _op(name: str) -> Any:
    if not isinstance(name, str) or name.lower() not in _OPS:
        raise RuntimeError(f"reduceOp must be one of {', '.join(_OPS)}, not {name!r}")
    return _OPS[name.lower()]


def wait_tensor(tensor: Tensor) -> Tensor:
    """The tensor itself: whatever reads it waits for it."""
    return tensor


def broadcast(self: Tensor, src: int, group: Any, tag: str = "") -> Tensor:
    """The tensor of the group's rank `src`."""
    group = _group(group, tag)
    return functional.broadcast(self, dist.get_global_rank(group, src), group)


def all_reduce(self: Tensor, reduceOp: str, group: Any, tag: str = "") -> Tensor:
    """The elementwise reduction of every rank's tensor."""
    return functional.all_reduce(self, _op(reduceOp), _group(group, tag))


def all_reduce_coalesced(self: Sequence[Tensor], reduceOp: str, group: Any, tag: str = "") -> list[Tensor]:
    """`all_reduce` of each tensor."""
    return [all_reduce(item, reduceOp, group, tag) for item in self]


def all_gather_single(self: Tensor, gather_dim: int, group: Any, tag: str = "") -> Tensor:
    """The ranks' tensors, joined along `gather_dim`."""
    return torch.cat(functional.all_gather(torch.atleast_1d(self), _group(group, tag)), gather_dim)


def all_gather_single_coalesced(self: Sequence[Tensor], group: Any, tag: str = "") -> list[Tensor]:
    """`all_gather_single` of each tensor, along its first dimension."""
    return [all_gather_single(item, 0, group, tag) for item in self]


def reduce_scatter_single(self: Tensor, reduceOp: str, scatter_dim: int, group: Any, tag: str = "") -> Tensor:
    """This rank's part, along `scatter_dim`, of the reduction of every rank's tensor."""
    group = _group(group, tag)
    if self.size(scatter_dim) % group.size():
        raise AssertionError(f"dimension {scatter_dim} has {self.size(scatter_dim)} elements, which cannot be divided "
                             f"evenly among {group.size()} ranks")
    parts = self.tensor_split(group.size(), scatter_dim)
    return functional.reduce_scatter(self.new_zeros(parts[0].shape), parts, _op(reduceOp), group)


def reduce_scatter_single_coalesced(inputs: Sequence[Tensor], reduceOp: str, scatter_dim: Sequence[int], group: Any,
                                    tag: str = "") -> list[Tensor]:
    """`reduce_scatter_single` of each tensor, along its own dimension."""
    if len(inputs) != len(scatter_dim):
        raise AssertionError(f"{len(inputs)} tensors need as many dimensions, but scatter_dim has {len(scatter_dim)}")
    return [reduce_scatter_single(item, reduceOp, dim, group, tag) for item, dim in zip(inputs, scatter_dim)]


def all_to_all_single(self: Tensor, output_split_sizes: Sequence[int] | None, input_split_sizes: Sequence[int] | None,
                      group: Any, tag: str = "") -> Tensor:
    """The rows that each rank has for this one. Their runs are equal, unless both sizes are given."""
    if (output_split_sizes is None) != (input_split_sizes is None):
        raise AssertionError("give both output_split_sizes and input_split_sizes, or neither")
    rows = len(self) if output_split_sizes is None else int(sum(output_split_sizes))
    return functional.all_to_all_single(self.new_zeros(rows, *self.shape[1:]), self, output_split_sizes,
                                        input_split_sizes, _group(group, tag))


def permute_tensor(self: Tensor, src_dst: Sequence[int], group: Any, tag: str = "") -> Tensor:
    """The tensor of another rank: the group's rank i sends its own to `src_dst[i]`."""
    group = _group(group, tag)
    received = [len(self) * (target == group.rank()) for target in src_dst]
    sent = [len(self) * (target == src_dst[group.rank()]) for target in range(group.size())]
    return all_to_all_single(self, received, sent, group)


all_gather_tensor = all_gather_tensor_autograd = all_gather_single_autograd = all_gather_single
reduce_scatter_tensor = reduce_scatter_tensor_autograd = reduce_scatter_single_autograd = reduce_scatter_single
all_gather_into_tensor_coalesced = all_gather_single_coalesced
reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
all_to_all_single_autograd = all_to_all_single
