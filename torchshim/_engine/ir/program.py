"""Flat lists of JAX primitives: what tracing gives, and what both executors run."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

# These carry a derivative rule of their own, so they stay whole until they are executed.
CUSTOM_CALLS = frozenset({"custom_jvp_call", "custom_vjp_call"})
EXPANDED_CALL = "call_hi_primitive"  # its parameter is an object that holds shapes, and expands into plain primitives
_JAXPRS = (core.Jaxpr, core.ClosedJaxpr)
_INLINED = {"jit": "jaxpr", "pjit": "jaxpr", "closed_call": "call_jaxpr", "core_call": "call_jaxpr"}
# With no parameters but these, they change nothing unless they change the shape.
_IDENTITY_AT_SAME_SHAPE = {"broadcast_in_dim": {"shape", "broadcast_dimensions", "sharding"}, "squeeze": {"dimensions"},
                           "reduce_sum": {"axes", "out_sharding"}, "copy": set()}


class Equation(NamedTuple):
    """One primitive, applied to numbered variables."""

    primitive: Any
    params: dict[str, Any]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def bind(self, *operands: Any) -> Sequence[Any]:
        """Apply the primitive in JAX."""
        results = self.primitive.bind(*operands, **self.primitive.get_bind_params(self.params))
        return results if self.primitive.multiple_results else (results,)


@dataclasses.dataclass
class Program:
    """A straight-line function. `avals` gives the shape and dtype of each numbered variable."""

    avals: list[Any]
    constants: dict[int, Any]
    equations: list[Equation]
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()

    def cut(self, inputs: Sequence[int], outputs: Sequence[int]) -> Program:
        """The part that computes `outputs` when `inputs` are given."""
        given, wanted, kept = set(inputs), set(outputs), []
        for equation in reversed(self.equations):
            if any(var in wanted and var not in given for var in equation.outputs):
                wanted.update(equation.inputs)
                kept.append(equation)
        constants = {var: constant for var, constant in self.constants.items() if var in wanted}
        return Program(self.avals, constants, kept[::-1], tuple(inputs), tuple(outputs))

    def reads(self) -> set[int]:
        """Every variable that an equation or the result uses."""
        return {var for equation in self.equations for var in equation.inputs}.union(self.outputs)

    def evaluate(self, arguments: Sequence[Any], apply: Callable[..., Sequence[Any]] = Equation.bind) -> list[Any]:
        """Run the program in JAX. `apply(equation, *operands)` may replace the way each primitive is applied."""
        env = {**self.constants, **dict(zip(self.inputs, arguments))}
        for equation in self.equations:
            env.update(zip(equation.outputs, apply(equation, *(env[var] for var in equation.inputs))))
        return [env[var] for var in self.outputs]


@contextlib.contextmanager
def jax_settings() -> Iterator[None]:
    """The settings for every call into JAX. They are per thread, so the user's own JAX keeps its defaults."""
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        yield


def trace(function: Callable[..., Sequence[Any]], specs: Sequence[Any]) -> Program:
    """Trace a function from arrays, given by shape and dtype, to a flat sequence of arrays. This starts no backend."""
    with jax_settings():
        closed = jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct(spec.shape, spec.dtype) for spec in specs))
    return from_jaxpr(closed)


def from_jaxpr(jaxpr: Any) -> Program:
    """Flatten a jaxpr, open or closed, with its nested `jit` calls inlined."""
    program = Program([var.aval for var in getattr(jaxpr, "jaxpr", jaxpr).invars], {}, [])
    inputs = tuple(range(len(program.avals)))
    return program.cut(inputs, _inline(program, jaxpr, inputs))


def _inline(program: Program, closed: Any, arguments: Sequence[int]) -> list[int]:
    jaxpr = getattr(closed, "jaxpr", closed)

    def fresh(aval: Any) -> int:
        program.avals.append(aval)
        return len(program.avals) - 1

    def constant(aval: Any, content: Any) -> int:
        var = fresh(aval)
        program.constants[var] = np.asarray(content, aval.dtype)[()]
        return var

    def read(atom: Any) -> int:
        return constant(atom.aval, atom.val) if isinstance(atom, core.Literal) else env[atom]

    env = dict(zip(jaxpr.invars, arguments))
    env.update((var, constant(var.aval, item)) for var, item in zip(jaxpr.constvars, getattr(closed, "consts", ())))
    for eqn in jaxpr.eqns:
        name, inputs = eqn.primitive.name, [read(atom) for atom in eqn.invars]
        if name in _INLINED:
            outputs = _inline(program, eqn.params[_INLINED[name]], inputs)
        elif _is_identity(eqn):
            outputs = inputs
        else:
            outputs = [fresh(var.aval) for var in eqn.outvars]
            program.equations.append(Equation(eqn.primitive, eqn.params, tuple(inputs), tuple(outputs)))
        env.update(zip(eqn.outvars, outputs))
    return [read(atom) for atom in jaxpr.outvars]


def splice(target: Program, program: Program, arguments: Sequence[int]) -> list[int]:
    """Append a program to `target` with its custom calls inlined, and give the variables of its results."""
    env = dict(zip(program.inputs, arguments))

    def fresh(var: int) -> int:
        env[var] = len(target.avals)
        target.avals.append(program.avals[var])
        return env[var]

    target.constants.update((fresh(var), constant) for var, constant in program.constants.items())
    for equation in program.equations:
        inputs = tuple(env[var] for var in equation.inputs)
        if equation.primitive.name in CUSTOM_CALLS:
            env.update(zip(equation.outputs, splice(target, subprograms(equation)[0], inputs)))
        else:
            target.equations.append(equation._replace(inputs=inputs, outputs=tuple(map(fresh, equation.outputs))))
    return [env[var] for var in program.outputs]


def inlined(program: Program) -> Program:
    """The program without custom calls."""
    flat, inputs = Program([program.avals[var] for var in program.inputs], {}, []), range(len(program.inputs))
    return flat.cut(inputs, splice(flat, program, inputs))


def listing(program: Program) -> list[Any]:
    """The equations and the results, in a form that is equal for programs that do the same in the same order."""
    flat = inlined(program)
    names: dict[int, Any] = {var: (item.dtype, item.shape, item.tobytes()) for var, item in flat.constants.items()}
    names.update((var, place) for place, var in enumerate(flat.inputs))
    lines: list[Any] = [[(flat.avals[var].shape, flat.avals[var].dtype) for var in flat.inputs]]
    for equation in flat.equations:
        params = {key: item for key, item in equation.params.items() if key != "weak_type" and not _jaxprs_in(item)}
        lines.append((equation.primitive, params, list(map(listing, subprograms(equation))),
                      [names[var] for var in equation.inputs],
                      [(flat.avals[var].shape, flat.avals[var].dtype) for var in equation.outputs]))
        names.update((var, (len(lines), place)) for place, var in enumerate(equation.outputs))
    return [*lines, [names[var] for var in flat.outputs]]


def _is_identity(eqn: Any) -> bool:
    known = _IDENTITY_AT_SAME_SHAPE.get(eqn.primitive.name)
    return (known is not None and known.issuperset(eqn.params) and len(eqn.invars) == 1
            and eqn.invars[0].aval.ndim == eqn.outvars[0].aval.ndim  # tuples compare their items before their lengths
            and eqn.invars[0].aval.shape == eqn.outvars[0].aval.shape)


def scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    if "num_consts" in params:  # before JAX 0.11
        return params["num_consts"], params["num_carry"]
    consts, carry, _ = params["ft_in"].unpack()
    return len(consts), len(carry)


def subprograms(equation: Equation) -> list[Program]:
    """The bodies of a call, a loop or a conditional."""
    return [from_jaxpr(item) for param in equation.params.values() for item in _jaxprs_in(param)]


def _jaxprs_in(param: Any) -> list[Any]:
    return [item for item in (param if isinstance(param, tuple) else (param,)) if isinstance(item, _JAXPRS)]
