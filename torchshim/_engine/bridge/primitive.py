"""The JAX primitive that calls a routine, with its rules for JAX's transforms.

JAX sees a routine whole, and XLA its parts. So ops keep their 64-bit indices under a user's 32 bits, the device's
lowering mends their numerics, and a derivative is the tape's own, with its hooks and hand-written backward passes.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import NamedSharding, PartitionSpec

from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.bridge.lowerings import lowering_for
from torchshim._engine.bridge.routines import Linear, Places, Routine, apart_from_jax
from torchshim._engine.ir.kernels import Function
from torchshim._engine.transforms.vmap import Axes

# Its parameters are the routine, and `axes` and `sizes` for the calls of `jax.vmap` around it, outermost first.
_call = Primitive("torchshim_call")
_call.multiple_results = True


def call(routine: Routine, arrays: Sequence[Any]) -> Sequence[Any]:
    """Apply a routine to JAX's arrays or tracers. In `shard_map`, its results vary wherever an operand does."""
    varying = [jax.typeof(item).manual_axis_type.varying for item in arrays]
    every = frozenset().union(*varying)
    arrays = [item if own == every else jax.lax.pcast(item, tuple(sorted(every - own)), to="varying")
              for item, own in zip(arrays, varying)]
    return _call.bind(*arrays, routine=routine, axes=(), sizes=()) if routine.results else []


@_call.def_abstract_eval
def _results(*operands: Any, routine: Routine, axes: Axes, sizes: Places) -> list[Any]:
    """On a mesh with explicit axes their type says that they are replicated, and the compiler places the rest."""
    del axes
    avals = [jax.core.ShapedArray((*sizes, *item.shape), item.dtype) for item in routine.results]
    like = next((item for item in operands if not item.sharding.mesh.empty), None)
    return avals if like is None else [
        aval.update(sharding=NamedSharding(like.sharding.mesh, PartitionSpec()), manual_axis_type=like.manual_axis_type)
        for aval in avals]


class _Alike:
    """A routine as the key of a cache."""

    def __init__(self, routine: Routine) -> None:
        self.routine, self.signature = routine, routine.signature()

    def __hash__(self) -> int:
        return hash(self.signature)

    def __eq__(self, other: Any) -> bool:
        return self.signature == other.signature


@functools.lru_cache(maxsize=256)
def _jitted(key: _Alike, axes: Axes, sizes: Places) -> Any:
    return jax.jit(functools.partial(_call.bind, routine=key.routine, axes=axes, sizes=sizes))


@_call.def_impl
def _run(*arrays: Any, routine: Routine, axes: Axes, sizes: Places) -> Sequence[Any]:
    with jax.disable_jit(False):
        return _jitted(_Alike(routine), axes, sizes)(*arrays)


def _lower(for_cpu: bool, context: Any, *operands: Any, routine: Routine, axes: Axes, sizes: Places) -> Any:
    given, made = ([jax.core.ShapedArray(aval.shape, aval.dtype) for aval in side]
                   for side in (context.avals_in, context.avals_out))
    lowering = lowering_for(for_cpu, routine.settings, [*sizes, *(size for aval in given for size in aval.shape)])
    outer = jax.dtypes.canonicalize_dtype(np.int64)
    with apart_from_jax(), routine.context():
        inner = context.replace(avals_in=given, avals_out=made, dim_var_values=_sizes_converted(context, outer))
        results = mlir.lower_fun(routine.lowered(lowering, axes, given))(inner, *operands)
    context.set_tokens_out(inner.tokens_out)
    return results


def _sizes_converted(context: Any, outer: np.dtype) -> Sequence[Any]:
    """The values of the symbolic sizes. JAX takes them to be as wide as its present setting says."""
    inner, values = jax.dtypes.canonicalize_dtype(np.int64), context.dim_var_values
    if not values or inner == outer:
        return values
    avals = [jax.core.ShapedArray((), outer)] * len(values)
    with jax.enable_x64(True):
        return mlir.lower_fun(lambda *sizes: [item.astype(inner) for item in sizes])(
            context.replace(avals_in=avals), *values)


mlir.register_lowering(_call, functools.partial(_lower, False))
mlir.register_lowering(_call, functools.partial(_lower, True), platform="cpu")


def _batch(arrays: Sequence[Any], dims: Sequence[int | None], *, routine: Routine, axes: Axes,
           sizes: Places) -> tuple[Sequence[Any], list[int]]:
    size = next(item.shape[dim] for item, dim in zip(arrays, dims) if dim is not None)
    results = _call.bind(*(item if dim is None else jnp.moveaxis(item, dim, 0) for item, dim in zip(arrays, dims)),
                         routine=routine, axes=(tuple(None if dim is None else 0 for dim in dims), *axes),
                         sizes=(size, *sizes))
    return results, [0] * len(results)


batching.primitive_batchers[_call] = _batch


class _Pushed(Routine):
    """`linear.push()`. It is not built if JAX only wants its transpose, as for a gradient."""

    def __init__(self, derivative: Linear) -> None:
        self.derivative, self.settings = derivative, derivative.forward.settings
        self.results = [derivative.forward.results[place] for place in derivative.seeds]

    @functools.cached_property
    def _built(self) -> Routine:
        return self.derivative.push()

    def signature(self) -> Hashable:
        return self._built.signature()

    def context(self) -> Any:
        return self._built.context()

    def lowered(self, lowering: Lowering, axes: Axes, operands: Sequence[Any]) -> Function:
        return self._built.lowered(lowering, axes, operands)

    def linear(self, wanted: Places, residuals: bool = True) -> Linear:
        return self._built.linear(wanted, residuals)


def _is_zero(item: Any) -> bool:
    return isinstance(item, ad.Zero) or item.dtype == jax.dtypes.float0


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, routine: Routine, axes: Axes,
         sizes: Places) -> tuple[Sequence[Any], list[Any]]:
    linear = routine.linear(tuple(place for place, item in enumerate(tangents) if not _is_zero(item)))
    computed = _call.bind(*primals, routine=linear.forward, axes=axes, sizes=sizes)
    results, residuals = computed[:len(routine.results)], computed[len(routine.results):]
    pushed = {}
    if linear.moved and linear.seeds:
        levels = tuple((*level, *[0] * len(residuals), *(level[place] for place in linear.moved)) for level in axes)
        pushed = dict(zip(linear.seeds, _call.bind(*primals, *residuals, *(tangents[place] for place in linear.moved),
                                                   routine=_Pushed(linear), axes=levels, sizes=sizes)))
    return results, [pushed[place] if place in pushed else ad.Zero(jax.typeof(item).to_tangent_aval())
                     for place, item in enumerate(results)]


ad.primitive_jvps[_call] = _jvp


def _transpose(cotangents: Sequence[Any], *operands: Any, routine: Routine, axes: Axes, sizes: Places) -> list[Any]:
    unknown = tuple(place for place, item in enumerate(operands) if ad.is_undefined_primal(item))
    if isinstance(routine, _Pushed) and unknown[0] >= (first := len(operands) - len(routine.derivative.moved)):
        linear, known, places = routine.derivative, operands[:first], tuple(range(first, len(operands)))
        given, levels = dict(zip(linear.seeds, cotangents)), [level[:first] for level in axes]
    else:  # the user says that it is linear, so its derivative is the same everywhere
        linear, given, levels = routine.linear(unknown, False), dict(enumerate(cotangents)), list(axes)
        known, places = tuple(ad.zeros_like_aval(item.aval) if place in unknown else item
                              for place, item in enumerate(operands)), linear.moved
    seeds = tuple(place for place in linear.seeds if not _is_zero(given[place]))
    found: dict[int, Any] = {}
    if seeds and places:
        found.update(zip(places, _call.bind(*known, *map(given.__getitem__, seeds), routine=linear.pull(seeds),
                                            axes=tuple((*level, *[0] * len(seeds)) for level in levels), sizes=sizes)))
    return [_gradient_for(operands[place].aval, found[place], [level[place] for level in axes])
            if place in unknown and place in found else None for place in range(len(operands))]


def _gradient_for(aval: Any, gradient: Any, varying: Sequence[int | None]) -> Any:
    """A gradient, summed over the examples that share its operand, and sharded as that is."""
    if shared := tuple(axis for axis, item in enumerate(varying) if item is None):
        gradient = gradient.sum(shared)
    sharding = aval.to_ct_aval().sharding
    return gradient if jax.typeof(gradient).sharding.spec == sharding.spec else jax.sharding.reshard(gradient, sharding)


ad.primitive_transposes[_call] = _transpose
