"""Which primitives can work on one share of an axis without seeing the others, and what they then give."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from torchshim._engine.numpy_rules import POINTWISE
from torchshim._engine.program import Equation

Params = dict[str, Any]
Shapes = Sequence[tuple[int, ...]]
# The axes that run together: one for each operand, and then for each result. None stands for an array without it.
Line = Sequence[int | None]


class Split(NamedTuple):
    """How an array is dealt out. Its `axis` is read as (rounds, shares, rest), as a batch is once merged with time."""

    axis: int
    rounds: int = 1


SUMMED = Split(-1)  # each share has the whole shape, and the array is their sum
_SUM = SUMMED.axis


class Division(NamedTuple):
    """An equation at the size of a share, with the splits that it takes and gives. None is a whole array."""

    equation: Equation
    operands: Sequence[Split | None]
    results: Sequence[Split | None]


def divide(equation: Equation, avals: Sequence[Any], place: int, split: Split, count: int) -> Division | None:
    """The equation for one of `count` shares, given the split of the operand at `place`; None if shares would meet."""
    name, arity = equation.primitive.name, len(equation.inputs)
    shapes = [avals[var].shape for var in (*equation.inputs, *equation.outputs)]
    if split == SUMMED:
        linear = name in ("add", "add_any", "transpose", "reshape")
        return Division(equation, [SUMMED] * arity, [SUMMED]) if linear else None
    splits: list[Split | None]
    if name == "reshape":
        splits = [split, _reshaped(split, shapes[0], shapes[-1], count)]
        if splits[1] is None or equation.params["dimensions"] is not None:
            return None
    else:
        lines = _LINES.get(name, _pointwise if name in POINTWISE else _none)(equation.params, shapes)
        line = next((line for line in lines if line[place] == split.axis), None)
        # A term in half precision would be rounded once more than the sum.
        if line is None or _SUM in line and avals[equation.outputs[0]].dtype.itemsize < 4:
            return None
        splits = [None if axis is None else SUMMED if axis == _SUM else split._replace(axis=axis) for axis in line]
    if name in _SIZES:
        param, owner = _SIZES[name]
        sizes, along = list(equation.params[param]), splits[owner]
        if along is not None and sizes[along.axis] == shapes[owner][along.axis]:
            sizes[along.axis] //= count
        equation = equation._replace(params={**equation.params, param: tuple(sizes)})
    return Division(equation, splits[:arity], splits[arity:])


def _reshaped(split: Split, old: Sequence[int], new: Sequence[int], count: int) -> Split | None:
    rounds = math.prod(old[:split.axis]) * split.rounds
    for axis, size in enumerate(new):
        if size % (rounds * count) == 0:
            return Split(axis, rounds)
        if rounds % size:
            break
        rounds //= size
    return None


def _none(*_: Any) -> Iterable[Line]:
    return ()


def _pointwise(_: Params, shapes: Shapes) -> Iterator[Line]:
    result = shapes[-1]
    if all(len(shape) in (0, len(result)) for shape in shapes):
        for axis, size in enumerate(result):
            if all(shape[axis] in (1, size) for shape in shapes if shape):
                yield [axis if shape and shape[axis] == size else None for shape in shapes]


def _alike(touched: Callable[[Params, Shapes], Iterable[int]]) -> Callable[[Params, Shapes], Iterator[Line]]:
    """The lines of a primitive that keeps its operand's axes, and works along those that `touched` gives."""

    def lines(params: Params, shapes: Shapes) -> Iterator[Line]:
        for axis in sorted(set(range(len(shapes[0]))).difference(touched(params, shapes))):
            yield [axis if shape else None for shape in shapes]

    return lines


def _resized(_: Params, shapes: Shapes) -> list[int]:
    return [axis for axis, sizes in enumerate(zip(*filter(None, shapes))) if len(set(sizes)) > 1]


def _padded(params: Params, _: Shapes) -> list[int]:
    return [axis for axis, sides in enumerate(params["padding_config"]) if any(sides)]


def _others(rank: int, *taken: Iterable[int]) -> list[int]:
    return sorted(set(range(rank)).difference(*taken))


def _dropping(param: str, summed: bool = False) -> Callable[[Params, Shapes], Iterator[Line]]:
    """The lines of a primitive whose result lacks the axes in `param`."""

    def lines(params: Params, shapes: Shapes) -> Iterator[Line]:
        yield from ((axis, place) for place, axis in enumerate(_others(len(shapes[0]), params[param])))
        yield from ((axis, _SUM) for axis in params[param] if summed)

    return lines


def _broadcast(params: Params, shapes: Shapes) -> Iterator[Line]:
    return (line for line in enumerate(params["broadcast_dimensions"]) if shapes[0][line[0]] == shapes[-1][line[1]])


def _transpose(params: Params, _: Shapes) -> Iterator[Line]:
    return ((axis, place) for place, axis in enumerate(params["permutation"]))


def _stack(params: Params, shapes: Shapes) -> Iterator[Line]:
    return ([axis] * (len(shapes) - 1) + [axis + (axis >= params["axis"])] for axis in range(len(shapes[0])))


def _dot(params: Params, shapes: Shapes) -> Iterator[Line]:
    sums, batches = params["dimension_numbers"]
    left, right = (_others(len(shapes[side]), sums[side], batches[side]) for side in (0, 1))
    kept = [*zip(*batches), *((axis, None) for axis in left), *((None, axis) for axis in right)]
    yield from ((*axes, place) for place, axes in enumerate(kept))
    yield from ((*axes, _SUM) for axes in zip(*sums))


def _convolution(params: Params, _: Shapes) -> Iterator[Line]:
    image, kernel, result = params["dimension_numbers"]
    if params["batch_group_count"] == 1:
        yield image[0], None, result[0]
    if params["feature_group_count"] == 1:
        yield image[1], kernel[1], _SUM


def _indexed(numbers: Sequence[Sequence[int]], table: Sequence[int],
             items: Sequence[int]) -> Iterator[tuple[int | None, int | None, int]]:
    """The axes of a table, of indices into it, and of the items that a gather takes or a scatter puts there."""
    windows, collapsed, indexed, table_batches, index_batches = numbers
    partners = dict(zip(index_batches, table_batches))
    for axis, place in enumerate(_others(len(items), windows)):
        yield partners.get(axis), axis, place
    for axis, place in zip(_others(len(table), collapsed, table_batches), windows):
        if axis not in indexed and table[axis] == items[place]:
            yield axis, None, place


def _gather(params: Params, shapes: Shapes) -> Iterator[Line]:
    return _indexed(params["dimension_numbers"], shapes[0], shapes[2])


def _scatter_add(params: Params, shapes: Shapes) -> Iterator[Line]:
    for axis, index, item in _indexed(params["dimension_numbers"], shapes[0], shapes[2]):
        table = _SUM if axis is None else axis
        yield table, index, item, table


_LINES: dict[str, Callable[[Params, Shapes], Iterable[Line]]] = {
    **dict.fromkeys(("slice", "dynamic_slice", "dynamic_update_slice"), _alike(_resized)),
    **dict.fromkeys(("split", "cumsum"), _alike(lambda params, _: [params["axis"]])),
    **dict.fromkeys(("reduce_max", "reduce_min", "reduce_or", "reduce_and", "argmax", "argmin"), _dropping("axes")),
    "reduce_sum": _dropping("axes", summed=True),
    "squeeze": _dropping("dimensions"),
    "concatenate": _alike(lambda params, _: [params["dimension"]]),
    "rev": _alike(lambda params, _: params["dimensions"]),
    "pad": _alike(_padded),
    "broadcast_in_dim": _broadcast,
    "transpose": _transpose,
    "stack": _stack,
    "dot_general": _dot,
    "conv_general_dilated": _convolution,
    "gather": _gather,
    "scatter-add": _scatter_add,
}
# The parameter that holds a size for each axis of the first operand or of the result.
_SIZES = {"broadcast_in_dim": ("shape", -1), "reshape": ("new_sizes", -1), "slice": ("limit_indices", 0),
          "dynamic_slice": ("slice_sizes", 0), "gather": ("slice_sizes", 0)}
