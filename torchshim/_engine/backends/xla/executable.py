"""A segment as one XLA program: which inputs it packs and overwrites, and how it is launched."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine.backends.xla import compilation, private, teams
from torchshim._engine.backends.xla.lowering import Order
from torchshim._engine.backends.xla.scalars import split
from torchshim._engine.ir.program import Equation, Program, splice
from torchshim._engine.ir.segments import Segment
from torchshim._engine.ir.values import HOST_TYPES, Spec, as_host
from torchshim._engine.runtime.switches import Switches


class Request(NamedTuple):
    """All that decides a program. Slots are the segment's.

    A `provisional` program takes the alarm of the launch before it, and leaves its donated inputs as they were if that
    one or its own rings.
    """

    segment: Segment
    outputs: tuple[int, ...]  # JAX pairs donated inputs with outputs of their shape in order, so their successors lead
    loose: frozenset[int]  # the outputs that only other segments read, whose axes may lie in any order
    donated: tuple[int, ...]
    kept: tuple[int, ...]
    scalars: tuple[int, ...]  # the inputs that are passed together
    orders: tuple[tuple[int, Order], ...]  # of the inputs that were left loose
    provisional: bool
    backend: Any
    device: Any
    switches: Switches
    ending: teams.Ending | None = None


class Executable:
    """A program whose compilation has been started. It gives its outputs, and then whether a guard has failed."""

    def __init__(self, request: Request, target: compilation.Target, persist: bool) -> None:
        self.request, self.target = request, target
        self.specs = request.segment.specs()
        self.tried = False  # whether it has run, and stood the check
        self.orders: dict[int, Order] = {}  # of the outputs whose axes are not in order
        program = _flattened(request, self.specs, target.lowering.worth_storing(request.segment.nodes, request.outputs))
        program, self.packer = split(program, len(request.scalars))
        orders = dict(request.orders)
        signature = [(_arranged(self.specs[slot], orders.get(slot)), self.specs[slot].dtype)
                     for slot in (*request.donated, *request.kept)]
        signature += self.packer.signature + [((), np.dtype(bool))] * request.provisional
        # The function must not refer to this object, or JAX's caches would keep the machine code.
        step = functools.partial(_step, request, target.lowering, program, len(self.packer.signature), self.orders)
        if request.ending is not None:
            step = functools.partial(request.ending.after, step)
            signature += [(spec.shape, spec.dtype) for spec in request.ending.further]
        self.job = self._compile(step, signature, persist)

    def _compile(self, step: Any, signature: compilation.Signature, persist: bool) -> Any:
        target, ending = self.target, self.request.ending
        if ending is not None:
            target = teams.target_for(ending.exchange.team, target)
            step = teams.on_mesh(step, target.mesh)
        return compilation.Job(step, signature, target, persist, len(self.request.donated))

    def finish(self) -> None:
        """Wait for the end of the compilation, and raise its error if it has one."""
        self.job.finish()

    def packed(self, scalars: Sequence[Any]) -> list[np.ndarray] | None:
        """The arrays that carry the scalars. None leaves this run to the cold path."""
        return self.packer.packed(list(map(as_host, scalars)))

    def launch(self, arguments: Sequence[Any]) -> Sequence[Any]:
        """Start the program, with 64-bit types switched on. The last alarm comes last, if it is provisional."""
        return self.job.compiled(*arguments) if self.request.ending is None else self._launch_together(arguments)

    def _launch_together(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return private.run_own_part(self.job.compiled, [
            jax.device_put(item, self.target.device) if isinstance(item, HOST_TYPES) else item for item in arguments])


def _arranged(spec: Spec, order: Order | None) -> tuple[int, ...]:
    return spec.shape if order is None else tuple(spec.shape[axis] for axis in order)


def _reads_varied_scalars(request: Request) -> bool:
    scalars = set(request.scalars)
    uses = {(kernel, *filter(scalars.__contains__, reads)) for kernel, reads, _ in request.segment.nodes}
    return len(uses) > len({use[0] for use in uses})


def _step(request: Request, lowering: Any, program: Program, packs: int, orders: dict[int, Order],
          *arguments: Any) -> list[Any]:
    apart, given, count = (*request.donated, *request.kept), dict(request.orders), len(request.outputs)
    inputs = [lowering.held(array, given.get(slot)) for slot, array in zip(apart, arguments)]
    varied = _reads_varied_scalars(request)
    inputs += [item for array in arguments[len(apart):][:packs] for item in lowering.unpacked(array, varied)]
    values, results = lowering.emit_held(program, inputs), []
    for slot, value in zip(request.outputs, values):
        array, order = lowering.parts(value) if slot in request.loose else (lowering.plain(value), None)
        results.append(array)
        if order is not None:
            orders[slot] = order
    alarm = functools.reduce(jnp.logical_or, (jnp.any(lowering.plain(mask)) for mask in values[count:]),
                             arguments[-1] if request.provisional else jnp.asarray(False))
    for place in range(len(request.donated) if request.provisional else 0):
        results[place] = jnp.where(alarm, arguments[place], results[place])
    return [*results, alarm]


def _flattened(request: Request, specs: dict[int, Spec], stored: Collection[int]) -> Program:
    """The nodes as one program. After the outputs, it gives each guard's mask of bad elements."""
    inputs = (*request.donated, *request.kept, *request.scalars)
    program = Program([jax.core.ShapedArray(specs[slot].shape, specs[slot].dtype) for slot in inputs], {}, [])
    variables, masks = {slot: var for var, slot in enumerate(inputs)}, []
    for kernel, reads, first in request.segment.nodes:
        operands = [variables[slot] for slot in reads]
        masks += [splice(program, test.program, [operands[index] for index in used])[0]
                  for slot, test, used in request.segment.tests if slot == first]
        for slot, var in enumerate(splice(program, kernel.program, operands), first):
            if slot in stored:
                program.equations.append(Equation(jax.lax.optimization_barrier_p, {"stored": True}, (var,),
                                                  (len(program.avals),)))
                program.avals.append(program.avals[var])
            variables[slot] = len(program.avals) - 1 if slot in stored else var
    return program.cut(range(len(inputs)), [*map(variables.__getitem__, request.outputs), *masks])
