"""Arrays and random keys on their way between the engine and the user's JAX."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine.transforms.capture import Alarm


def is_array(item: Any) -> bool:
    """Whether something is an array of JAX or of NumPy."""
    return isinstance(item, (jax.Array, np.ndarray, np.generic))


def is_tracer(item: Any) -> bool:
    """Whether one of JAX's transforms follows an array."""
    return isinstance(item, jax.core.Tracer)


def with_64_bits() -> contextlib.AbstractContextManager[Any]:
    """A context in which JAX keeps every dtype as it is."""
    return jax.enable_x64(True)


def canonical(dtype: Any) -> np.dtype:
    """The dtype that JAX's present setting gives an array of this one."""
    return np.dtype(jax.dtypes.canonicalize_dtype(dtype))


def to_array(contents: Any, name: str) -> Any:
    """A JAX array in memory of its own, so that it can be donated, and on no device in particular."""
    if isinstance(contents, jax.Array):
        return contents
    narrow = np.array(contents, canonical(contents.dtype))
    if narrow.dtype != contents.dtype and narrow.dtype.kind in "iu" and (narrow != contents).any():
        raise OverflowError(f"{name} holds integers that do not fit in JAX's 32 bits. Set jax_enable_x64.")
    with jax.core.eval_context():
        return jnp.asarray(narrow)


def from_array(array: Any) -> np.ndarray:
    """A copy on the host, from however many devices. That of a random key holds its words."""
    if is_tracer(array):
        raise TypeError("a tracer of JAX cannot become a tensor. Under its transforms, call torch code by as_jax().")
    with jax.core.eval_context():
        return np.array(jax.random.key_data(array) if is_key(array) else array)


def is_key(item: Any) -> bool:
    """Whether something is an array of typed random keys."""
    return isinstance(item, jax.Array) and jnp.issubdtype(item.dtype, jax.dtypes.prng_key)


def key_kind(item: Any) -> Any:
    """The algorithm of a typed random key; None for anything else."""
    return jax.random.key_impl(item) if is_key(item) else None


def key_from(words: Any, kind: Any) -> Any:
    """A typed key from its words, or the array as it is if there is no `kind`."""
    return words if kind is None else jax.random.wrap_key_data(words, impl=kind)


def key_words(key: Any) -> list[Any]:
    """Two uint32 scalars from a key of any kind."""
    return list(jax.random.bits(key, (2,), np.uint32))


def first_failure(alarms: Sequence[Alarm], arrays: Sequence[Any]) -> Exception | None:
    """The error of the first check that has failed, if that can be known. `arrays` has two for each alarm."""
    if not any(map(is_tracer, arrays)):
        for alarm, failed, witness in zip(alarms, arrays[::2], arrays[1::2]):
            if failed:
                return alarm.error(alarm.message.replace("{}", str(witness)))
    return None
