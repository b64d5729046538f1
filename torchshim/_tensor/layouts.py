"""Sizes and strides."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from torchshim._engine.ir.interning import Interned
from torchshim._engine.ir.values import Shape, Spec, spec_of
from torchshim._tensor import dtypes


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __module__ = "torchshim"
    __slots__ = ()

    def __new__(cls, sizes: Iterable[Any] = ()) -> Size:
        return super().__new__(cls, map(operator.index, sizes))

    def __getitem__(self, index: Any) -> Any:
        item = tuple.__getitem__(self, index)
        return tuple.__new__(Size, item) if index.__class__ is slice else item

    def __add__(self, other: Any) -> Any:
        return Size((*self, *other)) if isinstance(other, tuple) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: Any) -> Size:
        return Size(tuple(self) * count)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"

    def numel(self) -> int:
        """The number of elements in a tensor of this shape."""
        return math.prod(self)


CONJUGATED, NEGATED = "conjugated", "negated"


class Layout:
    """A spec with strides. Layouts are interned by `layout_of`, so they hash and compare by identity.

    A view with a `sign` shows the conjugates or the negatives of what memory holds. One without is plain.
    """

    __slots__ = ("spec", "shape", "size", "strides", "sign", "dtype", "order", "dense", "contiguous", "span",
                 "__weakref__")

    def __init__(self, spec: Spec, strides: Shape, sign: str = "") -> None:
        self.spec, self.strides, self.sign = spec, strides, sign
        self.shape = shape = spec.shape
        self.size = tuple.__new__(Size, shape)
        self.dtype = dtypes.from_numpy(spec.dtype)
        order: list[int] = []  # the axes longer than one, outermost in memory first
        contiguous, span = True, 1
        for axis in range(len(shape) - 1, -1, -1):
            if shape[axis] > 1:
                order.append(axis)
                contiguous = contiguous and strides[axis] == span
                span += (shape[axis] - 1) * strides[axis]
        order.reverse()
        self.order = order
        self.dense = self.contiguous = contiguous or not spec.size
        self.span = spec.size and span
        if not contiguous:
            order.sort(key=strides.__getitem__, reverse=True)
            step = 1
            for axis in reversed(order):
                if strides[axis] != step:
                    break
                step *= shape[axis]
            else:
                self.dense = True

    def with_geometry(self, shape: Iterable[int], strides: Iterable[int]) -> Layout:
        """A layout of the same dtype, device and sign."""
        result = layout_of(spec_of(tuple(shape), self.spec.dtype, self.spec.device), tuple(strides))
        return result.with_sign(self.sign) if self.sign else result

    def with_sign(self, sign: str) -> Layout:
        """The layout of the same places with another sign."""
        return _layouts.of((self.spec, self.strides, sign)) if sign else layout_of(self.spec, self.strides)

    @property
    def plain(self) -> Layout:
        """The layout of the same places without a sign."""
        return self.with_sign("") if self.sign else self

    @property
    def repeats(self) -> bool:
        """Whether some axis was expanded, so that several elements share one place."""
        return not self.dense and not self.strides[self.order[-1]]


_layouts: Interned[Layout] = Interned(Layout)
_KEPT = 512  # more would serve no model better, and a data set of many shapes would grow the heap for longer


@functools.lru_cache(maxsize=_KEPT)
def layout_of(spec: Spec, strides: Shape) -> Layout:
    """The one Layout with these fields."""
    return _layouts.of((spec, strides))


@functools.lru_cache(maxsize=_KEPT)
def contiguous_layout(spec: Spec) -> Layout:
    """The row-major layout."""
    strides, step = [], 1
    for size in reversed(spec.shape):
        strides.append(step)
        step *= size or 1
    return _layouts.of((spec, tuple(strides[::-1])))


def strides_in_order(shape: Shape, order: Sequence[int]) -> Shape:
    """Dense strides that put the axes in `order`, outermost first."""
    strides, step = [1] * len(shape), 1
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def layout_following(spec: Spec, inputs: Sequence[Layout]) -> Layout:
    """The layout of an elementwise result: its axes lie in the order of the first input that tells two apart."""
    for item in inputs:
        if not item.contiguous:
            return _layout_in_their_order(spec, inputs)
    return contiguous_layout(spec)


def _layout_in_their_order(spec: Spec, inputs: Sequence[Layout]) -> Layout:
    shape, rank = spec.shape, len(spec.shape)
    if inputs[0].shape == shape and len(inputs[0].order) == rank and inputs[0].order == sorted(inputs[0].order) and (
            0 not in inputs[0].strides and len(set(inputs[0].strides)) == rank):  # a crop, which decides every pair
        return contiguous_layout(spec)
    if all(item.dense and item.shape == shape and item.strides == inputs[0].strides for item in inputs):
        return layout_of(spec, inputs[0].strides)
    tables = [[0] * (rank - len(item.shape)) + [stride if size == whole else 0 for size, stride, whole in
                                                zip(item.shape, item.strides, shape[rank - len(item.shape):])]
              for item in inputs]

    def lies_outside(axis: int, other: int) -> bool | None:
        for strides in tables:
            if strides[axis] and strides[other] and (strides[axis] != strides[other] or shape[axis] > shape[other]):
                return strides[axis] >= strides[other]
        return None

    inward = list(reversed(range(rank)))  # innermost first
    for start in range(1, rank):
        moving = start
        for place in reversed(range(start)):
            verdict = lies_outside(inward[place], inward[moving])
            if verdict:
                inward[place], inward[moving], moving = inward[moving], inward[place], place
            elif verdict is not None:
                break
    return layout_of(spec, strides_in_order(shape, inward[::-1]))


class _Constant:
    """One of a few named values that pickle by name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class memory_format(_Constant):
    """An order of axes in memory. It sets a tensor's strides; the physical layout is the engine's choice."""

    __module__ = "torchshim"


class layout(_Constant):
    """How a tensor's elements are stored."""

    __module__ = "torchshim"


strided = layout("strided")
sparse_coo, sparse_csr, sparse_csc = layout("sparse_coo"), layout("sparse_csr"), layout("sparse_csc")
sparse_bsr, sparse_bsc = layout("sparse_bsr"), layout("sparse_bsc")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")


def layout_in_format(spec: Spec, wanted: memory_format | None, like: Layout) -> Layout:
    """The layout that a `memory_format=` argument asks for. None preserves that of `like`."""
    if wanted is contiguous_format:
        return contiguous_layout(spec)
    if wanted is None or wanted is preserve_format:
        return layout_of(spec, like.strides) if like.dense else layout_following(spec, [like])
    if not isinstance(wanted, memory_format):
        raise TypeError(f"memory_format must be a torch.memory_format, not {wanted!r}")
    rank = 4 if wanted is channels_last else 5
    if len(spec.shape) != rank:
        raise RuntimeError(f"required rank {rank} tensor to use {wanted._name} format")
    return layout_of(spec, strides_in_order(spec.shape, (0, *range(2, rank), 1)))
