"""The lowering for the CPU, which carries memory layout across ops.

XLA's CPU convolutions want channels last. Their results are left in that order, as `Permuted` values, and the
primitives that follow work on the permuted array, so a network is transposed at its ends and not at every layer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from torchshim._engine.backends.cpu import convolution, filter_gradients, fusion, matmul, numerics, rewrites
from torchshim._engine.backends.numpy_rules import POINTWISE, is_known
from torchshim._engine.backends.xla.lowering import Lowering, Order, with_params
from torchshim._engine.ir.graph import Node
from torchshim._engine.ir.program import CUSTOM_CALLS, Equation, Program, subprograms

_WORTH_A_LOOP = 256  # elements


class Permuted(NamedTuple):
    """A value whose axis `order[i]` is axis i of `array`."""

    array: Any
    order: Order

    @property
    def shape(self) -> tuple[int, ...]:
        """The logical shape."""
        return tuple(self.array.shape[self.order.index(axis)] for axis in range(len(self.order)))


def _held(array: Any, order: Sequence[int]) -> Any:
    return array if list(order) == sorted(order) else Permuted(array, tuple(order))


def _arranged(value: Any, order: Sequence[int]) -> Any:
    """The array whose axis i is the value's axis `order[i]`."""
    if isinstance(value, Permuted):
        return lax.transpose(value.array, [value.order.index(axis) for axis in order])
    return lax.transpose(value, order) if np.ndim(value) else value


def plain(value: Any) -> Any:
    """A value as an array in its logical order."""
    return _arranged(value, range(len(value.order))) if isinstance(value, Permuted) else value


def stored(value: Any) -> Any:
    """A value that is written to memory in the order that it has."""
    if isinstance(value, Permuted):
        return value._replace(array=fusion.stored(value.array, always=True))
    return fusion.stored(value, always=True)


class CpuLowering(Lowering):
    """Its `apply` takes and gives values that are plain or permuted."""

    rules = numerics.RULES

    def worth_storing(self, nodes: Sequence[Node], outputs: Collection[int]) -> Collection[int]:
        return fusion.worth_storing(nodes, outputs)

    def emit_held(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        return super().emit_held(rewrites.mirrors_folded(program), arguments)

    def held(self, array: Any, order: Order | None) -> Any:
        return array if order is None else Permuted(array, order)

    def parts(self, value: Any) -> tuple[Any, Order | None]:
        return value if isinstance(value, Permuted) else (value, None)

    def plain(self, value: Any) -> Any:
        return plain(value)

    def apply(self, equation: Equation, *operands: Any) -> Sequence[Any]:
        name = equation.primitive.name
        if name in CUSTOM_CALLS:
            return rewrites.mirrors_folded(subprograms(equation)[0]).evaluate(operands, self.apply)
        if rewrites.MARKS.isdisjoint(equation.params) and not is_known(equation):
            return _bind(equation, *map(plain, operands))  # the forms below may drop a parameter
        if name in _PRODUCTS:
            return [_product(equation, *operands)]
        if name == "optimization_barrier" and len(operands) == 1 and (
                equation.params.get("stored") or fusion.is_large(operands[0].shape)):
            return [stored(operands[0])]
        order = next((item.order for item in operands if isinstance(item, Permuted)), None)
        if order is not None:
            results = _PERMUTED.get(name, _pointwise if name in POINTWISE else _refuse)(equation, order, *operands)
            if results is not None:
                return results
        return super().apply(equation, *map(plain, operands))


class OwnCpuLowering(CpuLowering):
    """For the programs that are compiled with `numerics.OPTIONS`, unlike a part of the user's own program."""

    def unpacked(self, pack: Any, varied: bool) -> list[Any]:
        return fusion.pieces(pack, 0, [1] * len(pack), False) if varied else super().unpacked(pack, varied)

    def stacking(self, body: Program, results: Sequence[int]) -> Program:
        """Else each write into a stack computes its row again, in a loop that differs from the others."""
        return rewrites.with_stored(body, {var for var in results if body.avals[var].size >= _WORTH_A_LOOP})

    def emit_held(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        return super().emit_held(rewrites.for_our_options(program), arguments)


def _convolve(equation: Equation, image: Any, kernel: Any) -> Any:
    params = dict(equation.params)
    mirror = params.pop("mirror", False)
    image_axes, kernel_axes, output_axes = params["dimension_numbers"]
    if filter_gradients.is_weight_gradient(params):
        operands = (_arranged(item, (axes[1], *axes[2:], axes[0])) for item, axes in ((image, image_axes),
                                                                                      (kernel, kernel_axes)))
        result = filter_gradients.weight_gradient(next(operands), next(operands), params)
        return plain(_held(result, (*output_axes[1::-1], *output_axes[2:])))
    # The kernel's channels stay in the order in which they lie, since a matrix product takes them either way.
    result = convolution.correlate(_arranged(image, (image_axes[0], *image_axes[2:], image_axes[1])),
                                    _arranged(kernel, (*sorted(kernel_axes[:2]), *kernel_axes[2:])), params,
                                    kernel_axes[0] < kernel_axes[1], mirror)
    return _held(result, (output_axes[0], *output_axes[2:], output_axes[1]))


def _dot(equation: Equation, left: Any, right: Any) -> Any:
    return matmul.product(plain(left), plain(right), equation.params)


_PRODUCTS: dict[str, Callable[..., Any]] = {"conv_general_dilated": _convolve, "dot_general": _dot}


def _product(equation: Equation, left: Any, right: Any) -> Any:
    if 0 in (*left.shape, *right.shape):  # without its simplifier, XLA divides by that size
        (result,) = jax.eval_shape(equation.bind, plain(left), plain(right))
        return lax.full(result.shape, 0, result.dtype)
    return _PRODUCTS[equation.primitive.name](equation, left, right)


def _refuse(*_: Any) -> None:
    return None


def _bind(equation: Equation, *operands: Any) -> Sequence[Any]:
    return numerics.RULES.get(equation.primitive.name, Equation.bind)(equation, *operands)


def _bind_in_order(equation: Equation, order: Order, operands: Sequence[Any]) -> Sequence[Any]:
    return _bind(equation, *(_arranged(item, order) for item in operands))


def _pointwise(equation: Equation, order: Order, *operands: Any) -> Sequence[Any] | None:
    if len({len(item.shape) for item in operands if item.shape}) > 1:
        return None
    results = _bind_in_order(equation, order, operands)
    return [_held(item, order) if np.ndim(item) else item for item in results]


def _per_axis(*names: str) -> Callable[..., Sequence[Any]]:
    """The rule for a primitive whose parameters `names` hold one entry per axis."""

    def rule(equation: Equation, order: Order, *operands: Any) -> Sequence[Any]:
        given = {name: equation.params[name] for name in names if equation.params[name] is not None}
        moved = with_params(equation, **{name: tuple(sizes[axis] for axis in order) for name, sizes in given.items()})
        return [_held(item, order) for item in _bind_in_order(moved, order, operands)]

    return rule


def _along(name: str) -> Callable[..., Sequence[Any]]:
    """The rule for a primitive that works along the axis in parameter `name`."""

    def rule(equation: Equation, order: Order, *operands: Any) -> Sequence[Any]:
        moved = with_params(equation, **{name: order.index(equation.params[name])})
        return [_held(item, order) for item in _bind_in_order(moved, order, operands)]

    return rule


def _reduce(equation: Equation, order: Order, operand: Permuted) -> Sequence[Any]:
    axes = equation.params["axes"]
    moved = with_params(equation, axes=tuple(sorted(order.index(axis) for axis in axes)))
    (result,) = _bind(moved, operand.array)
    left = [axis for axis in order if axis not in axes]
    return [_held(result, [sorted(left).index(axis) for axis in left])]


def _transpose(equation: Equation, order: Order, operand: Permuted) -> Sequence[Any]:
    return [_held(operand.array, [tuple(equation.params["permutation"]).index(axis) for axis in order])]


def _reshape(equation: Equation, order: Order, operand: Permuted) -> Sequence[Any] | None:
    """Keep the layout through a reshape that only splits axes, or merges axes that are neighbours in memory."""
    old, new = operand.shape, equation.params["new_sizes"]
    if equation.params["dimensions"] is not None or 0 in old:
        return None
    sources, targets = ([axis for axis, size in enumerate(shape) if size > 1] for shape in (old, new))
    memory = [axis for axis in order if old[axis] > 1]
    places: dict[int, float] = {axis: -1 for axis, size in enumerate(new) if size == 1}
    while sources:
        taken, made = [sources.pop(0)], [targets.pop(0)]
        while (have := math.prod(old[axis] for axis in taken)) != (want := math.prod(new[axis] for axis in made)):
            (taken if have < want else made).append((sources if have < want else targets).pop(0))
        start = memory.index(taken[0])
        if memory[start:start + len(taken)] != taken:
            return None
        places.update(dict.fromkeys(made, start))
    moved = sorted(range(len(new)), key=places.__getitem__)
    return [_held(lax.reshape(operand.array, [new[axis] for axis in moved]), moved)]


_WINDOW = ("window_dimensions", "window_strides", "padding")
_PERMUTED: dict[str, Callable[..., Sequence[Any] | None]] = {
    **dict.fromkeys(("reduce_sum", "reduce_max", "reduce_min", "reduce_or", "reduce_and", "argmax"), _reduce),
    **dict.fromkeys(("reduce_window_sum", "reduce_window_max", "reduce_window_min"),
                    _per_axis(*_WINDOW, "base_dilation", "window_dilation")),
    "select_and_scatter_add": _per_axis(*_WINDOW),
    "pad": _per_axis("padding_config"),
    "slice": _per_axis("start_indices", "limit_indices", "strides"),
    "concatenate": _along("dimension"),
    "split": _along("axis"),
    "transpose": _transpose,
    "reshape": _reshape,
}
