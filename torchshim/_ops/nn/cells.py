"""The gate arithmetic of one step of each recurrent cell, with its gradient, on traced arrays.

A step gets the contributions of the input and of the hidden state to the gates, and the state: (hidden,) or
(hidden, cell). It returns the new state and what its gradient needs. The gradient returns those of the two
contributions, and the part of the old state's gradient that bypasses them (None for zero).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import lax

from torchshim._ops.nn.activations import rectified
from torchshim._tensor.definitions import Array

Arrays = tuple[Array, ...]


class Cell(NamedTuple):
    """A kind of recurrent cell."""

    gates: int
    step: Callable[[Array, Array, Arrays], tuple[Arrays, Arrays]]
    gradient: Callable[[Arrays, Arrays], tuple[Array, Array | None, Arrays]]
    additive: bool = True  # the contributions are simply added, so that one gradient and one bias serve both


def _pieces(gates: Array, count: int) -> Any:
    return lax.split(gates, [gates.shape[1] // count] * count, 1)


def _through_sigmoid(grad: Array, output: Array) -> Array:
    return lax.mul(grad, lax.mul(output, lax.sub(output.dtype.type(1), output)))


def _through_tanh(grad: Array, output: Array) -> Array:
    return lax.mul(grad, lax.sub(output.dtype.type(1), lax.square(output)))


def _lstm_step(given: Array, recurrent: Array, state: Arrays) -> tuple[Arrays, Arrays]:
    admit, forget, content, emit = _pieces(lax.add(given, recurrent), 4)
    admit, forget, content, emit = lax.logistic(admit), lax.logistic(forget), lax.tanh(content), lax.logistic(emit)
    cell = lax.add(lax.mul(forget, state[1]), lax.mul(admit, content))
    squashed = lax.tanh(cell)
    return (lax.mul(emit, squashed), cell), (admit, forget, content, emit, state[1], squashed)


def _lstm_gradient(kept: Arrays, grads: Arrays) -> tuple[Array, None, Arrays]:
    admit, forget, content, emit, old_cell, squashed = kept
    grad_cell = lax.add(grads[1], _through_tanh(lax.mul(grads[0], emit), squashed))
    gates = [_through_sigmoid(lax.mul(grad_cell, content), admit),
             _through_sigmoid(lax.mul(grad_cell, old_cell), forget),
             _through_tanh(lax.mul(grad_cell, admit), content),
             _through_sigmoid(lax.mul(grads[0], squashed), emit)]
    return lax.concatenate(gates, 1), None, (None, lax.mul(grad_cell, forget))


def _gru_step(given: Array, recurrent: Array, state: Arrays) -> tuple[Arrays, Arrays]:
    ours, theirs = _pieces(given, 3), _pieces(recurrent, 3)
    reset, update = (lax.logistic(lax.add(ours[gate], theirs[gate])) for gate in (0, 1))
    content = lax.tanh(lax.add(ours[2], lax.mul(reset, theirs[2])))
    gap = lax.sub(state[0], content)
    return (lax.add(content, lax.mul(update, gap)),), (reset, update, content, theirs[2], gap)


def _gru_gradient(kept: Arrays, grads: Arrays) -> tuple[Array, Array, Arrays]:
    reset, update, content, recalled, gap = kept
    bypass = lax.mul(grads[0], update)
    grad_content = _through_tanh(lax.sub(grads[0], bypass), content)
    shared = [_through_sigmoid(lax.mul(grad_content, recalled), reset),
              _through_sigmoid(lax.mul(grads[0], gap), update)]
    return (lax.concatenate([*shared, grad_content], 1), lax.concatenate([*shared, lax.mul(grad_content, reset)], 1),
            (bypass,))


def _through_relu(grad: Array, output: Array) -> Array:
    return lax.select(lax.le(output, output.dtype.type(0)), lax.full_like(grad, 0), grad)


def _plain(activation: Callable[[Array], Array], through: Callable[[Array, Array], Array]) -> Cell:
    def step(given: Array, recurrent: Array, _: Arrays) -> tuple[Arrays, Arrays]:
        hidden = activation(lax.add(given, recurrent))
        return (hidden,), (hidden,)

    return Cell(1, step, lambda kept, grads: (through(grads[0], kept[0]), None, (None,)))


CELLS = {"LSTM": Cell(4, _lstm_step, _lstm_gradient), "GRU": Cell(3, _gru_step, _gru_gradient, additive=False),
         "RNN_TANH": _plain(lax.tanh, _through_tanh), "RNN_RELU": _plain(rectified, _through_relu)}
