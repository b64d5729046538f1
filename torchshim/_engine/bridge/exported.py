"""Functions as StableHLO, through `jax.export`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax import export

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


class Exported:
    """A function from arrays to a list of arrays, for every platform that has its ops."""

    def __init__(self, function: export.Exported) -> None:
        self._function = function
        self.call, self.text = function.call, function.mlir_module
        self.differentiable = function.has_vjp()

    def serialized(self, with_gradient: bool) -> bytes:
        """The bytes that `jax.export.deserialize` reads."""
        with jax.enable_x64(True):
            return bytes(self._function.serialize(vjp_order=int(with_gradient)))

    @classmethod
    def deserialized(cls, data: bytes) -> Exported:
        """The way back from `serialized`."""
        with jax.enable_x64(True):
            return cls(export.deserialize(bytearray(data)))


def symbolic_shapes(shapes: Sequence[Sequence[int | str]], constraints: Sequence[str]) -> list[tuple[Any, ...]]:
    """Shapes in which each expression has become a symbol of JAX."""
    scope = export.SymbolicScope(constraints)
    return [tuple(export.symbolic_shape(", ".join(map(str, shape)), scope=scope)) for shape in shapes]


def exported(function: Callable[..., Any], shapes: Sequence[Sequence[Any]], dtypes: Sequence[Any]) -> Exported:
    """Trace and lower a function with all dtypes as they are."""
    with jax.enable_x64(True):
        jitted, operands = jax.jit(function), list(map(jax.ShapeDtypeStruct, shapes, dtypes))
        jitted.trace(*operands)
        try:
            return Exported(export.export(jitted, platforms=_PLATFORMS)(*operands))
        except NotImplementedError:  # some platform lacks one of its ops
            return Exported(export.export(jitted)(*operands))
