"""Checks on values whose errors programs catch, and which therefore cannot wait for the next read."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from torchshim._engine.ir.kernels import require
from torchshim._engine.runtime import recorder
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel


@kernel(None, elementwise=True)
def validate(valid: Raw, witness: Raw | None, message: str) -> Array:
    """Have a ValueError raised, by `enforce` at the latest, unless all of `valid` is true.

    "{}" in the message is the first `witness` at fault.
    """
    require(valid, ValueError, message, jnp.zeros((), bool) if witness is None else witness)
    return valid


def enforce() -> None:
    """Compute what the waiting checks need, and raise the first error. Unlike a read, it works under `vmap`."""
    recorder.flush_checks("linalg or a distribution checked its arguments")


def enforcing(function: Callable[..., Any], when: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """`function`, with its errors raised before it returns. `when` says of the arguments whether it checks anything."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if when is None or when(*args, **kwargs):
            enforce()
        return result

    return call
