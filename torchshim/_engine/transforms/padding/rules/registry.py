"""The table of rules, and what a rule is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir.program import Equation
from torchshim._engine.transforms.padding.sizes import Dims, expect, varies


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
    """`sized` names the parameters whose integers may vary. `implied` ones follow from shapes, and are not given."""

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


def expect_fixed(dims: Dims, axes: Iterable[int]) -> None:
    """Give up on padding if one of these axes varies."""
    expect(not any(varies(dims[axis]) for axis in axes))
