"""Running the shares of a graph side by side, each on a CPU client with one thread."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine import building, costs, devices, fusion, lowering, shares
from torchshim._engine.graph import Graph
from torchshim._engine.program import Program

Unpack = Callable[[Sequence[Any]], list[Any]]  # from a program's arguments to the graph's inputs


def plan_for(graph: Graph, program: Program) -> shares.Plan | None:
    """How to deal out the program of a graph, if that pays."""
    count = devices.core_count()
    plan = shares.choose(program, count) if devices.on_host(graph.device) and costs.may_share(
        graph.cost(), count) else None
    return plan if plan and devices.core_device(0) else None


class Crew:
    """The compiled shares of a plan. What they give is passed to the graph's own program, which computes the tail."""

    def __init__(self, plan: shares.Plan, signature: building.Signature, unpack: Unpack, persist: bool) -> None:
        handed, self.tail = plan.tail()
        self.plan = plan
        # Passing an array from one client to another takes longer than copying a small one, so those go together.
        bundles = collections.defaultdict(list)
        for var in handed:
            aval = plan.program.avals[var]
            bundles[var if fusion.is_large(plan.share_shape(var)) else None, aval.dtype].append(var)
        self.handed, self.bundles = handed, list(bundles.values())
        self.signature = plan.count * [((sum(map(self._size, group)),), dtype) for (_, dtype), group in bundles.items()]

        def one_share(share: Any, *arguments: Any) -> list[Any]:
            parts = dict(zip(handed, plan.emit(share, unpack(arguments), [(var, plan.splits[var]) for var in handed])))
            return [jnp.concatenate([jnp.ravel(parts[var]) for var in bundle]) for bundle in self.bundles]

        cores = list(map(devices.core_device, range(plan.count)))
        self.built = building.build(one_share, [((), np.int32), *signature], cores, persist)

    def _size(self, var: int) -> int:
        return math.prod(self.plan.share_shape(var))

    def run(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Compute every share, and wait for them. The arrays are passed as they lie in memory."""
        with jax.enable_x64(True):
            started = [member(np.int32(share), *arguments) for share, member in enumerate(self.built.copies)]
        return list(map(np.asarray, itertools.chain(*started)))

    def emit_tail(self, inputs: Sequence[Any], results: Sequence[Any]) -> list[Any]:
        """Trace the graph's outputs, from its inputs and what `run` gives."""
        parts = collections.defaultdict(list)
        for bundle, array in zip(itertools.cycle(self.bundles), results):
            for var, part in zip(bundle, lax.split(array, list(map(self._size, bundle)))):
                parts[var].append(part.reshape(self.plan.share_shape(var)))
        joined = [self.plan.joined(var, parts[var]) for var in self.handed]
        return lowering.emit(self.tail, [*inputs, *joined], cpu=True)
