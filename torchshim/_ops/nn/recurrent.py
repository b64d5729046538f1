"""Recurrent networks and their single steps, as functions of their weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax import lax

from torchshim._ops.nn import noise, packing
from torchshim._ops.nn.cells import CELLS, Arrays
from torchshim._ops.nn.dropout import drop
from torchshim._ops.nn.linear import affine
from torchshim._ops.nn.recurrence import Weights, recur
from torchshim._ops.shapes import joining, views
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor, wrap_host

_AUTOCAST = "Under autocast the result has the lower precision on every device; PyTorch's can stay float32 on the CPU."


def _check_shapes(kind: str, input: Array, state: Sequence[Array], w_ih: Array, w_hh: Array, b_ih: Array | None,
                  b_hh: Array | None, w_hr: Array | None = None) -> None:
    rows = w_hh.shape[0] if w_hh.ndim else 0
    size, batch = rows // CELLS[kind].gates, input.shape[-2]
    rows, width = size * CELLS[kind].gates, size if w_hr is None else w_hr.shape[0]
    if len(state) != 1 + (kind == "LSTM"):
        raise RuntimeError(f"{kind} expects {'two tensors' if kind == 'LSTM' else 'a tensor'} as its state, but got "
                           f"{len(state)}")
    if w_ih.shape[1:] != input.shape[-1:]:
        raise RuntimeError(f"an input of {input.shape[-1]} features does not fit a weight of {list(w_ih.shape)}, "
                           "which needs a column for each")
    for name, array, shape in (("w_ih", w_ih, (rows, input.shape[-1])), ("w_hh", w_hh, (rows, width)),
                               ("b_ih", b_ih, (rows,)), ("b_hh", b_hh, (rows,)), ("w_hr", w_hr, (width, size)),
                               *zip(("hidden state", "cell state"), state, ((batch, width), (batch, size)))):
        if array is not None and array.shape != shape:
            raise RuntimeError(f"{kind} expects its {name} to have the shape {list(shape)}, not {list(array.shape)}")


@kernel(FLOATING, residuals=True, saves=())
def _recurrent_layer(input: Array, state: Sequence[Array], lives: Raw | None, kind: str, reverse: bool, w_ih: Array,
                     w_hh: Array, b_ih: Array | None = None, b_hh: Array | None = None,
                     w_hr: Array | None = None) -> Arrays:
    _check_shapes(kind, input, state, w_ih, w_hh, b_ih, b_hh, w_hr)
    if CELLS[kind].additive and b_ih is not None and b_hh is not None:
        b_ih, b_hh = lax.add(b_ih, b_hh), None
    hiddens, final = recur(CELLS[kind], reverse, affine(input, w_ih, b_ih), tuple(state), Weights(w_hh, b_hh, w_hr),
                           lives)
    return hiddens, *final


def _layers(kind: str, input: Tensor, state: Sequence[Tensor], lives: Tensor | None, params: Sequence[Tensor],
            has_biases: bool, num_layers: int, dropout: float, train: bool, bidirectional: bool) -> tuple[Tensor, ...]:
    """The last layer's outputs (T, N, *) and the stacked final states."""
    directions = 2 if bidirectional else 1
    if input.ndim != 3 or not input.shape[0]:
        raise RuntimeError("a recurrent layer takes an input (T, N, features) of one step or more, "
                           f"but got {list(input.shape)}")
    if any(item.ndim != 3 or len(item) != num_layers * directions for item in state):
        raise RuntimeError(f"{kind} expects states of shape ({num_layers * directions}, N, features), but got "
                           f"{[list(item.shape) for item in state]}")
    names = ["w_ih", "w_hh", *(["b_ih", "b_hh"] if has_biases else []),
             *(["w_hr"] if state[0].shape[2] != state[-1].shape[2] else [])]
    if len(params) != len(names) * num_layers * directions:
        raise RuntimeError(f"{kind} expects {', '.join(names)} for each of {num_layers * directions} layers and "
                           f"directions, but got {len(params)} tensors")
    starts, weights = zip(*map(joining.unbind, state)), iter(params)
    finals = []
    for layer in range(num_layers):
        if layer:
            input = drop(input, dropout, train)
        results = [_recurrent_layer(input, next(starts), lives, kind, reverse, **dict(zip(names, weights)))
                   for reverse in (False, True)[:directions]]
        input = joining.cat([result[0] for result in results], 2) if bidirectional else results[0][0]
        finals += [result[1:] for result in results]
    return input, *(joining.stack(parts) for parts in zip(*finals))


def _on_padded(kind: str, input: Tensor, hx: Any, params: Sequence[Tensor], has_biases: bool, num_layers: int,
               dropout: float, train: bool, bidirectional: bool, batch_first: bool) -> tuple[Tensor, ...]:
    output, *final = _layers(kind, views.transpose(input, 0, 1) if batch_first else input, _as_state(hx), None, params,
                             has_biases, num_layers, dropout, train, bidirectional)
    return views.transpose(output, 0, 1) if batch_first else output, *final


def _on_packed(kind: str, data: Tensor, batch_sizes: Tensor, hx: Any, params: Sequence[Tensor], has_biases: bool,
               num_layers: int, dropout: float, train: bool, bidirectional: bool) -> tuple[Tensor, ...]:
    lives = packing.live_steps(batch_sizes)
    output, *final = _layers(kind, packing.pad(data, lives), _as_state(hx), wrap_host(lives, data._layout.spec.device),
                             params, has_biases, num_layers, dropout, train, bidirectional)
    return packing.pack(output, lives), *final


def _as_state(hx: Any) -> Sequence[Tensor]:
    return (hx,) if isinstance(hx, Tensor) else hx


@kernel(FLOATING, residuals=True, saves=())
def _recurrent_cell(input: Array, state: Sequence[Array], w_ih: Array, w_hh: Array, b_ih: Array | None,
                    b_hh: Array | None, kind: str) -> Any:
    if input.ndim != 2:
        raise RuntimeError(f"a {kind} cell expects an input (N, features), but got {list(input.shape)}")
    _check_shapes(kind, input, state, w_ih, w_hh, b_ih, b_hh)
    new, _ = CELLS[kind].step(affine(input, w_ih, b_ih), affine(state[0], w_hh, b_hh), tuple(state))
    return new if kind == "LSTM" else new[0]


def _publish(kind: str, title: str) -> None:
    def network(*args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        packed = "batch_sizes" in kwargs or (len(args) > 1 and isinstance(args[1], Tensor) and args[1].ndim == 1)
        return (_on_packed if packed else _on_padded)(kind, *args, **kwargs)

    def cell(input: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor | None = None,
             b_hh: Tensor | None = None) -> Any:
        return _recurrent_cell(input, _as_state(hx), w_ih, w_hh, b_ih, b_hh, kind)

    network.__doc__ = f"""The outputs and the final state of {title}.

    Takes (input, hx, params, has_biases, num_layers, dropout, train, bidirectional, batch_first), or for a packed
    batch (data, batch_sizes, hx, params, has_biases, num_layers, dropout, train, bidirectional).
    """
    cell.__doc__ = f"The state of {title} after one step on an input (N, features)."
    public(TORCH, name=kind.lower(), autocast="lower",
           differences=(_AUTOCAST, f"Dropout between layers: {noise.DIFFERENCE}"))(network)
    public(TORCH, name=f"{kind.lower()}_cell", autocast="lower", differences=_AUTOCAST)(cell)


_publish("LSTM", "an LSTM")
_publish("GRU", "a GRU")
_publish("RNN_TANH", "an Elman network with tanh")
_publish("RNN_RELU", "an Elman network with ReLU")
