"""What the elementwise ops share: the dtypes that each family accepts, and gradients given argument by argument."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from torchshim._engine.ir.values import NUMBER, Spec
from torchshim._tensor.definitions import Array
from torchshim._tensor.dtypes import dtype
from torchshim._tensor.promotion import Promotion

_KIND_NAMES = {"b": "bool", "i": "integer", "f": "floating", "c": "complex"}


@dataclasses.dataclass(frozen=True)
class Restricted(Promotion):
    """A promotion whose result must be of certain kinds: "b"ool, "i"nteger, "f"loating or "c"omplex."""

    kinds: str = "bifc"
    numbers_alone: bool = False  # whether it may be called without any tensor

    def dtype_for(self, name: str, specs: Sequence[Spec]) -> dtype:
        if not self.numbers_alone and all(spec.device == NUMBER for spec in specs):
            raise TypeError(f"{name}() needs at least one Tensor, but got only numbers")
        result = super().dtype_for(name, specs)
        if {"u": "i", "V": "f"}.get(result._numpy.kind, result._numpy.kind) not in self.kinds:
            raise NotImplementedError(f"{name} is not implemented for {result}. It takes "
                                      f"{' or '.join(_KIND_NAMES[kind] for kind in self.kinds)} tensors.")
        return result


REAL = Restricted(kinds="if")
REAL_TO_FLOAT = Restricted(to_float=True, kinds="f")
ORDERED = Restricted(widen=False, kinds="bif")
INTEGRAL = Restricted(kinds="bi")
INTEGER = Restricted(kinds="i")
ONLY_FLOAT = Restricted(kinds="f")


def with_slopes(*rules: Callable[..., Array] | None) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Give a JAX function a derivative: for each argument, `rule(tangent, result, *arguments)`, or None for zero."""

    def decorate(function: Callable[..., Array]) -> Callable[..., Array]:
        @functools.wraps(function)
        def positional(*arguments: Array) -> Array:
            return function(*arguments)

        custom = jax.custom_jvp(positional)

        def jvp(arguments: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
            result = custom(*arguments)
            terms = [rule(tangent, result, *arguments) for rule, tangent in zip(rules, tangents)
                     if rule and not isinstance(tangent, SymbolicZero)]
            return result, functools.reduce(operator.add, terms) if terms else jnp.zeros_like(result)

        custom.defjvp(jvp, symbolic_zeros=True)

        @functools.wraps(function)
        def call(*args: Array, **kwargs: Array) -> Array:
            return custom(*args, **kwargs)

        return call

    return decorate


def only(mask: Array, array: Array) -> Array:
    """`array` where `mask` holds and zero elsewhere. Unlike a product with the mask, it also stops NaN and infinity."""
    return jnp.where(mask, array, jnp.zeros_like(array))


def is_integral(array: Array) -> bool:
    """Whether an array holds integers or bools."""
    return array.dtype.kind in "iub"
