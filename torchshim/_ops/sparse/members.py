"""The parts of a sparse tensor, and the questions that it answers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops import gradients
from torchshim._ops.arguments import new_shape
from torchshim._ops.sparse import tape
from torchshim._ops.sparse.entries import Entries, entries_of, is_sparse, rule, sparse_public
from torchshim._ops.sparse.patterns import COO, CSC, CSR, INDEX_NAMES
from torchshim._tensor import layouts
from torchshim._tensor.aliasing import View
from torchshim._tensor.publish import TENSOR, TORCH
from torchshim._tensor.tensor import Tensor, alias


def in_layout(name: str, input: Tensor, *accepted: layouts.layout) -> Entries:
    """What a tensor holds, if it has one of these layouts."""
    if input.layout not in accepted:
        raise (NotImplementedError if name.startswith("_") else RuntimeError)(
            f"{name}() takes a tensor of the layout {' or '.join(map(str, accepted))}, but got {input.layout}")
    return entries_of(input)


def _coalesced_entries(name: str, input: Tensor, *accepted: layouts.layout) -> Entries:
    entries = in_layout(name, input, *accepted)
    if not entries.pattern.coalesced:
        raise RuntimeError(f"{name}() needs a coalesced tensor, and this one may have several entries at one place. "
                           "Call coalesce() first.")
    return entries


def shown_values(input: Tensor) -> Tensor:
    """The values of a sparse tensor in the shape that a user sees, on its memory and without history."""
    entries = entries_of(input)
    return alias(entries.values.view(*entries.pattern.entry_shape, *entries.values.shape[1:]))


@sparse_public(TENSOR)
def values(input: Tensor) -> Tensor:
    """The value of each entry of a coalesced sparse tensor, on its memory."""
    entries = _coalesced_entries("values", input, COO, CSR, CSC)
    base = tape.with_history(input, alias(entries.values))
    shaped = base if len(entries.pattern.entry_shape) == 1 else base.view(shown_values(input).shape)
    result = alias(shaped)
    # A write to it would change the sparse tensor and not its history, so the tape refuses one.
    result._edge, result._view = shaped._edge, View(base, base._edge, False)
    return result


@sparse_public(TENSOR)
def _values(input: Tensor) -> Tensor:
    """The value of each entry of a COO tensor, coalesced or not, without history."""
    return alias(in_layout("_values", input, COO).values)


@sparse_public(TENSOR)
def _indices(input: Tensor) -> Tensor:
    """The coordinates of each entry of a COO tensor, coalesced or not."""
    return in_layout("_indices", input, COO).indices()[0]


def _publish_indices(layout: layouts.layout, place: int, meaning: str) -> None:
    name = INDEX_NAMES[layout][place]

    def indices(input: Tensor) -> Tensor:
        return _coalesced_entries(name, input, layout).indices()[place]

    indices.__doc__ = meaning
    sparse_public(TENSOR, name=name)(indices)


_publish_indices(COO, 0, "The coordinates of the entries of a coalesced COO tensor, with a row for each dimension.")
_publish_indices(CSR, 0, "Where each row of a CSR tensor starts among the entries, and where the last ends.")
_publish_indices(CSR, 1, "The column of each entry of a CSR tensor.")
_publish_indices(CSC, 0, "Where each column of a CSC tensor starts among the entries, and where the last ends.")
_publish_indices(CSC, 1, "The row of each entry of a CSC tensor.")


def _publish_copy(name: str) -> None:
    def copy(input: Tensor) -> Tensor:
        return getattr(input, name)().clone(memory_format=layouts.contiguous_format)

    copy.__doc__ = f"A copy of the `{name}()` of a sparse tensor."
    sparse_public(TORCH, name=f"{name}_copy")(copy)


for _name in ("values", *INDEX_NAMES[COO], *INDEX_NAMES[CSR], *INDEX_NAMES[CSC]):
    _publish_copy(_name)


@sparse_public(TENSOR)
def _nnz(input: Tensor) -> int:
    """The number of entries of a sparse tensor; in a compressed layout, of each matrix."""
    return in_layout("_nnz", input, COO, CSR, CSC).pattern.entry_shape[-1]


@sparse_public(TENSOR)
def is_coalesced(input: Tensor) -> bool:
    """Whether the entries of a COO tensor are known to be sorted and distinct."""
    return in_layout("is_coalesced", input, COO).pattern.coalesced


@sparse_public(TENSOR)
def _coalesced_(input: Tensor, coalesced: bool) -> Tensor:
    """Say whether a COO tensor is coalesced. Nothing is checked."""
    in_layout("_coalesced_", input, COO).mark_coalesced(coalesced)
    return input


@sparse_public(TENSOR)
def coalesce(input: Tensor) -> Tensor:
    """A COO tensor with its entries sorted, and those at one place summed; itself if it is coalesced."""
    in_layout("coalesce", input, COO)
    return tape.coalesced(input)


def dense_dims(input: Tensor) -> int:
    """How many dimensions each value has. All those of a dense tensor count."""
    return entries_of(input).values.ndim - 1 if is_sparse(input) else input.ndim


def checked_dims(size: Sequence[int], sparse_dim: int, dense_dim: int) -> tuple[int, ...]:
    """A size that has so many sparse and dense dimensions."""
    shape = new_shape((size,))
    if min(sparse_dim, dense_dim) < 0 or len(shape) != sparse_dim + dense_dim:
        raise RuntimeError(f"the size {list(shape)} does not have {sparse_dim} sparse and {dense_dim} dense dimensions")
    return shape


@rule("is_contiguous")
def _is_contiguous(input: Tensor, memory_format: Any = None) -> bool:
    del input, memory_format
    return False


@rule("pin_memory")
def _pin_memory(input: Tensor, device: Any = None) -> Tensor:
    return tape.assembled(entries_of(input).pattern, tape.values_of(input).pin_memory(device))


@rule("is_pinned")
def _is_pinned(input: Tensor, device: Any = None) -> bool:
    return entries_of(input).values.is_pinned(device)


rule("Tensor.data")(gradients.data)
