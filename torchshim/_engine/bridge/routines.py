"""Routines: pure functions of arrays that bring their own derivatives, and the settings that they were made under."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.ir.kernels import Function
from torchshim._engine.ir.program import jax_settings
from torchshim._engine.runtime.switches import InForce
from torchshim._engine.transforms.vmap import Axes

Places = tuple[int, ...]

_NO_MESH = jax.sharding.AbstractMesh((), ())
_PRODUCTS = ("dot_general", "conv_general_dilated")


class Settings(NamedTuple):
    """What the user had chosen when a function was called. JAX may ask for its derivatives much later."""

    x64: bool
    precision: str | None  # JAX's default for products
    tf32: tuple[str, ...]  # the primitives that may round their float32 operands on an accelerator

    @classmethod
    def in_force(cls) -> Settings:
        """Those of this thread. JAX's precision counts if it is set, and else torch's switches do."""
        precision, switches = getattr(jax.config, "jax_default_matmul_precision"), InForce.switches
        allowed = ((switches.tf32_products, switches.tf32_convolutions) if precision is None
                   else (precision in ("default", "bfloat16", "high", "tensorfloat32"),) * 2)
        return cls(jax.dtypes.canonicalize_dtype(np.int64) == np.int64, precision,
                   tuple(name for name, flag in zip(_PRODUCTS, allowed) if flag))


@contextlib.contextmanager
def apart_from_jax() -> Iterator[None]:
    """Step out of the user's transforms, mesh and strict modes. Under them the engine would make and keep tracers."""
    with (jax.core.eval_context(), jax.sharding.use_abstract_mesh(_NO_MESH), jax.disable_jit(False),
          jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard")):
        yield


class Routine:
    """A function from arrays to a list of arrays. `results` has the shape and the dtype of each."""

    settings: Settings
    results: Sequence[Any]

    def signature(self) -> Hashable:
        """Equal for routines that compute the same."""
        return self

    def context(self) -> contextlib.AbstractContextManager[Any]:
        """JAX's settings for tracing and lowering it."""
        return jax_settings()

    def lowered(self, lowering: Lowering, axes: Axes, operands: Sequence[Any]) -> Function:
        """The JAX function for one kind of device, mapped over `axes`, for operands of these shapes and dtypes."""
        raise NotImplementedError

    def linear(self, wanted: Places, residuals: bool = True) -> Linear:
        """Its derivative by some operands."""
        raise NotImplementedError


class Linear(NamedTuple):
    """A derivative. `forward` gives a routine's results and then residuals, of which no derivative is ever taken.

    The other routines take the operands, those residuals, and then their own arrays: `push()` takes a tangent for each
    of the operands `moved` and gives one for each of the results `seeds`, and `pull(some of the seeds)` goes back.
    """

    forward: Routine
    moved: Places
    seeds: Places
    push: Callable[[], Routine]
    pull: Callable[[Places], Routine]
