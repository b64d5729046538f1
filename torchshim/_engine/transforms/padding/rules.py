"""Each primitive on padded arrays. A rule must be right for all sizes that the primitive accepts, or raise NoRule."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends.numpy_rules import POINTWISE
from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.program import Equation
from torchshim._engine.transforms.padding.sizes import (Dims, Size, expect, masked, placed, reshaped, resized, room,
                                                        rooms, taken, total, true, valid, varies, with_axis)


class Site(NamedTuple):
    """One use of a primitive, and the true shapes around it."""

    primitive: Any
    params: dict[str, Any]
    inputs: Sequence[Dims]
    outputs: Sequence[Dims]

    def bind(self, *operands: Any, **changes: Any) -> Sequence[Any]:
        """Apply the primitive in JAX, with some parameters changed."""
        return Equation(self.primitive, {**self.params, **changes}, (), ()).bind(*operands)


class Rule(NamedTuple):
    """`sized` names the parameters whose integers may vary. `implied` ones follow from the shapes, and are not given."""

    apply: Callable[..., Sequence[Any]]
    sized: Sequence[str] = ()
    implied: Sequence[str] = ()


RULES: dict[str, Rule] = {}


def rule(*names: str, sized: str = "", implied: str = "") -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register the padded form of some primitives."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(names, Rule(function, sized.split(), implied.split())))
        return function

    return register


def _fixed(dims: Dims, axes: Iterable[int]) -> None:
    expect(not any(varies(dims[axis]) for axis in axes))


@rule(*POINTWISE)
def _pointwise(site: Site, *operands: Any) -> Sequence[Any]:
    expect(all(dim in (1, whole) for dims in site.inputs for dim, whole in zip(dims, site.outputs[0])))
    return site.bind(*operands)


@rule("transpose", "squeeze", "stack", "optimization_barrier", "stop_gradient", "copy")
def _unchanged(site: Site, *operands: Any) -> Sequence[Any]:
    return site.bind(*operands)


@rule("unstack", "top_k")
def _along_fixed_axis(site: Site, array: Any) -> Sequence[Any]:
    _fixed(site.inputs[0], [site.params["axis"]])
    return site.bind(array)


@rule("fft")
def _fourier(site: Site, array: Any) -> Sequence[Any]:
    _fixed(site.inputs[0], range(-len(site.params["fft_lengths"]), 0))
    return site.bind(array)


@rule("tile")
def _tile(site: Site, array: Any) -> Sequence[Any]:
    _fixed(site.inputs[0], [axis for axis, count in enumerate(site.params["reps"]) if count != 1])
    return site.bind(array)


@rule("iota", implied="shape sharding")
def _iota(site: Site) -> Sequence[Any]:
    return [lax.broadcasted_iota(site.params["dtype"], rooms(site.outputs[0]), site.params["dimension"])]


@rule("broadcast_in_dim", implied="shape sharding")
def _broadcast(site: Site, array: Any) -> Sequence[Any]:
    axes, dims = site.params["broadcast_dimensions"], site.outputs[0]
    expect(all(dim in (1, dims[axis]) for dim, axis in zip(site.inputs[0], axes)))
    return [lax.broadcast_in_dim(array, rooms(dims), axes)]


@rule("reshape", implied="new_sizes sharding")
def _reshape(site: Site, array: Any) -> Sequence[Any]:
    order = site.params["dimensions"] or range(array.ndim)
    return [reshaped(lax.transpose(array, order), [site.inputs[0][axis] for axis in order], site.outputs[0])]


@rule("rev")
def _reverse(site: Site, array: Any) -> Sequence[Any]:
    dims, axes = site.inputs[0], site.params["dimensions"]
    starts = [room(dim) - true(dim) if axis in axes and varies(dim) else 0 for axis, dim in enumerate(dims)]
    return [taken(site.bind(array)[0], starts, dims)]


@rule("slice", sized="start_indices", implied="limit_indices")
def _slice(site: Site, array: Any) -> Sequence[Any]:
    return [taken(array, site.params["start_indices"], site.outputs[0], site.params["strides"])]


def _clamped(starts: Sequence[Any], dims: Dims, counts: Dims) -> list[Any]:
    return [0 if dim == count else jnp.clip(start, 0, (true(dim) - true(count)).astype(start.dtype))
            for start, dim, count in zip(map(_signed, starts), dims, counts)]


def _signed(index: Any) -> Any:
    expect(index.dtype != np.uint64)
    return index if index.dtype in (np.int32, np.int64) else index.astype(np.int64)


@rule("dynamic_slice", implied="slice_sizes")
def _dynamic_slice(site: Site, array: Any, *starts: Any) -> Sequence[Any]:
    return [taken(array, _clamped(starts, site.inputs[0], site.outputs[0]), site.outputs[0])]


@rule("dynamic_update_slice")
def _dynamic_update_slice(site: Site, array: Any, block: Any, *starts: Any) -> Sequence[Any]:
    dims, counts = site.inputs[:2]
    return [placed(array, dims, block, _clamped(starts, dims, counts), counts)]


@rule("split", implied="sizes")
def _split(site: Site, array: Any) -> Sequence[Any]:
    axis = site.params["axis"]
    lengths = [dims[axis] for dims in site.outputs]
    return [taken(array, with_axis((0,) * array.ndim, axis, total(lengths[:place])), dims)
            for place, dims in enumerate(site.outputs)]


@rule("concatenate")
def _concatenate(site: Site, *parts: Any) -> Sequence[Any]:
    """Each part is written over the padding of the one before."""
    axis, shape = site.params["dimension"], rooms(site.outputs[0])
    lengths = [dims[axis] for dims in site.inputs]
    count = next((place + 1 for place, length in enumerate(lengths) if varies(length)), len(parts))
    spare = max((room(length) for length in lengths[count:] if varies(length)), default=0)
    result = resized(lax.concatenate(parts[:count], axis), with_axis(shape, axis, shape[axis] + spare))
    for place in range(count, len(parts)):
        result = lax.dynamic_update_slice_in_dim(result, parts[place], total(lengths[:place]), axis,
                                                 allow_negative_indices=False)
    return [resized(result, shape)]


@rule("pad", sized="padding_config")
def _pad(site: Site, array: Any, fill: Any) -> Sequence[Any]:
    (dims, _), (whole,), config = site.inputs, site.outputs, site.params["padding_config"]
    expect(not any(varies(gap) for _, _, gap in config))
    array = masked(array, dims, [axis for axis, sides in enumerate(config) if sides != (0, 0, 0)], fill)
    sides, starts = [], []
    for size, length, (low, _, gap) in zip(array.shape, rooms(whole), config):
        spread = size + max(size - 1, 0) * gap
        sides.append((length, length, gap) if varies(low) else (low, max(length - spread - low, 0), gap))
        starts.append(length - true(low) if varies(low) else 0)
    return [taken(lax.pad(array, fill, sides), starts, rooms(whole))]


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


def _neutralised(site: Site, array: Any, axes: Iterable[int]) -> Any:
    axes = [axis for axis in axes if varies(site.inputs[0][axis])]
    return masked(array, site.inputs[0], axes, _NEUTRAL[site.primitive.name](array.dtype)) if axes else array


@rule(*(f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or", "xor")), "argmax", "argmin")
def _reduce(site: Site, array: Any) -> Sequence[Any]:
    """Of equal extremes the first is taken, which is never padding."""
    return site.bind(_neutralised(site, array, site.params["axes"]))


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp")
def _accumulate(site: Site, array: Any) -> Sequence[Any]:
    return site.bind(_neutralised(site, array, [site.params["axis"]] * site.params["reverse"]))


@rule("sort")
def _sort(site: Site, *operands: Any) -> Sequence[Any]:
    mask = valid(site.inputs[0], [site.params["dimension"]])
    return site.bind(*operands) if mask is None else site.bind(~mask, *operands,
                                                               num_keys=site.params["num_keys"] + 1)[1:]


@rule("dot_general")
def _dot(site: Site, *operands: Any) -> Sequence[Any]:
    """Both sides are masked, since zero times NaN is NaN."""
    return site.bind(*(masked(array, dims, axes, 0)
                       for array, dims, axes in zip(operands, site.inputs, site.params["dimension_numbers"][0])))


def _sides(size: int, low: Any, outputs: int, stride: int, span: int) -> tuple[int, int]:
    """The padding that gives so many outputs."""
    expect(not varies(low))
    return low, (outputs - 1) * stride + span - size - low


@rule("conv_general_dilated", sized="padding")
def _convolve(site: Site, image: Any, kernel: Any) -> Sequence[Any]:
    params, (image_dims, kernel_dims), (dims,) = site.params, site.inputs, site.outputs
    image_axes, kernel_axes, axes = params["dimension_numbers"]
    _fixed(kernel_dims, kernel_axes[2:])  # a masked tap would still meet the image's infinities
    if params["batch_group_count"] > 1:
        expect(not varies(image_dims[image_axes[0]]) and not varies(kernel_dims[kernel_axes[0]]))
    if params["feature_group_count"] > 1:
        expect(not varies(image_dims[image_axes[1]]) and not varies(kernel_dims[kernel_axes[0]]))
    padding = []
    for place, (axis, sides) in enumerate(zip(image_axes[2:], params["padding"])):
        if any(map(varies, (image_dims[axis], *sides))):
            sides = _sides((image.shape[axis] - 1) * params["lhs_dilation"][place] + 1, sides[0],
                           room(dims[axes[2 + place]]), params["window_strides"][place],
                           (kernel.shape[kernel_axes[2 + place]] - 1) * params["rhs_dilation"][place] + 1)
        padding.append(sides)
    return site.bind(masked(image, image_dims, image_axes[1:], 0), masked(kernel, kernel_dims, kernel_axes[1:2], 0),
                     padding=tuple(padding))


def _windowed(params: dict[str, Any]) -> list[int]:
    """The axes along which a window does more than stand on one element."""
    return [axis for axis, item in enumerate(zip(params["window_dimensions"], params["window_strides"],
                                                 params["padding"])) if item != (1, 1, (0, 0))]


@rule("reduce_window_sum", "reduce_window_max", "reduce_window_min", sized="padding")
def _pool(site: Site, array: Any) -> Sequence[Any]:
    params, padding, shape = site.params, list(site.params["padding"]), list(array.shape)
    expect(set(params["base_dilation"]) <= {1})
    array = _neutralised(site, array, _windowed(params))
    for axis in _windowed(params):
        if any(map(varies, (site.inputs[0][axis], *padding[axis]))):
            low, high = _sides(shape[axis], padding[axis][0], room(site.outputs[0][axis]), params["window_strides"][axis],
                               (params["window_dimensions"][axis] - 1) * params["window_dilation"][axis] + 1)
            padding[axis], shape[axis] = (low, max(high, 0)), shape[axis] + min(high, 0)
    return site.bind(resized(array, shape), padding=tuple(padding))


@rule("select_and_scatter_add")
def _unpool(site: Site, grads: Any, array: Any) -> Sequence[Any]:
    _fixed(site.inputs[1], _windowed(site.params))
    return site.bind(grads, array)


def _confined(indices: Any, mode: Any, limits: Sequence[tuple[Any, Any]]) -> Any:
    """Index vectors as XLA treats them within the true sizes. `limits` has (size, window) for each component."""
    indices = _signed(indices)
    last = jnp.stack([true(size) - true(window) for size, window in limits]).astype(indices.dtype)
    last = lax.expand_dims(last, range(indices.ndim - 1))
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        return jnp.where(indices > last, -1, indices)
    return jnp.clip(indices, 0, last)


@rule("gather", sized="slice_sizes", implied="indices_are_sorted unique_indices")
def _gather(site: Site, array: Any, indices: Any) -> Sequence[Any]:
    dims, sizes, mapped = site.inputs[0], site.params["slice_sizes"], site.params["dimension_numbers"].start_index_map
    _fixed(sizes, mapped)
    expect(all(room(size) or not isinstance(size, Size) for size in sizes))
    if any(varies(dims[axis]) for axis in mapped):
        indices = _confined(indices, site.params["mode"], [(dims[axis], sizes[axis]) for axis in mapped])
    return site.bind(resized(array, list(map(max, array.shape, rooms(sizes)))), indices, slice_sizes=rooms(sizes),
                     indices_are_sorted=False, unique_indices=False)


_SCATTERS: dict[str, Callable[..., Any]] = {
    "scatter": lax.scatter, "scatter-add": lax.scatter_add, "scatter-mul": lax.scatter_mul,
    "scatter-min": lax.scatter_min, "scatter-max": lax.scatter_max}


@rule(*_SCATTERS, implied="indices_are_sorted unique_indices update_jaxpr update_consts")
def _scatter(site: Site, array: Any, indices: Any, updates: Any) -> Sequence[Any]:
    """The updates that are padding get an index outside the array, and are dropped."""
    dims, index_dims, update_dims = site.inputs
    numbers = site.params["dimension_numbers"]
    mapped, gone = numbers.scatter_dims_to_operand_dims, (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    windows = dict(zip((axis for axis in range(len(dims)) if axis not in gone),
                       (update_dims[axis] for axis in numbers.update_window_dims)))
    expect(mapped and all(not varies(size) or size is dims[axis] and axis not in mapped
                          for axis, size in windows.items()))
    mode = site.params["mode"]
    mode = mode if mode == lax.GatherScatterMode.CLIP else lax.GatherScatterMode.FILL_OR_DROP
    indices = _confined(indices, mode, [(dims[axis], windows.get(axis, 1)) for axis in mapped])
    indices = masked(indices, index_dims, range(indices.ndim - 1), -1)
    return [_SCATTERS[site.primitive.name](array, indices, updates, numbers, mode="drop")]


@rule("cond")
def _cond(site: Site, index: Any, *operands: Any) -> Sequence[Any]:
    expect("branches_platforms" not in site.params)
    return lax.switch(index, site.params["branches"], *operands)


@rule("scan", sized="length")
def _scan(site: Site, *operands: Any) -> Sequence[Any]:
    """The loop takes only the true steps."""
    params = site.params
    length, (consts, carried), (body,) = params["length"], params["counts"], params["jaxpr"]
    rows = operands[consts + carried:]

    def step(place: Any, state: tuple[list[Any], list[Any]]) -> tuple[list[Any], list[Any]]:
        place = true(length) - 1 - place if params["reverse"] else place
        results = body(*operands[:consts], *state[0], *(
            lax.dynamic_index_in_dim(item, place, keepdims=False, allow_negative_indices=False) for item in rows))
        return results[:carried], [lax.dynamic_update_index_in_dim(stack, item, place, 0, allow_negative_indices=False)
                                   for stack, item in zip(state[1], results[carried:])]

    stacks = [lax.full(rooms(dims), 0, dtype) for dims, dtype in zip(site.outputs[carried:], body.dtypes[carried:])]
    carry, stacks = lax.fori_loop(true(0), true(length), step, (list(operands[consts:consts + carried]), stacks))
    return [*carry, *stacks]
