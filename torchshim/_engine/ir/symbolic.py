"""Kernels traced once with symbols for their sizes, so that a new shape costs a substitution and no tracing.

Sizes that are equal share a symbol, and 0 and 1 stay as they are. An op's comparisons of two sizes, and of a size with
0 or 1, therefore come out as they would on the numbers. JAX refuses any other comparison but `==`, which it answers
with False: so each op must say that it makes none of that kind.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import export

from torchshim._engine.backends.numpy_rules import is_known
from torchshim._engine.ir.kernels import Check, Function, ProgramKernel, TracedCheck, trace_with_checks
from torchshim._engine.ir.program import EXPANDED_CALL, Equation, Program, inlined, subprograms
from torchshim._engine.ir.values import Spec

MOST_SYMBOLS = 10
_NAMES = [f"size_{index}" for index in range(MOST_SYMBOLS)]
_OPERATIONS = {"floordiv": int.__floordiv__, "mod": int.__mod__, "max": max, "min": min}


class _Aval(NamedTuple):
    shape: tuple[Any, ...]
    dtype: np.dtype


def pattern_of(specs: Sequence[Spec], fixed: Collection[int]) -> tuple[tuple[Any, ...], tuple[int, ...]]:
    """The specs with ~n in place of the n-th distinct size, other than the `fixed` ones; and those sizes."""
    symbols: dict[int, int] = {}
    pattern = tuple((tuple(size if size < 2 or size in fixed else symbols.setdefault(size, ~len(symbols))
                           for size in spec.shape), spec.dtype, spec.device) for spec in specs)
    return pattern, tuple(symbols)


@functools.cache
def _symbols() -> Sequence[Any]:
    return export.symbolic_shape(", ".join(_NAMES))


@functools.cache
def _formula(size: Any) -> Callable[..., int]:
    source = f"lambda {', '.join(f'{name}=0' for name in _NAMES)}: {str(size).replace('^', '**')}"
    return eval(source, dict(_OPERATIONS))  # pylint: disable=eval-used


def _filler(item: Any) -> Callable[[Sequence[int]], Any] | None:
    """A function from the sizes to `item` with them put in; None if it has no symbol."""
    if export.is_symbolic_dim(item):
        formula = _formula(item)
        return lambda sizes: formula(*sizes)
    fillers = list(map(_filler, item)) if isinstance(item, (tuple, list)) else []
    if not any(fillers):
        return None
    build = getattr(item, "_make", tuple)
    return lambda sizes: build([part if fill is None else fill(sizes) for part, fill in zip(item, fillers)])


def _flattened(program: Program) -> Program:
    """The program with its custom calls written out."""
    flat = inlined(program)
    if any(_filler(aval.shape) for item in flat.equations for body in subprograms(item) for aval in body.avals):
        raise NotImplementedError("a loop over symbolic sizes")
    for equation in flat.equations:
        name = equation.primitive.name
        if name == EXPANDED_CALL or name != "dim_as_value" and not is_known(equation):
            raise NotImplementedError(f"a parameter of {name} may hold a size where it cannot be replaced")
    return flat


class Template:
    """A program over symbolic sizes, with its checks."""

    def __init__(self, name: str, program: Program, checks: Sequence[TracedCheck] = (),
                 source: Function | None = None) -> None:
        self.name, self.program, self.source = name, program, source
        self.checks = [(Template(f"check of {name}", check.program), check) for check in checks]
        self.derivatives: dict[Any, Any] = {}
        self._flat = flat = _flattened(program)
        distinct: dict[_Aval, int] = {}
        self._kinds = [distinct.setdefault(_Aval(aval.shape, aval.dtype), len(distinct)) for aval in flat.avals]
        self._avals = [(aval, _filler(aval.shape)) for aval in distinct]
        self._equations = [(equation, {key: fill for key, item in equation.params.items() if (fill := _filler(item))})
                           for equation in flat.equations]

    @classmethod
    def traced(cls, name: str, function: Function, pattern: Sequence[Any]) -> Template:
        """Trace a JAX function on inputs that follow a pattern."""
        inputs = [_Aval(tuple(_symbols()[~size] if size < 0 else size for size in shape), dtype)
                  for shape, dtype, _ in pattern]
        return cls(name, *trace_with_checks(function, inputs), function)

    def program_at(self, sizes: Sequence[int]) -> Program:
        """The primitives, with numbers for the symbols."""
        flat, equations = self._flat, []
        kinds = [aval if fill is None else _Aval(fill(sizes), aval.dtype) for aval, fill in self._avals]
        avals, constants = [kinds[kind] for kind in self._kinds], dict(flat.constants)
        for equation, fillers in self._equations:
            if equation.primitive.name == "dim_as_value":
                size = fillers["dim"](sizes) if fillers else equation.params["dim"]
                constants[equation.outputs[0]] = avals[equation.outputs[0]].dtype.type(size)
            elif fillers:
                params = {**equation.params, **{key: fill(sizes) for key, fill in fillers.items()}}
                equations.append(Equation(equation.primitive, params, equation.inputs, equation.outputs))
            else:
                equations.append(equation)
        return Program(avals, constants, equations, flat.inputs, flat.outputs)


class SizedKernel(ProgramKernel):
    """A template at given sizes."""

    def __init__(self, template: Template, sizes: Sequence[int], inputs: Sequence[Spec], device: str) -> None:
        super().__init__(template.name, template.program_at(sizes), inputs, device)
        self.template, self.sizes = template, sizes
        for test, check in template.checks:
            kernel = SizedKernel(test, sizes, [inputs[index] for index in check.reads], device)
            message = re.sub(r"size_(\d)", lambda match: str(sizes[int(match[1])]), check.message)
            self.checks += (Check(kernel, check.reads, check.error, message),)
