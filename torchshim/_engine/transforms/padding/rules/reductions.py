"""Primitives that combine or compare all the elements of an axis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.ir.casts import is_floating
from torchshim._engine.transforms.padding.rules.registry import Site, rule
from torchshim._engine.transforms.padding.sizes import expect, masked, resized, room, true, valid, varies, with_axis


def _lowest(dtype: np.dtype) -> Any:
    expect(dtype.kind != "c" and (dtype.itemsize > 1 or not is_floating(dtype)))
    return -np.inf if is_floating(dtype) else False if dtype == np.bool_ else dtype.type(np.iinfo(dtype).min)


def _highest(dtype: np.dtype) -> Any:
    return -_lowest(dtype) if is_floating(dtype) else np.invert(_lowest(dtype))


def _zero(_: np.dtype) -> int:
    return 0


def _one(dtype: np.dtype) -> int:
    expect(dtype.kind != "c")  # a complex infinity times 1 has a NaN
    return 1


_NEUTRAL: dict[str, Callable[[np.dtype], Any]] = {
    **dict.fromkeys(("reduce_sum", "reduce_or", "reduce_xor", "cumsum", "reduce_window_sum"), _zero),
    **dict.fromkeys(("reduce_prod", "cumprod"), _one),
    **dict.fromkeys(("reduce_max", "argmax", "cummax", "cumlogsumexp", "reduce_window_max"), _lowest),
    **dict.fromkeys(("reduce_min", "argmin", "cummin", "reduce_window_min"), _highest),
    "reduce_and": lambda dtype: np.invert(dtype.type(0)),
}


def neutralised(site: Site, array: Any, axes: Iterable[int]) -> Any:
    """The first operand, with what the primitive takes no notice of in the padding of some axes."""
    axes = [axis for axis in axes if varies(site.inputs[0][axis])]
    return masked(array, site.inputs[0], axes, _NEUTRAL[site.primitive.name](array.dtype)) if axes else array


def summed_axes(name: str, params: dict[str, Any]) -> Sequence[Sequence[int]]:
    """For a primitive that asks nothing of the padding but zeros along some axes: those, for each operand."""
    return params["dimension_numbers"][0] if name == "dot_general" else [params["axes"]] if name == "reduce_sum" else []


@rule(*(f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or", "xor")), "argmax", "argmin")
def _reduce(site: Site, array: Any) -> Sequence[Any]:
    """Of equal extremes the first is taken, which is never padding."""
    return site.bind(neutralised(site, array, site.params["axes"]))


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")
def _accumulate(site: Site, array: Any) -> Sequence[Any]:
    return site.bind(neutralised(site, array, [site.params["axis"]] * site.params["reverse"]))


@rule("sort")
def _sort(site: Site, *operands: Any) -> Sequence[Any]:
    mask = valid(site.inputs[0], [site.params["dimension"]])
    return site.bind(*operands) if mask is None else site.bind(~mask, *operands,
                                                               num_keys=site.params["num_keys"] + 1)[1:]


@rule("top_k", implied="k")
def _top(site: Site, array: Any) -> Sequence[Any]:
    """Of equal elements the first are taken. Only a NaN with a sign ranks below the padding, and no op gives one."""
    dims, axis = site.inputs[0], site.params["axis"]
    count = room(site.outputs[0][axis])
    array = resized(array, with_axis(array.shape, axis, max(count, array.shape[axis])))
    if varies(dims[axis]) or count > room(dims[axis]):
        expect(site.params.get("is_stable", True))
        inside = lax.broadcasted_iota(np.int32, array.shape, axis) < true(dims[axis])
        array = lax.select(inside, array, lax.full_like(array, _lowest(array.dtype)))
    return site.bind(array, k=count)


@rule("dot_general")
def _dot(site: Site, *operands: Any) -> Sequence[Any]:
    """Both sides are masked, since zero times NaN is NaN."""
    return site.bind(*(masked(array, dims, axes, 0)
                       for array, dims, axes in zip(operands, site.inputs, site.params["dimension_numbers"][0])))
