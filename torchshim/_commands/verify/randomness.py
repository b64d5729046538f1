"""Keeping the two runs on the same random numbers.

Most draws already agree. Dropout masks do not, and they use up different amounts of the stream, so dropout is
switched off on both sides. Other draws that differ are handed from PyTorch's run to torchshim's.
"""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._commands.verify.sides import Side
from torchshim._commands.verify.watching import wrap

_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_dropout",
             "feature_alpha_dropout")
_DROPOUT_OFF = "Dropout was off on both sides."
_RRELU_OFF = "RReLU had its mean slope on both sides."


def _setting(side: Side, note: str, place: int, name: str, steady: Any) -> Callable[..., Any]:
    """A wrapper that gives the argument `name`, or the one at `place`, the value `steady`."""

    def around(plain: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if len(args) > place:
            given, args = args[place], (*args[:place], steady, *args[place + 1:])
        else:
            given, kwargs = kwargs.get(name), {**kwargs, name: steady}
        if given:
            side.notes[note] = None
        return plain(*args, **kwargs)

    return around


def _without_mask(side: Side, plain: Callable[..., Any], /, input: Any, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("p", "training", "inplace"), args), **kwargs)
    result = _setting(side, _DROPOUT_OFF, 1, "p", 0.0)(plain, input, *args, **kwargs)
    if given.get("inplace") or plain.__name__.endswith("_") or not given.get("p", True):
        return result
    # With a mask the result is a new tensor, which the script may write to.
    return result.clone() if given.get("training", given.get("train", "alpha" not in plain.__name__)) else result


def _without_layer_dropout(side: Side, plain: Callable[..., Any], network: Any, /, *args: Any, **kwargs: Any) -> Any:
    rate, network.dropout = network.dropout, 0.0
    if rate:
        side.notes[_DROPOUT_OFF] = None
    try:
        return plain(network, *args, **kwargs)
    finally:
        network.dropout = rate


def _gumbel_softmax(torch: Any, _plain: Any, /, logits: Any, tau: float = 1, hard: bool = False, eps: float = 1e-10,
                    dim: int = -1) -> Any:
    """The same function from `exponential_`, whose draws agree."""
    del eps
    soft = ((logits - torch.empty(logits.shape, dtype=logits.dtype).exponential_().log()) / tau).softmax(dim)
    peaks = torch.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1.0)
    return soft + (peaks - soft).detach() if hard else soft


def _subclasses(cls: type) -> set[type]:
    return {cls}.union(*map(_subclasses, cls.__subclasses__()))


def _share_draws(side: Side) -> None:
    torch, depth = side.torch, [0]

    def around(plain: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if depth[0] or not side.in_main_thread():
            return plain(*args, **kwargs)
        depth[0] += 1
        try:
            drawn = plain(*args, **kwargs)
        finally:
            depth[0] -= 1
        if plain.__name__ == "rsample" and drawn.requires_grad:  # its gradient rests on the side's own noise
            return drawn
        side.notes["Samples of distributions were PyTorch's on both sides."] = None
        drawn = side.share("a random sample", drawn)
        if kwargs.get("generator") is not None:
            kwargs["generator"].set_state(side.share("a generator's state", kwargs["generator"].get_state()))
        return drawn

    for name in ("poisson", "binomial"):
        wrap(torch, name, around)
    for cls in _subclasses(torch.distributions.Distribution):
        for name in {"sample", "rsample"} & vars(cls).keys():
            wrap(cls, name, around)


def align_randomness(side: Side, seed: int) -> None:
    """Seed everything, and deal with the draws that would differ all the same."""
    torch = side.torch
    functional = torch.nn.functional
    for owner in (torch, functional):
        for name in (base + suffix for base in _DROPOUTS for suffix in ("", "_")):
            if name in vars(owner):
                wrap(owner, name, functools.partial(_without_mask, side))
        for name in {"rrelu", "rrelu_"} & vars(owner).keys():
            wrap(owner, name, _setting(side, _RRELU_OFF, 3, "training", False))
    wrap(functional, "scaled_dot_product_attention", _setting(side, _DROPOUT_OFF, 4, "dropout_p", 0.0))
    wrap(functional, "multi_head_attention_forward", _setting(side, _DROPOUT_OFF, 10, "dropout_p", 0.0))
    for network in (torch.nn.RNN, torch.nn.GRU, torch.nn.LSTM):
        wrap(network, "forward", functools.partial(_without_layer_dropout, side))
    wrap(functional, "gumbel_softmax", functools.partial(_gumbel_softmax, torch))
    _share_draws(side)
    random.seed(seed)
    np.random.seed(seed % (1 << 32))
    torch.manual_seed(seed % (1 << 64))
