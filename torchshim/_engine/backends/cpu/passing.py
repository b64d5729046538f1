"""The axes that pass through a primitive: along them, a part of the result needs only that part of the operands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.backends import numpy_rules
from torchshim._engine.ir.program import Equation

Shape = tuple[int, ...]


class Passage(NamedTuple):
    """Where an axis lies in each operand that has it, and in the result. Without the latter, the parts add up."""

    operands: tuple[int | None, ...]
    result: int | None


Rule = Callable[[dict[str, Any], Sequence[Shape], Shape], Iterator[Passage]]


def _alike(shapes: Sequence[Shape], result: Shape, axis: int) -> Passage:
    return Passage(tuple(axis if shape and shape[axis] == result[axis] else None for shape in shapes), axis)


def _pointwise(_: dict[str, Any], shapes: Sequence[Shape], result: Shape) -> Iterator[Passage]:
    if all(len(shape) in (0, len(result)) for shape in shapes):
        yield from (_alike(shapes, result, axis) for axis in range(len(result)))


def _where(untouched: Callable[[dict[str, Any], int], bool]) -> Rule:
    return lambda params, shapes, result: (_alike(shapes, result, axis) for axis in range(len(result))
                                           if untouched(params, axis))


def _outside_windows(params: dict[str, Any], axis: int) -> bool:
    return not any(params["padding"][axis]) and all(params[name][axis] == 1 for name in (
        "window_dimensions", "window_strides", "base_dilation"))


def _broadcast(params: dict[str, Any], shapes: Sequence[Shape], result: Shape) -> Iterator[Passage]:
    return (Passage((own,), axis) for own, axis in enumerate(params["broadcast_dimensions"])
            if shapes[0][own] == result[axis])


def _reshape(params: dict[str, Any], shapes: Sequence[Shape], result: Shape) -> Iterator[Passage]:
    if "new_sizes" not in params or params["dimensions"] is None:
        places = {(math.prod(result[:axis]), size): axis for axis, size in enumerate(result)}
        for own, size in enumerate(shapes[0]):
            if (axis := places.get((math.prod(shapes[0][:own]), size))) is not None:
                yield Passage((own,), axis)


def _transpose(params: dict[str, Any], *_: Any) -> Iterator[Passage]:
    return (Passage((own,), axis) for axis, own in enumerate(params["permutation"]))


def _reduction(params: dict[str, Any], shapes: Sequence[Shape], _: Shape) -> Iterator[Passage]:
    kept = [own for own in range(len(shapes[0])) if own not in params["axes"]]
    return (Passage((own,), axis) for axis, own in enumerate(kept))


def _sum(params: dict[str, Any], shapes: Sequence[Shape], result: Shape) -> Iterator[Passage]:
    yield from _reduction(params, shapes, result)
    yield from (Passage((own,), None) for own in params["axes"])


def _dot(params: dict[str, Any], *_: Any) -> Iterator[Passage]:
    """BLAS has threads of its own for a single product."""
    return (Passage(pair, axis) for axis, pair in enumerate(zip(*params["dimension_numbers"][1])))


def _convolution(params: dict[str, Any], *_: Any) -> Iterator[Passage]:
    image, kernel, result = params["dimension_numbers"]
    if params["batch_group_count"] == 1:
        yield Passage((image[0], None), result[0])
        if params["feature_group_count"] == 1 and image[1] == 0:  # a weight's gradient sums over the batch
            yield Passage((image[1], kernel[1]), None)


# The NumPy rules of these take the size of such an axis from their Site, and from no parameter.
_RULES: dict[str, Rule] = {
    **dict.fromkeys(("reduce_max", "reduce_min", "reduce_or", "reduce_and", "argmax", "argmin"), _reduction),
    **dict.fromkeys(("reduce_window_sum", "reduce_window_max", "reduce_window_min"), _where(_outside_windows)),
    "pad": _where(lambda params, axis: not any(params["padding_config"][axis])),
    "concatenate": _where(lambda params, axis: axis != params["dimension"]),
    "broadcast_in_dim": _broadcast, "reshape": _reshape, "squeeze": _reshape, "transpose": _transpose,
    "reduce_sum": _sum, "dot_general": _dot, "conv_general_dilated": _convolution,
}


def passages(equation: Equation, avals: Sequence[Any]) -> list[Passage]:
    """Those of an equation, with the outermost axis of its operands first."""
    rule = _pointwise if numpy_rules.is_pointwise(equation) else _RULES.get(equation.primitive.name)
    if rule is None or equation.primitive.multiple_results or not numpy_rules.is_known(equation):
        return []
    result = avals[equation.outputs[0]]
    # A narrower sum would be rounded once for each part.
    found = [item for item in rule(equation.params, [avals[var].shape for var in equation.inputs], result.shape)
             if item.result is not None or result.dtype in (np.float32, np.float64)]
    return sorted((item for item in found if set(item.operands) != {None}),
                  key=lambda item: next(axis for axis in item.operands if axis is not None))
