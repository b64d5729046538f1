"""Which elements a sparse tensor stores. That decides shapes, so it is known on the host, and never changes."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.ir.values import Shape
from torchshim._tensor import layouts
from torchshim._tensor.tensor import Tensor, wrap_host

COO, CSR, CSC = layouts.sparse_coo, layouts.sparse_csr, layouts.sparse_csc
BLOCKED = {layouts.sparse_bsr: CSR, layouts.sparse_bsc: CSC}  # each with the layout of its blocks
INDEX_NAMES = {COO: ("indices",), CSR: ("crow_indices", "col_indices"), CSC: ("ccol_indices", "row_indices")}


class Form(NamedTuple):
    """How a pattern is shown, and where."""

    layout: layouts.layout
    device: str
    index_dtype: Any = np.dtype(np.int64)


class Merger(NamedTuple):
    """The distinct places of a pattern."""

    pattern: Pattern
    first: np.ndarray  # the first entry at each
    inverse: Tensor  # for each entry, its place among them


def flattened(coordinates: Sequence[np.ndarray] | np.ndarray, sizes: Sequence[int], count: int) -> np.ndarray:
    """The row-major position of each of `count` entries."""
    keys = np.zeros(count, np.int64)
    for row, size in zip(coordinates, sizes):
        keys *= size
        keys += row
    return keys


def runs(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For every element of some ranges, the number of its range and the element itself."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]


def matches(wanted: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of positions at which two vectors are equal, in the order of the first."""
    order = np.argsort(among, kind="stable")
    starts, stops = (np.searchsorted(among[order], wanted, side) for side in ("left", "right"))
    owners, places = runs(starts, stops - starts)
    return owners, order[places]


class Pattern:
    """The coordinates of each entry, in the order of the values, whatever the layout.

    The batch dimensions of a compressed layout are further coordinates. `coalesced` says that they are sorted and
    distinct; as in PyTorch, that is taken on trust from a caller who says so, and holds for every compressed layout.
    """

    def __init__(self, form: Form, sizes: Sequence[int], coordinates: np.ndarray, coalesced: bool = False) -> None:
        if math.prod(sizes) >> 63:
            raise RuntimeError(f"a tensor of shape {list(sizes)} has more elements than 64 bits can count")
        self.form, self.sizes, self.coordinates = form, tuple(sizes), coordinates
        self.layout, self.count = form.layout, coordinates.shape[1]
        self.coalesced = coalesced or self.count < 2 or form.layout is not COO
        self._transposed: Any = lambda: None
        if form.layout is not COO and len(sizes) > 2:
            counts = np.bincount(self.keys_along(range(len(sizes) - 2)), minlength=math.prod(sizes[:-2]))
            if len(np.unique(counts)) > 1:
                raise RuntimeError(f"in {form.layout} each matrix of a batch has equally many entries, but these have "
                                   f"from {counts.min()} to {counts.max()}. Use torch.sparse_coo.")

    @classmethod
    def empty(cls, form: Form, sizes: Sequence[int]) -> Pattern:
        """A pattern without entries."""
        return cls(form, sizes, np.zeros((len(sizes), 0), np.int64))

    def coo(self, sizes: Sequence[int], coordinates: np.ndarray, coalesced: bool = False) -> Pattern:
        """Another pattern on the same device."""
        return Pattern(Form(COO, self.form.device), sizes, coordinates, coalesced)

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array that nobody writes to, on the pattern's device."""
        return wrap_host(array, self.form.device)

    @property
    def entry_shape(self) -> Shape:
        """The leading dimensions of the values as a user sees them: those of the batch, and then the entries."""
        batch = () if self.layout is COO else self.sizes[:-2]
        return (*batch, self.count // (math.prod(batch) or 1))

    def keys_along(self, axes: Sequence[int]) -> np.ndarray:
        """The row-major position of each entry among some of the dimensions."""
        return flattened([self.coordinates[axis] for axis in axes], [self.sizes[axis] for axis in axes], self.count)

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """The row-major position of each entry."""
        return self.keys_along(range(len(self.sizes)))

    @functools.cached_property
    def positions(self) -> Tensor:
        """`keys`, on the device."""
        return self.tensor(self.keys)

    @functools.cached_property
    def lines(self) -> tuple[Tensor, Tensor]:
        """The row and the column of each entry, were the matrices of a batch laid along a diagonal."""
        *batch, row, column = range(len(self.sizes))
        return self.tensor(self.keys_along([*batch, row])), self.tensor(self.keys_along([*batch, column]))

    @functools.cached_property
    def merger(self) -> Merger:
        """The coalesced COO pattern of the same places."""
        _, first, inverse = np.unique(self.keys, return_index=True, return_inverse=True)
        return Merger(self.coo(self.sizes, self.coordinates[:, first], True), first, self.tensor(inverse))

    def find(self, other: Pattern) -> np.ndarray:
        """For each entry of another pattern, the entry of this one at its place, or `count` if there is none."""
        if not self.count:
            return np.zeros(other.count, np.int64)
        order = np.argsort(self.keys, kind="stable")
        found = order[np.minimum(np.searchsorted(self.keys[order], other.keys), self.count - 1)]
        return np.where(self.keys[found] == other.keys, found, self.count)

    @property
    def transposed(self) -> Pattern:
        """The same entries with the last two dimensions exchanged. Rows that were compressed become columns."""
        result = self._transposed()
        if result is None:
            order = [*range(len(self.sizes) - 2), -1, -2]
            result = Pattern(self.form._replace(layout={COO: COO, CSR: CSC, CSC: CSR}[self.layout]),
                             [self.sizes[axis] for axis in order], self.coordinates[order])
            # Each finds the other again, without a cycle that would keep their arrays until a collection.
            self._transposed, result._transposed = lambda: result, weakref.ref(self)
        return result

    def _compressed_axes(self, layout: layouts.layout) -> tuple[list[int], int]:
        *batch, row, column = range(len(self.sizes))
        return ([*batch, row], column) if layout is CSR else ([*batch, column], row)

    def compressed(self, layout: layouts.layout, index_dtype: Any = None) -> tuple[Pattern, np.ndarray]:
        """A coalesced pattern in a compressed layout, and the order in which that has the entries."""
        if len(self.sizes) < 2:
            raise IndexError(f"{layout} needs two sparse dimensions, but the tensor has {len(self.sizes)}")
        outer = self._compressed_axes(layout)[0]
        order = np.argsort(self.keys_along(outer), kind="stable")
        form = Form(layout, self.form.device, self.form.index_dtype if index_dtype is None else index_dtype)
        return Pattern(form, self.sizes, self.coordinates[:, order]), order

    @functools.cached_property
    def index_arrays(self) -> tuple[np.ndarray, ...]:
        """The indices as a user sees them, in the order of `INDEX_NAMES`."""
        if self.layout is COO:
            return (self.coordinates,)
        outer, inner = self._compressed_axes(self.layout)
        shape, dtype = [self.sizes[axis] for axis in outer], self.form.index_dtype
        pointers = np.zeros((*shape[:-1], shape[-1] + 1), dtype)
        pointers[..., 1:] = np.bincount(self.keys_along(outer), minlength=math.prod(shape)).reshape(shape).cumsum(-1)
        return pointers, self.coordinates[inner].astype(dtype).reshape(self.entry_shape)

    def check_order(self) -> None:
        """Raise unless a pattern that counts as coalesced is so."""
        keys = self.transposed.keys if self.layout is CSC else self.keys
        if self.coalesced and (keys[1:] <= keys[:-1]).any():
            raise RuntimeError(f"the {INDEX_NAMES[self.layout][-1]} of a {'coalesced ' * (self.layout is COO)}"
                               f"{self.layout} tensor must be sorted and distinct, but are not")


def expanded(name: str, pointers: np.ndarray, plain: np.ndarray, shape: Shape) -> np.ndarray:
    """The coordinates that compressed indices stand for: those of the batch, the compressed one and the other."""
    if pointers.shape != (*shape[:-1], shape[-1] + 1) or plain.shape[:-1] != shape[:-1] or not plain.ndim:
        raise RuntimeError(f"{name} must have the shape {[*shape[:-1], shape[-1] + 1]} and the other indices the same "
                           f"batch dimensions, but their shapes are {list(pointers.shape)} and {list(plain.shape)}")
    if pointers[..., 0].any() or (pointers[..., -1] != plain.shape[-1]).any() or (
            pointers[..., 1:] < pointers[..., :-1]).any():
        raise RuntimeError(f"{name} must start at 0, never decrease, and end at the number of entries, "
                           f"{plain.shape[-1]}")
    owners = np.repeat(np.arange(math.prod(shape)), np.diff(pointers).reshape(-1))
    return np.array([*(np.unravel_index(owners, shape) if owners.size else [owners] * len(shape)), plain.reshape(-1)],
                    np.int64)


def from_indices(form: Form, sizes: Shape, arrays: Sequence[np.ndarray], coalesced: bool = False) -> Pattern:
    """The pattern for indices that come from outside. Each must lie within the sizes."""
    if form.layout is COO:
        coordinates = np.array(arrays[0], np.int64, order="C")
    else:
        order = [*range(len(sizes) - 2), *((-2, -1) if form.layout is CSR else (-1, -2))]
        coordinates = expanded(INDEX_NAMES[form.layout][0], arrays[0], arrays[1],
                                tuple(sizes[axis] for axis in order[:-1]))[order]
    for axis, (row, size) in enumerate(zip(coordinates, sizes)):
        for index in (row.min(), row.max()) if row.size else ():
            if not 0 <= index < size:
                raise RuntimeError(f"a sparse tensor has the index {index} in dimension {axis}, whose size is {size}")
    return Pattern(form, sizes, coordinates, coalesced)
