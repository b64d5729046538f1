"""A check on values for the layers above the ops, which does not make them wait for those values."""

from __future__ import annotations

import jax.numpy as jnp

from torchshim._engine.kernels import require
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel


@kernel(None, elementwise=True)
def validate(valid: Raw, witness: Raw | None, message: str) -> Array:
    """Have a ValueError raised unless all of `valid` is true. "{}" in the message is the first `witness` at fault."""
    require(valid, ValueError, message, jnp.zeros((), bool) if witness is None else witness)
    return valid
