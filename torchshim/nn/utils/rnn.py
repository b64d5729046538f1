"""Batches of sequences of different lengths, padded or packed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._ops.nn import packing as _packing
from torchshim._tensor.tensor import Tensor, host_array as _host_array, wrap_host as _wrap_host

__all__ = ["PackedSequence", "invert_permutation", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence",
           "pad_sequence", "unpack_sequence", "unpad_sequence"]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """The real steps of a batch in the order of time, longest sequence first, and how many there are at each time.

    `sorted_indices` gives each packed sequence's place in the original batch, and `unsorted_indices` the reverse.
    """

    def __new__(cls, data: Any, batch_sizes: Any = None, sorted_indices: Tensor | None = None,
                unsorted_indices: Tensor | None = None) -> Self:
        if batch_sizes is None:  # as when a container is rebuilt from an iterable of its fields
            return cls(*data) if isinstance(data, (tuple, list)) and len(data) > 1 else _refuse_missing_sizes()
        if not batch_sizes.is_cpu:
            raise ValueError(f"batch_sizes is read on the host, but is on {batch_sizes.device}. Call cpu() on it.")
        unsorted_indices = invert_permutation(sorted_indices) if unsorted_indices is None else unsorted_indices
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """The sequence with `Tensor.to` applied to its data. The indices follow to the device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        indices = (item if item is None else item.to(data.device) for item in self[2:])
        return type(self)(data, self.batch_sizes, *indices)

    def cuda(self, *args: Any, **kwargs: Any) -> Self:
        """The sequence on an accelerator."""
        return self.to(self.data.new_empty(0).cuda(*args, **kwargs).device)

    def cpu(self, *args: Any, **kwargs: Any) -> Self:
        """The sequence on the CPU."""
        return self.to("cpu", *args, **kwargs)

    def pin_memory(self) -> Self:
        """The sequence with `Tensor.pin_memory` applied to its data and indices."""
        return type(self)(self.data.pin_memory(), self.batch_sizes,
                          *(item if item is None else item.pin_memory() for item in self[2:]))

    def is_pinned(self) -> bool:
        """Whether the data is in pinned memory."""
        return self.data.is_pinned()

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on an accelerator."""
        return self.data.is_cuda


def _refuse_missing_sizes() -> Any:
    raise AssertionError("a PackedSequence needs batch_sizes; make one with pack_padded_sequence or pack_sequence")


def _add_cast(name: str, dtype: Any) -> None:
    def method(self: PackedSequence) -> PackedSequence:
        return self.to(dtype=dtype)

    method.__name__, method.__doc__ = name, f"The sequence with its data as {dtype}."
    setattr(PackedSequence, name, method)


for _name, _dtype in {"double": torch.float64, "float": torch.float32, "half": torch.float16, "long": torch.int64,
                      "int": torch.int32, "short": torch.int16, "char": torch.int8, "byte": torch.uint8}.items():
    _add_cast(_name, _dtype)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The permutation that undoes this one."""
    return None if permutation is None else permutation.argsort()


def _host_lengths(lengths: Any) -> np.ndarray:
    array = _host_array(lengths, "the lengths of sequences") if isinstance(lengths, Tensor) else np.array(
        [int(length) for length in lengths])
    if array.ndim != 1:
        raise RuntimeError("`lengths` is a vector with one integer for each sequence, "
                           f"but has the shape {list(array.shape)}")
    return array.astype(np.int64)


def pack_padded_sequence(input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False,
                         enforce_sorted: bool = True) -> PackedSequence:
    """Pack a padded batch (T, N, *), or (N, T, *) if `batch_first`. With `enforce_sorted`, the longest come first."""
    sizes = _host_lengths(lengths)
    if input.ndim < 2 or not input.numel():
        raise RuntimeError(f"Cannot pack empty tensors, or ones without time and batch, but got {list(input.shape)}")
    input = input.transpose(0, 1) if batch_first else input
    if len(sizes) != input.shape[1]:
        raise RuntimeError(f"got {len(sizes)} lengths for a batch of {input.shape[1]} sequences. "
                           "Give one for each, and check batch_first.")
    if sizes.min() <= 0 or sizes.max() > input.shape[0]:
        raise RuntimeError(f"each length lies from 1 to the padded length, {input.shape[0]}, "
                           f"but these run from {sizes.min()} to {sizes.max()}")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise RuntimeError("the sequences are not ordered from longest to shortest. "
                           "Order them so, or pass enforce_sorted=False.")
    order = np.argsort(-sizes, kind="stable")
    lives = np.arange(sizes.max())[:, None] < sizes[order]
    indices = [] if enforce_sorted else [_wrap_host(item).to(input.device) for item in (order, np.argsort(order))]
    return PackedSequence(_packing.pack(input, lives, order), _wrap_host(lives.sum(1)), *indices)


def pad_packed_sequence(sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0,
                        total_length: int | None = None) -> tuple[Tensor, Tensor]:
    """The padded batch, in its original order and at least as long as its longest sequence, and the lengths."""
    lives = _packing.live_steps(sequence.batch_sizes)
    if total_length is not None:
        if total_length < len(lives):
            raise ValueError(f"total_length={total_length} would cut off a sequence of {len(lives)} steps. "
                             f"Pass {len(lives)} or more.")
        lives = np.pad(lives, ((0, total_length - len(lives)), (0, 0)))
    order = (np.arange(lives.shape[1]) if sequence.unsorted_indices is None
             else _host_array(sequence.unsorted_indices, "the order of a packed batch"))
    padded = _packing.pad(sequence.data, lives, padding_value, order)
    if batch_first:
        padded = torch.transpose(padded, 0, 1).contiguous()
    return padded, _wrap_host(lives.sum(0)[order])


def pad_sequence(sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0,
                 padding_side: str = "right") -> Tensor:
    """Stack sequences (L, *) into a batch (T, N, *), or (N, T, *) if `batch_first`, padded to the longest."""
    if not isinstance(sequences, Iterable):
        raise RuntimeError("pad_sequence takes a list or other iterable of tensors, "
                           f"but got {type(sequences).__name__}")
    items = list(sequences)
    if not items:
        raise RuntimeError("pad_sequence got no sequences. Pass at least one.")
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side takes 'left' or 'right', not {padding_side!r}")
    sizes = np.array([item.size(0) for item in items])
    # The row of the joined sequences at each place, or -1 for padding.
    steps = np.arange(sizes.max())[:, None] - (0 if padding_side == "right" else sizes.max() - sizes)
    rows = np.where((steps >= 0) & (steps < sizes), steps + np.cumsum(sizes) - sizes, -1)
    return _packing.lay_out(torch.cat([item.to(items[0].dtype) for item in items]), rows.T if batch_first else rows,
                            padding_value)


def unpad_sequence(padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False) -> list[Tensor]:
    """The sequences of a padded batch, each without its padding."""
    items = padded_sequences.unbind(0 if batch_first else 1)
    return [item[:length].clone() for item, length in zip(items, _host_lengths(lengths).tolist(), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences (L, *). With `enforce_sorted`, the longest come first."""
    return pack_padded_sequence(pad_sequence(sequences), [item.size(0) for item in sequences], False, enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The sequences of a packed batch, in their original order."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))


_populate(globals())
