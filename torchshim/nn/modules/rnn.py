"""Recurrent layers and cells."""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any

import torchshim as torch
from torchshim._ops.nn.cells import CELLS
from torchshim._tensor.tensor import Tensor
from torchshim.nn import init
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter
from torchshim.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "GRUCell", "LSTM", "LSTMCell", "RNN", "RNNBase", "RNNCell", "RNNCellBase"]


def _draw_parameters(layer: Module) -> None:
    bound = 1 / math.sqrt(layer.hidden_size) if layer.hidden_size > 0 else 0
    for parameter in layer.parameters():
        init.uniform_(parameter, -bound, bound)


def _settings(layer: Module, **defaults: Any) -> str:
    changed = [f"{name}={getattr(layer, name)}" for name, item in defaults.items()
               if getattr(layer, name, item) != item]
    return ", ".join([f"{layer.input_size}, {layer.hidden_size}", *changed])


def _each(state: Any, function: Any) -> Any:
    """Apply a function to a hidden state, or to both parts of an LSTM's."""
    return function(state) if isinstance(state, Tensor) else tuple(map(function, state))


def _parts(state: Any) -> tuple[Tensor, ...]:
    return (state,) if isinstance(state, Tensor) else tuple(state)


def _check_settings(layer: RNNBase, dropout: Any) -> None:
    if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= float(dropout) <= 1:
        raise ValueError(f"dropout is a probability from 0 to 1, but got {dropout!r}")
    if dropout and layer.num_layers == 1:
        warnings.warn(f"dropout acts between recurrent layers, so dropout={dropout} does nothing with num_layers=1",
                      stacklevel=4)
    for name, kind in (("bias", bool), ("batch_first", bool), ("input_size", int), ("hidden_size", int)):
        if not isinstance(getattr(layer, name), kind):
            raise TypeError(f"{name} should be of type {kind.__name__}, got: {type(getattr(layer, name)).__name__}")
    for name in ("input_size", "hidden_size", "num_layers"):
        if getattr(layer, name) <= 0:
            raise ValueError(f"{name} needs to be 1 or more, but is {getattr(layer, name)}")
    if layer.proj_size < 0:
        raise ValueError(f"proj_size cannot be {layer.proj_size}. Pass the projection's width, or 0 for none.")
    if layer.proj_size >= layer.hidden_size:
        raise ValueError("a projection narrows the state, "
                         f"so proj_size={layer.proj_size} needs to be below hidden_size={layer.hidden_size}")
    if layer.mode not in CELLS:
        raise ValueError(f"Unrecognized RNN mode: {layer.mode}. The modes are {', '.join(CELLS)}.")


class RNNBase(Module):  # pylint: disable=abstract-method
    """What `RNN`, `LSTM` and `GRU` share.

    They take an input (T, N, input_size), (N, T, input_size) if `batch_first`, (T, input_size) or a PackedSequence,
    and a state (num_layers * directions, N, hidden_size), which is zero by default. They return the last layer's
    outputs, in the form of the input, and the final state.
    """

    def __init__(self, mode: str, input_size: int, hidden_size: int, num_layers: int = 1, bias: bool = True,
                 batch_first: bool = False, dropout: float = 0.0, bidirectional: bool = False, proj_size: int = 0,
                 device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.mode, self.input_size, self.hidden_size, self.num_layers = mode, input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.bidirectional, self.proj_size = bias, batch_first, bidirectional, proj_size
        _check_settings(self, dropout)
        self.dropout = float(dropout)
        rows, width = CELLS[mode].gates * hidden_size, proj_size or hidden_size
        suffixes = ("", "_reverse") if bidirectional else ("",)
        self._all_weights: list[list[str]] = []
        for layer in range(num_layers):
            shapes = {"weight_ih": (rows, width * len(suffixes) if layer else input_size), "weight_hh": (rows, width),
                      **({"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}),
                      **({"weight_hr": (proj_size, hidden_size)} if proj_size else {})}
            for suffix in suffixes:
                self._all_weights.append([f"{name}_l{layer}{suffix}" for name in shapes])
                for name, shape in zip(self._all_weights[-1], shapes.values()):
                    setattr(self, name, Parameter(torch.empty(shape, device=device, dtype=dtype)))
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    @property
    def _flat_weights(self) -> list[Tensor]:
        return [getattr(self, name) for name in self._flat_weights_names]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_flat_weights": self._flat_weights}  # PyTorch cannot load the layer without it

    def __setstate__(self, state: dict[str, Any]) -> None:
        # PyTorch's pickles hold these copies of the parameter list, which would go stale here.
        super().__setstate__({name: item for name, item in state.items()
                              if name not in ("_flat_weights", "_flat_weight_refs")})

    def flatten_parameters(self) -> None:
        """Does nothing: the layer's speed does not depend on where its weights lie in memory."""

    def reset_parameters(self) -> None:
        """Draw every parameter evenly from within 1 / sqrt(hidden_size) of zero."""
        _draw_parameters(self)

    def check_input(self, input: Tensor, batch_sizes: Tensor | None) -> None:
        """Refuse a batched or packed input of the wrong dtype or shape."""
        wanted = getattr(self, self._flat_weights_names[0]).dtype
        if input.dtype != wanted and not torch.is_autocast_enabled(input.device.type):
            raise ValueError(f"the input is {input.dtype}, but the layer's weights are {wanted}. "
                             "Convert the input or the model with .to(dtype).")
        rank = 3 if batch_sizes is None else 2
        if input.ndim != rank:
            raise RuntimeError(f"input must have {rank} dimensions, got {input.ndim}")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(f"the input has {input.shape[-1]} features in its last dimension, "
                               f"but the layer was made with input_size={self.input_size}")

    def get_expected_hidden_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of the hidden state for a batched or packed input."""
        batch = input.shape[0 if self.batch_first else 1] if batch_sizes is None else int(batch_sizes[0])
        return len(self._all_weights), batch, self.proj_size or self.hidden_size

    def check_hidden_size(self, hx: Tensor, expected_hidden_size: tuple[int, int, int],
                          msg: str = "Expected hidden size {}, got {}") -> None:
        """Refuse a state of another shape."""
        if hx.shape != expected_hidden_size:
            raise RuntimeError(msg.format(expected_hidden_size, list(hx.shape)))

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        """Refuse an input or a state that does not suit the layer."""
        self.check_input(input, batch_sizes)
        self.check_hidden_size(hidden, self.get_expected_hidden_size(input, batch_sizes))

    def permute_hidden(self, hx: Any, permutation: Tensor | None) -> Any:
        """The state with its batch in another order."""
        return hx if permutation is None else _each(hx, lambda part: part[:, permutation])

    def extra_repr(self) -> str:
        return _settings(self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False)

    def _zero_state(self, input: Tensor, batch_sizes: Tensor | None) -> Any:
        return input.new_zeros(self.get_expected_hidden_size(input, batch_sizes))

    def _run(self, input: Any, hx: Any) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            hx = None if hx is None else self._sorted_state(input, hx)
            output, state = self._run_batch(input.data, hx, input.batch_sizes)
            return PackedSequence(output, *input[1:]), self.permute_hidden(state, input.unsorted_indices)
        if input.ndim not in (2, 3):
            raise ValueError(f"{self._get_name()} takes one sequence (2D) or a batch (3D), "
                             f"but got a {input.ndim}D tensor")
        if hx is not None and any(part.ndim != input.ndim for part in _parts(hx)):
            raise RuntimeError(f"For a {input.ndim}-D input, the state should also be {input.ndim}-D, but got "
                               f"the shapes {[list(part.shape) for part in _parts(hx)]}")
        if input.ndim == 3:
            return self._run_batch(input, hx, None)
        batch_dim = 0 if self.batch_first else 1
        output, state = self._run_batch(input.unsqueeze(batch_dim),
                                        None if hx is None else _each(hx, lambda part: part.unsqueeze(1)), None)
        return output.squeeze(batch_dim), _each(state, lambda part: part.squeeze(1))

    def _sorted_state(self, input: PackedSequence, hx: Any) -> Any:
        self.check_forward_args(input.data, hx, input.batch_sizes)  # sorting would hide a batch that is too large
        return self.permute_hidden(hx, input.sorted_indices)

    def _run_batch(self, input: Tensor, hx: Any, batch_sizes: Tensor | None) -> tuple[Tensor, Any]:
        hx = self._zero_state(input, batch_sizes) if hx is None else hx
        self.check_forward_args(input, hx, batch_sizes)
        network = getattr(torch, self.mode.lower())
        shared = (hx, self._flat_weights, self.bias, self.num_layers, self.dropout, self.training, self.bidirectional)
        result = (network(input, *shared, self.batch_first) if batch_sizes is None
                  else network(input, batch_sizes, *shared))
        return result[0], result[1:] if self.mode == "LSTM" else result[1]


def _refuse_projection(keywords: dict[str, Any]) -> None:
    if "proj_size" in keywords:
        raise ValueError("this layer has no projection. Leave out proj_size, or use an LSTM.")


class RNN(RNNBase):
    """Layers of Elman cells. It takes `RNNBase`'s arguments, with `nonlinearity` ("tanh" or "relu") as the fourth."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        _refuse_projection(kwargs)
        nonlinearity = args[3] if len(args) > 3 else kwargs.pop("nonlinearity", "tanh")
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity takes 'tanh' or 'relu', not {nonlinearity!r}")
        super().__init__(f"RNN_{nonlinearity.upper()}", *args[:3], *args[4:], **kwargs)
        self.nonlinearity = nonlinearity

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        return self._run(input, hx)


class GRU(RNNBase):
    """Layers of gated recurrent units. It takes `RNNBase`'s arguments after `mode`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        _refuse_projection(kwargs)
        super().__init__("GRU", *args, **kwargs)

    def forward(self, input: Any, hx: Tensor | None = None) -> tuple[Any, Tensor]:
        return self._run(input, hx)


class LSTM(RNNBase):
    """Layers of long short-term memory. It takes `RNNBase`'s arguments after `mode`; its state is (hidden, cell)."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", *args, **kwargs)

    def get_expected_cell_size(self, input: Tensor, batch_sizes: Tensor | None) -> tuple[int, int, int]:
        """The shape of the cell state for a batched or packed input."""
        return *self.get_expected_hidden_size(input, batch_sizes)[:2], self.hidden_size

    def check_forward_args(self, input: Tensor, hidden: Any, batch_sizes: Tensor | None) -> None:
        self.check_input(input, batch_sizes)
        if isinstance(hidden, Tensor) or len(hidden) != 2:
            raise RuntimeError("an LSTM's state must be a pair of tensors, (hidden, cell)")
        for place, size_for in enumerate((self.get_expected_hidden_size, self.get_expected_cell_size)):
            self.check_hidden_size(hidden[place], size_for(input, batch_sizes),
                                   f"Expected hidden[{place}] size {{}}, got {{}}")

    def _zero_state(self, input: Tensor, batch_sizes: Tensor | None) -> Any:
        return super()._zero_state(input, batch_sizes), input.new_zeros(self.get_expected_cell_size(input, batch_sizes))

    def forward(self, input: Any, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Any, tuple[Tensor, Tensor]]:
        return self._run(input, hx)


class RNNCellBase(Module):  # pylint: disable=abstract-method
    """What the cells share. From an input (N, input_size) or (input_size) and a state, they give the next state."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool, num_chunks: int, device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__()
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bias
        rows = num_chunks * hidden_size
        for name, shape in (("weight_ih", (rows, input_size)), ("weight_hh", (rows, hidden_size)),
                            ("bias_ih", (rows,)), ("bias_hh", (rows,))):
            present = bias or name.startswith("weight")
            self.register_parameter(name, Parameter(torch.empty(shape, device=device, dtype=dtype)) if present
                                    else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter evenly from within 1 / sqrt(hidden_size) of zero."""
        _draw_parameters(self)

    def extra_repr(self) -> str:
        return _settings(self, bias=True, nonlinearity="tanh")

    def _step(self, cell: Any, input: Tensor, hx: Any) -> Any:
        if hx is None:
            hx = input.new_zeros((*input.shape[:-1], self.hidden_size))
            hx = (hx, hx) if cell is torch.lstm_cell else hx
        for name, item in (("input", input), *(("hidden", part) for part in _parts(hx))):
            if item.ndim not in (1, 2):
                raise ValueError(f"{self._get_name()} takes one vector (1D) or a batch (2D) as its {name}, "
                                 f"but got a {item.ndim}D tensor")
        weights = (self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        if input.ndim == 2:
            return cell(input, hx, *weights)
        state = cell(input.unsqueeze(0), _each(hx, lambda part: part.unsqueeze(0)), *weights)
        return _each(state, lambda part: part.squeeze(0))


class RNNCell(RNNCellBase):
    """One step of an Elman network, with "tanh" or "relu"."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh",
                 device: Any = None, dtype: Any = None) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"nonlinearity takes 'tanh' or 'relu', not {self.nonlinearity!r}")
        return self._step(torch.rnn_tanh_cell if self.nonlinearity == "tanh" else torch.rnn_relu_cell, input, hx)


class LSTMCell(RNNCellBase):
    """One step of an LSTM. Its state is (hidden, cell)."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        return self._step(torch.lstm_cell, input, hx)


class GRUCell(RNNCellBase):
    """One step of a gated recurrent unit."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step(torch.gru_cell, input, hx)
