"""The table of NumPy rules, and the translation of a program into a function that applies them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.export
import numpy as np

from torchshim._engine.backends.xla import clients
from torchshim._engine.ir.program import Equation, Program, jax_settings
from torchshim._engine.ir.values import WORTH_ALIGNING, aligned_empty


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
# Their rules read no size from the Site.
_ANY_SIZE = frozenset({"transpose", "rev", "concatenate", "stack", "reduce_max", "reduce_min", "reduce_or",
                       "reduce_and", "argmax", "argmin", "cumsum", "sort"})
_WORTH_REUSING = 1 << 12  # elements
_BFLOAT16 = np.dtype(jax.numpy.bfloat16)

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


def as_float32(array: Any) -> Any:
    """`array.astype(np.float32)`. bfloat16 is the upper half of that, and NumPy shifts faster than it converts."""
    if array.dtype == _BFLOAT16 and array.size >= _WORTH_REUSING:
        lasting = array.nbytes >= WORTH_ALIGNING and array.flags.c_contiguous  # it may be a weight
        bits = aligned_empty(array.shape, np.uint32) if lasting else None
        return np.left_shift(array.view(np.uint16), 16, out=bits, dtype=np.uint32).view(np.float32)
    return array.astype(np.float32)


def widened(function: Callable[..., Any], site: Site) -> Callable[..., Any]:
    """`function`, computing in float32 where the operands are narrower floats."""
    narrow = [is_narrow_float(aval.dtype) for aval in site.inputs]
    if not any(narrow):
        return function
    return lambda *operands: function(
        *(as_float32(item) if widen else item for item, widen in zip(operands, narrow))).astype(site.dtype)


def _through_xla(equation: Equation) -> Callable[..., Any]:
    def call(*operands: Any) -> Any:
        clients.require_xla(f"The operation '{equation.primitive.name}'")
        with jax_settings(), jax.default_device(clients.cpu_device()):
            results = [np.asarray(item) for item in equation.bind(*map(np.asarray, operands))]
        return results if equation.primitive.multiple_results else results[0]

    return call


def function_for(equation: Equation, avals: Sequence[Any]) -> Callable[..., Any]:
    """What computes an equation from NumPy arrays: its rule, or else XLA."""
    name, params, function = equation.primitive.name, equation.params, None
    if name in RULES and (taken := _taken(name, tuple(params))) is not None:
        site = Site([avals[var] for var in equation.inputs], [avals[var] for var in equation.outputs])
        function = RULES[name](site, **{key: params[key] for key in taken}) if taken else RULES[name](site)
    return function or _through_xla(equation)


def is_known(equation: Equation) -> bool:
    """Whether there is a rule for this primitive with these parameters. Nothing may be assumed of any other."""
    name = equation.primitive.name
    return name in RULES and _taken(name, tuple(equation.params)) is not None


def is_pointwise(equation: Equation) -> bool:
    """Whether an equation that was traced on scalars also holds for arrays that broadcast."""
    return equation.primitive.name in POINTWISE and is_known(equation)


def serves_all_shapes(equation: Equation) -> bool:
    """Whether the function for an equation is the same at any other sizes."""
    name = equation.primitive.name
    return name in POINTWISE and name != "bitcast_convert_type" or name in _ANY_SIZE


@functools.cache
def _taken(name: str, parameters: tuple[str, ...]) -> list[str] | None:
    """Those of a primitive's parameters that its rule is given. None if the rule does not know them."""
    taken = [key for key in parameters if key not in _IGNORED[name]]
    try:
        inspect.signature(RULES[name]).bind(None, **dict.fromkeys(taken))
    except TypeError:
        return None
    return taken


def _is_large(shape: Sequence[Any]) -> bool:
    """A shape with a symbol may be."""
    return any(map(jax.export.is_symbolic_dim, shape)) or math.prod(shape) >= _WORTH_REUSING


def _overwritten(program: Program, functions: Sequence[Any], last_use: dict[int, int]) -> dict[int, int]:
    """For the places of some ufuncs, a large operand that can take the result: it is dead, and has no view."""
    own: set[int] = set()
    found = {}
    for place, (equation, function) in enumerate(zip(program.equations, functions)):
        if function.__class__ is not np.ufunc and not (equation.primitive.name in _FRESH and is_known(equation)):
            own.difference_update(equation.inputs)
            continue
        result = program.avals[equation.outputs[0]]
        if _is_large(result.shape):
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
    """A function from NumPy arrays to a list of them. It frees or reuses each intermediate at its last use."""
    functions = [function_for(equation, program.avals) for equation in program.equations]
    return binder(program, list(program.constants), functions)(*program.constants.values(), *functions)


def binder(program: Program, constants: Sequence[int], functions: Sequence[Any]) -> Callable[..., Any]:
    """What gives a program's NumPy form, from the values of its constants and then the functions of its equations.

    That is generated, with a line for each primitive: on small arrays a loop over them costs as much as they do.
    Programs that differ only in shapes share their source. Of `functions`, only the ufuncs need be known yet.
    """
    bound = [f"c{place}" for place in range(len(constants))]
    names = {**dict(zip(constants, bound)), **{var: f"a{place}" for place, var in enumerate(program.inputs)}}
    last_use = {var: place for place, equation in enumerate(program.equations) for var in equation.inputs}
    last_use.update(dict.fromkeys(program.outputs, -1))
    lines, reused = [], _overwritten(program, functions, last_use)
    for place, equation in enumerate(program.equations):
        bound.append(f"f{place}")
        operands = ", ".join(map(names.__getitem__, equation.inputs))
        if place in reused:
            operands += f", out={names[reused[place]]}"
        for index, var in enumerate(equation.outputs):
            names[var] = f"v{place}_{index}"
        targets = ", ".join(map(names.__getitem__, equation.outputs))
        lines.append(f"{f'[{targets}]' if equation.primitive.multiple_results else targets} = f{place}({operands})")
        lines += [f"del {names[var]}" for var in dict.fromkeys(equation.inputs)
                  if last_use[var] == place and not names[var].startswith("c")]
    lines.append(f"return [{', '.join(names[var] for var in program.outputs)}]")
    parameters = ", ".join(f"a{place}" for place in range(len(program.inputs)))
    return _defined(f"def bind({', '.join(bound)}):\n def run({parameters}): {'; '.join(lines)}\n return run")
