"""Taking arrays from the user's own JAX, and from other libraries through it."""

from __future__ import annotations

from typing import Any

import jax


def is_jax_array(item: Any) -> bool:
    """Whether something is one of JAX's arrays, traced or not."""
    return isinstance(item, jax.Array)


def device_holding(array: Any) -> Any:
    """The one device of a JAX array that can become a value."""
    if not isinstance(array, jax.Array) or isinstance(array, jax.core.Tracer):
        raise TypeError(f"from_jax() takes a jax.Array outside jit, grad and vmap, not {type(array).__name__}")
    if len(array.devices()) != 1:
        raise ValueError("from_jax() takes an array on one device; gather this one with jax.device_put() first")
    return next(iter(array.devices()))


def copy_of_dlpack(producer: Any) -> Any:
    """A JAX array with what a DLPack producer holds now. Values never change, and its owner's memory may."""
    with jax.enable_x64(True):
        view = jax.dlpack.from_dlpack(producer)  # its `copy=True` only allows a copy
        return jax.numpy.copy(view).block_until_ready()
