"""Attention on traced arrays, as a loop over blocks of queries, so that its memory is linear in the length.

A block has whole rows of scores. So the backward pass computes the very same weights again, from the inputs alone.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.nn import attention_whole as whole, noise
from torchshim._tensor.definitions import Array

ROWS = 128  # of a block: enough to fill a matrix unit, and its scores are about as large as the keys and values


class Operands(NamedTuple):
    """The query, the key and the value share their batch, and the mask has their rank."""

    query: Array
    key: Array
    value: Array
    mask: Array | None
    scale: Array
    p: Array | None
    seed: noise.Seed | None


def split(array: Array) -> Array:
    """Rows in blocks, along a new first axis. The last block is filled with zeros."""
    *batch, length, width = array.shape
    padded = jnp.pad(array, [(0, 0)] * len(batch) + [(0, -length % ROWS), (0, 0)])
    return jnp.moveaxis(padded.reshape(*batch, padded.shape[-2] // ROWS, ROWS, width), -3, 0)


def joined(blocks: Array, length: int) -> Array:
    """The way back from `split`."""
    count, *batch, rows, width = blocks.shape
    return lax.slice_in_dim(jnp.moveaxis(blocks, 0, -3).reshape(*batch, count * rows, width), 0, length, axis=-2)


def _block(operands: Operands, is_causal: bool, index: Array, queries: Array) -> tuple[Array, tuple[Any, ...]]:
    _, key, value, mask, scale, p, seed = operands
    shape, first = (*queries.shape[:-1], key.shape[-2]), index * ROWS
    if mask is not None and mask.shape[-2] > 1:  # filling the last block would copy the whole mask
        mask = jnp.take(mask, first + lax.iota(np.int32, ROWS), axis=-2, mode="clip")
    dropped = None if seed is None else (noise.survivors(noise.part_of(seed, index.astype(np.uint32)), shape, p), p)
    return whole.forward(queries, key, value, whole.bias_for(mask, is_causal, shape, key.dtype, first), scale, dropped)


def _forward(is_causal: bool, _: bool, operands: Operands) -> tuple[Array, Operands]:
    queries = split(operands.query)
    outputs = lax.map(lambda items: _block(operands, is_causal, *items)[0], (lax.iota(np.int32, len(queries)), queries))
    return joined(outputs, operands.query.shape[-2]), operands


def _backward(is_causal: bool, learnt_mask: bool, operands: Operands, grad: Array) -> tuple[Operands]:
    query, key, value = operands[:3]
    mask: Array = operands.mask
    by_row = learnt_mask and mask.shape[-2] > 1
    shared = [key, value, mask] if learnt_mask and not by_row else [key, value]  # every block adds to their gradients

    def step(totals: list[Array], items: tuple[Array, Array, Array]) -> tuple[list[Array], list[Array]]:
        of_query, *others, of_bias = whole.wide_gradients(_block(operands, is_causal, *items[:2])[1], items[2])
        own = [cast(of_query, query.dtype)]
        if learnt_mask:  # the causal part of the bias may have broadcast the mask
            of_mask = of_bias.sum([axis for axis, size in enumerate(mask.shape) if size == 1], keepdims=True)
            (own if by_row else others).append(cast(of_mask, mask.dtype) if by_row else of_mask)
        return list(map(lax.add, totals, others)), own

    queries = split(query)
    totals, own = lax.scan(step, [jnp.zeros(item.shape, whole.wide_dtype(key.dtype)) for item in shared],
                           (lax.iota(np.int32, len(queries)), queries, split(grad)))
    of_query, *of_rows = (joined(item, query.shape[-2]) for item in own)
    grads = [of_query, *(cast(total, item.dtype) for total, item in zip(totals, shared)), *of_rows]
    return (Operands(*grads, *[None] * (len(operands) - len(grads))),)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def attend(is_causal: bool, learnt_mask: bool, operands: Operands) -> Array:
    """The output. Only a `learnt_mask` gets a gradient, which is as large as the mask."""
    return _forward(is_causal, learnt_mask, operands)[0]


attend.defvjp(_forward, _backward)
