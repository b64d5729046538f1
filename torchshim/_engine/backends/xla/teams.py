"""Programs that several processes run together, each on a device and on arrays of its own."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from torchshim._engine.backends.xla.compilation import Target
from torchshim._engine.ir.program import jax_settings
from torchshim._engine.ir.values import Spec

AXIS = "ranks"
_OPTIONS = {"xla_gpu_shard_autotuning": False,  # or compiling would wait for the other processes
            "xla_gpu_enable_latency_hiding_scheduler": True}

Team = tuple[Any, ...]  # JAX's device of each process


class Exchange(NamedTuple):
    """`function(size, *statics, arrays)` gives arrays, by collectives over `AXIS`. All of a team run the same one.

    XLA crashes on a program of a mesh that takes or gives an empty array, so those are left out of both.
    """

    function: Callable[..., Sequence[Any]]
    statics: tuple[Any, ...]
    inputs: tuple[Spec, ...]
    team: Team

    def whole(self, *arrays: Any) -> Sequence[Any]:
        """All results, from all inputs."""
        return self.function(len(self.team), *self.statics, arrays)

    def apply(self, arrays: Sequence[Any]) -> list[Any]:
        """The results that are not empty, from the inputs that are not."""
        given = iter(arrays)
        results = self.whole(*(next(given) if spec.size else jnp.zeros(spec.shape, spec.dtype) for spec in self.inputs))
        return [item for item in results if item.size]


@functools.lru_cache(maxsize=1024)
def outputs_of(exchange: Exchange) -> list[Any]:
    """The shape and dtype of each result."""
    with jax_settings():
        return jax.make_jaxpr(exchange.whole, axis_env=[(AXIS, len(exchange.team))])(
            *(jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in exchange.inputs)).out_avals


class Ending(NamedTuple):
    """An exchange at the end of a program, whose results follow the program's own.

    `places` has, for each input that is not empty, its place among those, or None if it is a further argument.
    """

    exchange: Exchange
    places: tuple[int | None, ...]

    @property
    def further(self) -> list[Spec]:
        """The specs of the further arguments."""
        specs = (spec for spec in self.exchange.inputs if spec.size)
        return [spec for spec, place in zip(specs, self.places) if place is None]

    def after(self, step: Callable[..., list[Any]], *arguments: Any) -> list[Any]:
        """Apply a step, whose last result stays the last, and then the exchange."""
        own = len(arguments) - len(self.further)
        (*results, alarm), further = step(*arguments[:own]), iter(arguments[own:])
        for place in dict.fromkeys(self.places):
            if place is not None:  # so that what is sent is the very array that the first run's check sees
                results[place] = jax.lax.optimization_barrier(results[place])
        operands = [next(further) if place is None else results[place] for place in self.places]
        return [*results, *self.exchange.apply(operands), alarm]


def target_for(team: Team, target: Target) -> Target:
    """What to compile a team's program for, given this process's own target."""
    return target._replace(options={**target.options, **_OPTIONS}, mesh=Mesh(np.array(team), (AXIS,)))


def on_mesh(function: Callable[..., Any], mesh: Any) -> Callable[..., Any]:
    """A function of one process's arrays, as one of a mesh. They pass for replicated, which keeps their shapes."""
    return jax.shard_map(function, mesh=mesh, in_specs=PartitionSpec(), out_specs=PartitionSpec(), check_vma=False)
