"""The table of NumPy rules, and the translation of a program into a function that applies them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from torchshim._engine import devices
from torchshim._engine.program import Equation, Program, jax_settings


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
Rule = Callable[..., Callable[..., Any] | None]

RULES: dict[str, Rule] = {}
POINTWISE: set[str] = set()  # primitives that treat every element alike, and whose rules broadcast


def rule(*names: str, pointwise: bool = False) -> Callable[[Rule], Rule]:
    """Register the NumPy form of some primitives."""

    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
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
        devices.require_xla(f"The operation '{equation.primitive.name}'")
        with jax_settings(), jax.default_device(devices.jax_device("cpu")):
            results = [np.asarray(item) for item in equation.bind(*map(np.asarray, operands))]
        return results if equation.primitive.multiple_results else results[0]

    return call


def _function_for(program: Program, equation: Equation) -> Callable[..., Any]:
    site = Site([program.avals[var] for var in equation.inputs], [program.avals[var] for var in equation.outputs])
    found = RULES.get(equation.primitive.name)
    return (found and found(site, **equation.params)) or _through_xla(equation)


def translate(program: Program) -> Callable[..., Sequence[Any]]:
    """A function from NumPy arrays to a list of them. It frees each intermediate after its last use."""
    places = {var: place for place, var in enumerate(program.inputs)}
    initial: list[Any] = []
    for var in (*program.constants, *(var for equation in program.equations for var in equation.outputs)):
        if var not in places:
            places[var] = len(program.inputs) + len(initial)
            initial.append(program.constants.get(var))
    steps: list[Any] = []
    later = set(program.outputs)
    for equation in reversed(program.equations):
        last_used = [places[var] for var in {*equation.inputs} - later]
        later.update(equation.inputs)
        targets = [places[var] for var in equation.outputs]
        steps.append((_function_for(program, equation), [places[var] for var in equation.inputs],
                      targets if equation.primitive.multiple_results else targets[0], last_used))
    steps.reverse()
    outputs = [places[var] for var in program.outputs]

    def run(*arguments: Any) -> Sequence[Any]:
        env = [*arguments, *initial]
        for function, reads, target, last_used in steps:
            if len(reads) == 1:
                result = function(env[reads[0]])
            elif len(reads) == 2:
                result = function(env[reads[0]], env[reads[1]])
            else:
                result = function(*[env[place] for place in reads])
            if target.__class__ is int:
                env[target] = result
            else:
                for place, item in zip(target, result):
                    env[place] = item
            for place in last_used:
                env[place] = None
        return [env[place] for place in outputs]

    return run
