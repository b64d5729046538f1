"""In-place ops on sparse tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim._ops import creation
from torchshim._ops.sparse import conversion, members
from torchshim._ops.sparse.construction import without_entries, zeros_like
from torchshim._ops.sparse.entries import RULES, Entries, bare, entries_of, is_sparse, rule, sparse_public, stored
from torchshim._ops.sparse.patterns import COO, Pattern
from torchshim._ops.sparse.tape import assembled, derived
from torchshim._tensor import primitives
from torchshim._tensor.aliasing import check_writable, count_write, edge_of, move_history, write_value
from torchshim._tensor.modes import mode
from torchshim._tensor.promotion import can_cast
from torchshim._tensor.publish import TENSOR, TORCH
from torchshim._tensor.storage import writing
from torchshim._tensor.tensor import Tensor, value_of


def assign(target: Tensor, result: Tensor) -> Tensor:
    """Make a sparse tensor hold a new one of the same dtype and device. If the pattern stays, so does the memory."""
    taped = mode.grad and (edge_of(result) or edge_of(target))
    if taped:
        check_writable(target)
    old, new = entries_of(target), entries_of(result)
    with writing:
        if old.layout is not new.layout:
            target._storage, target._layout = Entries(new.pattern, new.values), new.layout
            if target._leaf is not None:
                target._leaf.layouts = (new.layout,)
        elif old.pattern is new.pattern and not old.values._layout.repeats:
            write_value(old.values, value_of(new.values))
        else:
            old.take_over(new)
        count_write(target)
    if taped:
        move_history(target, result._edge or _forgetting(result, target)._edge)
    return target


def _forgetting(result: Tensor, old: Tensor) -> Tensor:
    """A result that replaces a tensor, which gets a gradient of zeros."""
    zeros = zeros_like(old)
    return derived(result, "Zero", (old, lambda _: zeros))


def _fitted(target: Tensor, result: Tensor) -> Tensor:
    if not can_cast(result.dtype, target.dtype) or result.device != target.device:
        raise RuntimeError(f"a {result.dtype} result on {result.device} cannot be written into a {target.dtype} tensor "
                           f"on {target.device}. Use the form that returns a new one.")
    return conversion.to(result, target.dtype)


@rule("out=")
def _write_out(out: Tensor, result: Tensor) -> Tensor:
    if mode.grad and (edge_of(result) or edge_of(out)):
        raise RuntimeError("autograd cannot follow out=, and a tensor here requires grad. Leave out `out`, or call it "
                           "under torch.no_grad().")
    return assign(out, conversion.clone(_fitted(out, result)))


def in_place(names: str, function: Callable[..., Tensor]) -> None:
    """Derive the rule of in-place functions from the one that gives a new tensor."""

    def write(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(input, *args, **kwargs)
        if not is_sparse(input):
            return primitives.assign_result(input, conversion.to_dense(result))
        if result.layout is not input.layout:
            raise RuntimeError(f"a {result.layout} result cannot be written into a {input.layout} tensor. Use the form "
                               "that returns a new one.")
        return input if result is input else assign(input, _fitted(input, result))

    rule(names)(write)


@rule("copy_")
def _copy(input: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    del non_blocking
    if getattr(other, "layout", None) is not input.layout:
        raise RuntimeError(f"copy_() takes a source of the tensor's own layout, {input.layout}, but got "
                           f"{getattr(other, 'layout', other)}. Convert it with to_sparse() or to_dense().")
    if input.shape != other.shape and (input.layout is not COO or entries_of(input).pattern.count):
        raise RuntimeError(f"a sparse tensor of shape {list(other.shape)} cannot be copied into one of shape "
                           f"{list(input.shape)}")
    return assign(input, conversion.to(other, input, copy=True))


@rule("zero_")
def _zero(input: Tensor) -> Tensor:
    return assign(input, zeros_like(input))


@rule("fill_")
def _fill(input: Tensor, value: Any) -> Tensor:
    """As in PyTorch, it fills the entries of a compressed tensor."""
    if not is_sparse(input) or input.layout is COO:
        raise NotImplementedError("fill_() takes a dense or a compressed tensor and a number. Fill the values().")
    return assign(input, assembled(entries_of(input).pattern, creation.fill(stored(input), value)))


def _resizable(name: str, input: Tensor) -> Entries:
    if edge_of(input):
        raise RuntimeError(f"{name}() cannot change a tensor that requires grad. Call detach() first.")
    return members.in_layout(name, input, COO)


@sparse_public(TENSOR)
def sparse_resize_and_clear_(input: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
    """Drop every entry of a COO tensor, and give it another shape."""
    _resizable("sparse_resize_and_clear_", input)
    shape = members.checked_dims(size, sparse_dim, dense_dim)
    return assign(input, without_entries(COO, input._layout.with_geometry(shape, [0] * len(shape)), sparse_dim))


@sparse_public(TENSOR)
def sparse_resize_(input: Tensor, size: Sequence[int], sparse_dim: int, dense_dim: int) -> Tensor:
    """Give a COO tensor another shape. If it has entries, its dimensions may only grow."""
    old, shape = _resizable("sparse_resize_", input).pattern, members.checked_dims(size, sparse_dim, dense_dim)
    if not old.count:
        return sparse_resize_and_clear_(input, shape, sparse_dim, dense_dim)
    if (sparse_dim, len(shape)) != (len(old.sizes), input.ndim) or any(map(int.__lt__, shape, input.shape)):
        raise RuntimeError(f"a sparse tensor with entries keeps its dimensions and cannot shrink, but {list(shape)} "
                           f"was asked of {list(input.shape)}. Use sparse_resize_and_clear_().")
    values = creation.zeros((old.count, *shape[sparse_dim:]), dtype=input.dtype, device=input.device)
    values[tuple(map(slice, stored(input).shape))] = stored(input)
    return assign(input, bare(Pattern(old.form, shape[:sparse_dim], old.coordinates, old.coalesced), values))


@sparse_public(TORCH, TENSOR)
def resize_as_sparse_(input: Tensor, the_template: Tensor) -> Tensor:
    """`sparse_resize_` to the dimensions of another COO tensor."""
    rank = len(members.in_layout("resize_as_sparse_", the_template, COO).pattern.sizes)
    return sparse_resize_(input, the_template.shape, rank, the_template.ndim - rank)


RULES["resize_as_"] = resize_as_sparse_
