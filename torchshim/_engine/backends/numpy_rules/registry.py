"""The table of NumPy rules, and the translation of a program into a function that applies them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from torchshim._engine.backends.xla import clients
from torchshim._engine.ir.program import Equation, Program, jax_settings


class Site(NamedTuple):
    """The shapes and dtypes around one use of a primitive."""

    inputs: Sequence[Any]
    outputs: Sequence[Any]

    @property
    def dtype(self) -> np.dtype:
        """The dtype of the first output."""
        return self.outputs[0].dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the first output."""
        return self.outputs[0].shape


# A rule takes a Site and the primitive's parameters. It returns the function to call on the operands, or None to
# leave this case to XLA. That function must not write to its operands, which may be NumPy scalars.
# A rule names each parameter, in its signature or in `ignores`, so that one which a newer JAX adds is left to XLA.
Rule = Callable[..., Callable[..., Any] | None]

_FRESH = frozenset({"dot_general", "reduce_sum", "reduce_max"})  # like ufuncs, their rules make new arrays
_WORTH_REUSING = 1 << 12  # elements

RULES: dict[str, Rule] = {}
POINTWISE: set[str] = set()  # primitives that treat every element alike, and whose rules broadcast
_IGNORED: dict[str, frozenset[str]] = {}


def rule(*names: str, pointwise: bool = False, ignores: str = "") -> Callable[[Rule], Rule]:
    """Register the NumPy form of some primitives.

    `ignores` lists the parameters that the rule is not given: hints to a compiler, and what the Site already says.
    """

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        _IGNORED.update(dict.fromkeys(names, frozenset(ignores.split())))
        if pointwise:
            POINTWISE.update(names)
        return function

    return register


def is_narrow_float(dtype: np.dtype) -> bool:
    """True for the floats that NumPy computes slowly, inexactly or into another dtype."""
    return dtype.kind in "fV" and dtype.itemsize < 4


def widened(function: Callable[..., Any], site: Site) -> Callable[..., Any]:
    """`function`, computing in float32 where the operands are narrower floats."""
    narrow = [is_narrow_float(aval.dtype) for aval in site.inputs]
    if not any(narrow):
        return function
    return lambda *operands: function(
        *(item.astype(np.float32) if widen else item for item, widen in zip(operands, narrow))).astype(site.dtype)


def _through_xla(equation: Equation) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        clients.require_xla(f"The operation '{equation.primitive.name}'")
        with jax_settings(), jax.default_device(clients.cpu_device()):
            results = [np.asarray(item) for item in equation.bind(*map(np.asarray, operands))]
        return results if equation.primitive.multiple_results else results[0]

    return call


def _through_numpy(program: Program, equation: Equation) -> Callable[..., Any] | None:
    if not is_known(equation):
        return None
    name, aval_of = equation.primitive.name, program.avals.__getitem__
    site = Site(list(map(aval_of, equation.inputs)), list(map(aval_of, equation.outputs)))
    return RULES[name](site, **{key: item for key, item in equation.params.items() if key not in _IGNORED[name]})


def is_known(equation: Equation) -> bool:
    """Whether there is a rule for this primitive with these parameters. Nothing may be assumed of any other."""
    name = equation.primitive.name
    return name in RULES and _takes(name, tuple(equation.params))


def is_pointwise(equation: Equation) -> bool:
    """Whether an equation that was traced on scalars also holds for arrays that broadcast."""
    return equation.primitive.name in POINTWISE and is_known(equation)


@functools.cache
def _takes(name: str, parameters: tuple[str, ...]) -> bool:
    try:
        inspect.signature(RULES[name]).bind(None, **{key: None for key in parameters if key not in _IGNORED[name]})
    except TypeError:
        return False
    return True


def _overwritten(program: Program, functions: Sequence[Any], last_use: dict[int, int]) -> dict[int, int]:
    """For the places of some ufuncs, a large operand that can take the result: it is dead, and has no view."""
    own: set[int] = set()
    found = {}
    for place, (equation, function) in enumerate(zip(program.equations, functions)):
        if function is None or function.__class__ is not np.ufunc and equation.primitive.name not in _FRESH:
            own.difference_update(equation.inputs)
            continue
        result = program.avals[equation.outputs[0]]
        if math.prod(result.shape) >= _WORTH_REUSING:
            own.add(equation.outputs[0])
            for var in equation.inputs if function.__class__ is np.ufunc else ():
                operand = program.avals[var]
                if var in own and last_use[var] == place and (operand.shape, operand.dtype) == (result.shape,
                                                                                                result.dtype):
                    found[place] = var
    return found


@functools.lru_cache(maxsize=4096)
def _defined(source: str) -> Callable[..., Any]:
    scope: dict[str, Any] = {}
    exec(compile(source, __file__, "exec"), scope)  # pylint: disable=exec-used
    return scope["bind"]


def translate(program: Program) -> Callable[..., Sequence[Any]]:
    """A function from NumPy arrays to a list of them. It frees or reuses each intermediate at its last use.

    It is generated, with a line for each primitive: on small arrays a loop over them costs as much as they do.
    Programs that differ only in shapes share their source.
    """
    names = {var: f"a{place}" for place, var in enumerate(program.inputs)}
    bound: dict[str, Any] = {}
    for var, constant in program.constants.items():
        if var not in names:
            names[var] = f"c{len(bound)}"
            bound[names[var]] = constant
    last_use = {var: place for place, equation in enumerate(program.equations) for var in equation.inputs}
    last_use.update(dict.fromkeys(program.outputs, -1))
    lines, functions = [], [_through_numpy(program, equation) for equation in program.equations]
    reused = _overwritten(program, functions, last_use)
    for place, equation in enumerate(program.equations):
        bound[f"f{place}"] = functions[place] or _through_xla(equation)
        operands = ", ".join(map(names.__getitem__, equation.inputs))
        if place in reused:
            operands += f", out={names[reused[place]]}"
        for index, var in enumerate(equation.outputs):
            names[var] = f"v{place}_{index}"
        targets = ", ".join(map(names.__getitem__, equation.outputs))
        lines.append(f"{f'[{targets}]' if equation.primitive.multiple_results else targets} = f{place}({operands})")
        lines += [f"del {names[var]}" for var in dict.fromkeys(equation.inputs)
                  if last_use[var] == place and names[var] not in bound]
    lines.append(f"return [{', '.join(names[var] for var in program.outputs)}]")
    parameters = ", ".join(f"a{place}" for place in range(len(program.inputs)))
    return _defined(f"def bind({', '.join(bound)}):\n def run({parameters}): {'; '.join(lines)}\n return run")(
        *bound.values())
