"""The strides of results, for the `strides=` of an op.

They cost nothing, as the engine lays out arrays as it likes. But they decide whether `view` works on a result, and
whether `reshape` of it shares memory, so they are PyTorch's. Without a rule, a result is row-major, and an elementwise
one follows its operands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim._engine.ir.values import Spec
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_following, layout_of, strides_in_order

# The arguments of a call by name, with the tensors first. A tensor is its layout, and a sequence of them a list.
Arguments = dict[str, Any]
Rule = Callable[[Spec, Arguments], Layout]


def tensors_of(arguments: Arguments) -> list[Layout]:
    """The layouts of all tensors."""
    return [item for entry in arguments.values() for item in (entry if isinstance(entry, list) else (entry,))
            if item.__class__ is Layout]


def in_order(spec: Spec, order: Sequence[int]) -> Layout:
    """The dense layout with the axes in an order of memory, outermost first."""
    return layout_of(spec, strides_in_order(spec.shape, order))


def order_of(layout: Layout) -> list[int]:
    """The order of the axes in a dense copy that keeps a tensor's own."""
    dense = layout if layout.dense else layout_following(layout.spec, [layout])
    return sorted(range(len(dense.shape)), key=lambda axis: (-dense.strides[axis], dense.shape[axis] == 1))


def has_channels_last(layout: Layout) -> bool:
    """Whether the strides of a batch of images or volumes put the channels innermost. Those of size one count too."""
    shape, strides = layout.shape, layout.strides
    if len(shape) not in (4, 5) or not layout.spec.size or not strides[1]:
        return False
    reach = 0
    for axis in (1, *range(len(shape) - 1, 1, -1)):
        if strides[axis] < reach:
            return False
        reach = strides[axis] * shape[axis]
    return strides[1] < reach <= strides[0]


def as_images(spec: Spec, channels_last: bool) -> Layout:
    """The layout of a batch, with the channels last or not."""
    rank = len(spec.shape)
    return in_order(spec, (0, *range(2, rank), 1)) if channels_last and rank > 2 else contiguous_layout(spec)


def with_axis(layout: Layout, axis: int) -> Layout:
    """The layout that `unsqueeze` gives."""
    shape, strides = layout.shape, layout.strides
    stride = shape[axis] * strides[axis] if axis < len(shape) else 1
    return layout.with_geometry((*shape[:axis], 1, *shape[axis:]), (*strides[:axis], stride, *strides[axis:]))


def either(condition: Callable[[Arguments], Any], first: Rule, second: Rule) -> Rule:
    """The first rule where the arguments meet a condition, and else the second."""
    return lambda spec, arguments: (first if condition(arguments) else second)(spec, arguments)


def row_major(spec: Spec, _: Arguments) -> Layout:
    """The last axis is innermost, whatever the inputs."""
    return contiguous_layout(spec)


def column_major(spec: Spec, arguments: Arguments) -> Layout:
    """Floating matrices lie by columns, as LAPACK leaves them. What has fewer axes than the input is no matrix."""
    rank = len(spec.shape)
    if rank < max(2, min(len(item.shape) for item in tensors_of(arguments))) or spec.dtype.kind in "iub":
        return contiguous_layout(spec)
    return in_order(spec, (*range(rank - 2), rank - 1, rank - 2))


def like_input(spec: Spec, arguments: Arguments) -> Layout:
    """The axes lie in the order of the first tensor's, if there are as many."""
    first = tensors_of(arguments)[0]
    if first.shape == spec.shape and first.dense:
        return layout_of(spec, first.strides)
    return in_order(spec, order_of(first)) if len(first.shape) == len(spec.shape) else contiguous_layout(spec)


def like_operands(spec: Spec, arguments: Arguments) -> Layout:
    """As an elementwise result of the tensors that broadcast to it."""
    return layout_following(spec, [item for item in tensors_of(arguments) if len(item.shape) <= len(spec.shape) and all(
        size in (1, whole) for size, whole in zip(item.shape[::-1], spec.shape[::-1]))])


def led_by(name: str) -> Rule:
    """As `like_operands`, where one argument decides before the others."""
    return lambda spec, arguments: like_operands(spec, {name: None, **arguments})


def like_image(spec: Spec, arguments: Arguments) -> Layout:
    """The channels are last if the first tensor's are."""
    return as_images(spec, len(spec.shape) > 3 and has_channels_last(tensors_of(arguments)[0]))


def like_batch(count: int) -> Rule:
    """As `like_image`, for an op on `count` spatial axes that may get no batch. A line is an image of one row."""

    def rule(spec: Spec, arguments: Arguments) -> Layout:
        first = tensors_of(arguments)[0]
        return as_images(spec, len(first.shape) == count + 2 and has_channels_last(
            with_axis(first, 2) if count == 1 else first))

    return rule
