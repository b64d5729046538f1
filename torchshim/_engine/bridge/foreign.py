"""A function that was written in JAX, as a routine. It computes what `jax.jit` would, under the user's settings."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.bridge.arrays import is_key, is_tracer
from torchshim._engine.bridge.primitive import call
from torchshim._engine.bridge.routines import Linear, Places, Routine, Settings, apart_from_jax
from torchshim._engine.ir.casts import is_inexact
from torchshim._engine.ir.kernels import Function, require
from torchshim._engine.ir.values import Shape
from torchshim._engine.transforms.vmap import Axes, over_levels


class Form(NamedTuple):
    """What a function is traced for. A `weak` array stands for a Python number."""

    shape: Shape
    dtype: np.dtype
    weak: bool = False


class Foreign(Routine):
    """The function is traced once. It gives a tree of arrays, whose structure is `tree`."""

    def __init__(self, function: Callable[..., Any], operands: Sequence[Form], settings: Settings) -> None:
        def with_plain_keys(*arrays: Any) -> Any:
            return jax.tree.map(lambda item: jax.random.key_data(item) if is_key(item) else item, function(*arrays))

        self.settings = settings
        with apart_from_jax(), self.context():
            self.operands = [item._replace(dtype=jax.dtypes.canonicalize_dtype(item.dtype)) for item in operands]
            closed, shapes = jax.make_jaxpr(with_plain_keys, return_shape=True)(
                *(jax.ShapeDtypeStruct(item.shape, item.dtype, weak_type=item.weak) for item in self.operands))
        if any(map(is_tracer, closed.consts)):
            raise TypeError("as_torch() got a function that closes over a tracer of JAX. Pass that as an argument.")
        self.results, self.tree = jax.tree.flatten(shapes)
        self._function = jaxpr_as_fun(closed)

    @contextlib.contextmanager
    def context(self) -> Iterator[None]:
        with jax.enable_x64(self.settings.x64), jax.default_matmul_precision(self.settings.precision):
            yield

    def lowered(self, lowering: Lowering, axes: Axes, operands: Sequence[Any]) -> Function:
        return over_levels(self._function, axes)

    def in_kernel(self, arrays: Sequence[Any], widened: bool) -> tuple[Any, ...]:
        """Inside an op: the results for arrays that may have 64 bits. Those of int32 can be `widened`."""
        narrow = [item.astype(form.dtype) for item, form in zip(arrays, self.operands)]
        for given, item in zip(arrays, narrow):
            if given.dtype != item.dtype and not is_inexact(item.dtype):
                require(item.astype(given.dtype) == given, OverflowError, "a function of JAX was given the integer {}, "
                        "which does not fit in its 32 bits. Set jax_enable_x64.", given)
        return tuple(item.astype(np.int64) if widened and item.dtype == np.int32 else item
                     for item in call(self, narrow))

    def linear(self, wanted: Places, residuals: bool = True) -> Linear:
        """It keeps no residuals. Where both passes are in one program, XLA merges what they share."""
        count = len(self.operands)
        seeds = tuple(place for place, item in enumerate(self.results) if is_inexact(item.dtype))

        def restricted(arrays: Sequence[Any], chosen: Places, *varied: Any) -> list[Any]:
            replaced = dict(zip(wanted, varied))
            results = self._function(*(replaced.get(*item) for item in enumerate(arrays[:count])))
            return [results[place] for place in chosen]

        def push(*arrays: Any) -> Any:
            varied = tuple(arrays[place] for place in wanted)
            return jax.jvp(functools.partial(restricted, arrays, seeds), varied, arrays[count:])[1]

        def pull(chosen: Places, *arrays: Any) -> Any:
            varied = (arrays[place] for place in wanted)
            return jax.vjp(functools.partial(restricted, arrays, chosen), *varied)[1](list(arrays[count:]))

        def traced(function: Function, more: Sequence[Any]) -> Routine:
            return Foreign(function, [*self.operands, *(Form(item.shape, item.dtype) for item in more)], self.settings)

        return Linear(self, wanted, seeds, lambda: traced(push, [self.operands[place] for place in wanted]),
                      lambda chosen: traced(functools.partial(pull, chosen), [self.results[place] for place in chosen]))
