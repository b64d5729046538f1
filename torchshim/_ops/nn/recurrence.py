"""Running a recurrent cell over time, on traced arrays.

Only the product with the hidden state stays in the loop. Automatic differentiation would also add up the weights'
gradients there, step by step; here each is one matrix product after the backward loop.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
from jax import lax

from torchshim._ops.nn.cells import Arrays, Cell
from torchshim._tensor.definitions import Array


class Weights(NamedTuple):
    """The weights that the loop reads."""

    recurrent: Array  # (gates * H, H or P)
    bias: Array | None  # only where it cannot be added to the input's contribution beforehand
    projection: Array | None  # (P, H)


def _matmul(left: Array, right: Array) -> Array:
    return lax.dot_general(left, right, (((1,), (0,)), ((), ())))


def _outer_sum(left: Array, right: Array) -> Array:
    """The sum over time and batch of the outer products of (T, N, A) and (T, N, B)."""
    left, right = (lax.reshape(item, (item.shape[0] * item.shape[1], item.shape[2])) for item in (left, right))
    return lax.dot_general(left, right, (((0,), (0,)), ((), ())))


def _where_live(live: Array | None, new: Arrays, old: Arrays) -> Arrays:
    if live is None:
        return new
    return tuple(lax.select(lax.broadcast_in_dim(live, ours.shape, (0,)), ours, theirs)
                 for ours, theirs in zip(new, old))


def _loop(cell: Cell, reverse: bool, keep: bool, given: Array, state: Arrays, weights: Weights,
          lives: Array | None) -> tuple[Arrays, tuple[Array, Any]]:
    recurrent = lax.transpose(weights.recurrent, (1, 0))
    projection = None if weights.projection is None else lax.transpose(weights.projection, (1, 0))

    def step(old: Arrays, items: tuple[Array, Array | None]) -> tuple[Arrays, tuple[Array, Any]]:
        recalled = _matmul(old[0], recurrent)
        if weights.bias is not None:
            recalled = lax.add(recalled, lax.expand_dims(weights.bias, (0,)))
        new, kept = cell.step(items[0], recalled, old)
        unprojected = None
        if projection is not None:
            unprojected, new = new[0], (_matmul(new[0], projection), *new[1:])
        new = _where_live(items[1], new, old)
        return new, (new[0], (kept, unprojected) if keep else None)

    return lax.scan(step, state, (given, lives), reverse=reverse)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def recur(cell: Cell, reverse: bool, given: Array, state: Arrays, weights: Weights,
          lives: Array | None) -> tuple[Array, Arrays]:
    """Every hidden state (T, N, H) and the final state, from the input's contributions `given` (T, N, gates * H).

    Where the mask `lives` (T, N) is false, a sequence's state stays as it is.
    """
    final, (hiddens, _) = _loop(cell, reverse, False, given, state, weights, lives)
    return hiddens, final


def _forward(cell: Cell, reverse: bool, given: Array, state: Arrays, weights: Weights,
             lives: Array | None) -> tuple[tuple[Array, Arrays], tuple[Any, ...]]:
    final, (hiddens, (kept, unprojected)) = _loop(cell, reverse, True, given, state, weights, lives)
    return (hiddens, final), (state[0], hiddens, kept, unprojected, weights, lives)


def _backward(cell: Cell, reverse: bool, saved: tuple[Any, ...], grads: tuple[Array, Arrays]) -> tuple[Any, ...]:
    first, hiddens, kept, unprojected, weights, lives = saved

    def step(later: Arrays, items: tuple[Any, ...]) -> tuple[Arrays, tuple[Any, ...]]:
        grad_output, kept_now, live = items
        later = (lax.add(later[0], grad_output), *later[1:])
        own = later if live is None else _where_live(live, later, tuple(lax.full_like(item, 0) for item in later))
        grad_projected = None
        if weights.projection is not None:
            grad_projected, own = own[0], (_matmul(own[0], weights.projection), *own[1:])
        grad_given, grad_recalled, bypass = cell.gradient(kept_now, own)
        hidden = _matmul(grad_given if cell.additive else grad_recalled, weights.recurrent)
        earlier = (hidden if bypass[0] is None else lax.add(hidden, bypass[0]), *bypass[1:])
        return _where_live(live, earlier, later), (grad_given, grad_recalled, grad_projected)

    grad_state, (grad_given, grad_recalled, grad_projected) = lax.scan(step, grads[1], (grads[0], kept, lives),
                                                                       reverse=not reverse)
    first = lax.expand_dims(first, (0,))
    previous = lax.concatenate([lax.slice_in_dim(hiddens, 1, None), first] if reverse
                               else [first, lax.slice_in_dim(hiddens, 0, -1)], 0)
    return grad_given, grad_state, Weights(
        _outer_sum(grad_given if cell.additive else grad_recalled, previous),
        None if weights.bias is None else lax.reduce_sum(grad_recalled, (0, 1)),
        None if weights.projection is None else _outer_sum(grad_projected, unprojected)), None


recur.defvjp(_forward, _backward)
