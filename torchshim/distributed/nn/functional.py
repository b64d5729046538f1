"""Collectives that return new tensors and pass gradients back. Every rank of the group must run the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.autograd import Function
from torchshim.distributed import ReduceOp
from torchshim.distributed._c10d.membership import own_group

__all__ = ["all_gather", "all_reduce", "all_to_all", "all_to_all_single", "broadcast", "gather", "reduce",
           "reduce_scatter", "scatter"]

_SUMS_ONLY = "Only SUM and AVG can be differentiated; for another op the backward pass raises."


class _Exchange(Function):
    """A linear map between ranks. Its adjoint is another function of this module, so it has every derivative."""

    # pylint: disable=arguments-differ,abstract-method
    @staticmethod
    def forward(ctx: Any, move: Callable[..., Any], adjoint: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Any:
        ctx.adjoint = adjoint
        return move(*inputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return None, None, *ctx.adjoint(*grads)


def _blanks(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(item) for item in tensors]


def _weighted(grad: Tensor, op: Any, group: Any) -> Tensor:
    """The gradient of a reduction's result, as that of a plain sum."""
    if op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise RuntimeError(f"a reduction with {op} cannot be differentiated; SUM and AVG can")
    return grad if op is ReduceOp.SUM else grad / dist.get_world_size(group)


def _only_on(rank: int, tensor: Tensor) -> Tensor:
    """Zeros on the other ranks. They stay on the tape, so that all ranks make the same calls in a second backward."""
    return torch.where(torch.tensor(dist.get_rank() == rank, device=tensor.device), tensor, 0)


def broadcast(tensor: Tensor, src: int, group: Any = None) -> Tensor:
    """The tensor of rank `src`."""

    def move(item: Tensor) -> Tensor:
        dist.broadcast(result := item.clone(), src, group)
        return result

    return _Exchange.apply(move, lambda grad: [_only_on(src, all_reduce(grad, group=group))], tensor)


@constrained(differences=_SUMS_ONLY)
def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """The elementwise reduction of every rank's tensor."""

    def move(item: Tensor) -> Tensor:
        dist.all_reduce(result := item.clone(), op, group)
        return result

    return _Exchange.apply(move, lambda grad: [all_reduce(_weighted(grad, op, group), group=group)], tensor)


@constrained(differences=_SUMS_ONLY)
def reduce(tensor: Tensor, dst: int, op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """On rank `dst`, the reduction of every rank's tensor. Only that rank's result passes a gradient back."""

    def move(item: Tensor) -> Tensor:
        dist.reduce(result := item.clone(), dst, op, group)
        return result

    return _Exchange.apply(move, lambda grad: [broadcast(_weighted(grad, op, group), dst, group)], tensor)


def gather(tensor: Tensor, dst: int = 0, group: Any = None) -> tuple[Tensor, ...]:
    """Every rank's tensor on rank `dst`, and as many tensors of zeros on the others."""

    def move(item: Tensor) -> tuple[Tensor, ...]:
        results = _blanks([item] * own_group(group).size())
        dist.gather(item, results if dist.get_rank() == dst else None, dst, group)
        return tuple(results)

    return _Exchange.apply(move, lambda *grads: [scatter(grads, dst, group)], tensor)


def scatter(tensors: Sequence[Tensor], src: int = 0, group: Any = None) -> Tensor:
    """This rank's tensor from the list of rank `src`. The lists of the other ranks only give the shape."""

    def move(*items: Tensor) -> Tensor:
        dist.scatter(result := torch.zeros_like(items[0]), list(items) if dist.get_rank() == src else None, src, group)
        return result

    return _Exchange.apply(move, lambda grad: gather(grad, src, group), *tensors)


def all_gather(tensor: Tensor, group: Any = None) -> tuple[Tensor, ...]:
    """Every rank's tensor."""

    def move(item: Tensor) -> tuple[Tensor, ...]:
        dist.all_gather(results := _blanks([item] * own_group(group).size()), item, group)
        return tuple(results)

    return _Exchange.apply(move, lambda *grads: [reduce_scatter(torch.zeros_like(grads[0]), grads, group=group)],
                           tensor)


@constrained(differences=_SUMS_ONLY)
def reduce_scatter(output: Tensor, input_list: Sequence[Tensor], op: Any = ReduceOp.SUM, group: Any = None) -> Tensor:
    """On rank i, the reduction of every rank's i-th tensor. It is also written to `output`."""

    def move(*items: Tensor) -> Tensor:
        dist.reduce_scatter(output, list(items), op, group)
        return output.detach()

    return _Exchange.apply(move, lambda grad: all_gather(_weighted(grad, op, group), group), *input_list)


def all_to_all(output_tensor_list: Sequence[Tensor], input_tensor_list: Sequence[Tensor],
               group: Any = None) -> tuple[Tensor, ...]:
    """The tensor that each rank has for this one. They are also written to `output_tensor_list`."""
    shapes = [item.shape for item in input_tensor_list]

    def move(*items: Tensor) -> tuple[Tensor, ...]:
        dist.all_to_all(list(output_tensor_list), list(items), group)
        return tuple(item.detach() for item in output_tensor_list)

    def adjoint(*grads: Tensor) -> tuple[Tensor, ...]:
        return all_to_all([grads[0].new_zeros(shape) for shape in shapes], grads, group)

    return _Exchange.apply(move, adjoint, *input_tensor_list)


def all_to_all_single(output: Tensor, input: Tensor, output_split_sizes: Sequence[int] | None = None,
                      input_split_sizes: Sequence[int] | None = None, group: Any = None) -> Tensor:
    """The rows that each rank has for this one. They are also written to `output`."""
    shape, back = input.shape, (input_split_sizes, output_split_sizes, group)

    def move(item: Tensor) -> Tensor:
        dist.all_to_all_single(output, item, output_split_sizes, input_split_sizes, group)
        return output.detach()

    return _Exchange.apply(move, lambda grad: [all_to_all_single(grad.new_zeros(shape), grad, *back)], input)


_populate(globals())
