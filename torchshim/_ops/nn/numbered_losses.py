"""The losses that `torch` has at its top level, where the reduction is a number: 0 none, 1 mean, 2 sum."""

from __future__ import annotations

from typing import Any

from torchshim._ops.nn import ctc, losses, margin_losses
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor

_publish = public(TORCH, autocast="float32")


def _named(reduction: int) -> str:
    if reduction not in (0, 1, 2):
        raise TypeError(f"reduction must be 0 (none), 1 (mean) or 2 (sum), but got {reduction!r}")
    return ("none", "mean", "sum")[reduction]


@_publish
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None,
                                     pos_weight: Tensor | None = None, reduction: int = 1) -> Tensor:
    """`nn.functional.binary_cross_entropy_with_logits`, with a numbered reduction."""
    return losses.binary_cross_entropy_with_logits(input, target, weight, None, None, _named(reduction), pos_weight)


@_publish
def kl_div(input: Tensor, target: Tensor, reduction: int = 1, *, log_target: bool = False) -> Tensor:
    """`nn.functional.kl_div`, with a numbered reduction."""
    return losses.divergence(input, target, _named(reduction), log_target)


@_publish
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool, full: bool, eps: float, reduction: int) -> Tensor:
    """`nn.functional.poisson_nll_loss`, with a numbered reduction."""
    return losses.poisson_nll_loss(input, target, log_input, full, eps=eps, reduction=_named(reduction))


@_publish
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, reduction: int = 1) -> Tensor:
    """`nn.functional.hinge_embedding_loss`, with a numbered reduction."""
    return margin_losses.hinge_embedding_loss(input, target, margin, reduction=_named(reduction))


@_publish
def margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0,
                        reduction: int = 1) -> Tensor:
    """`nn.functional.margin_ranking_loss`, with a numbered reduction."""
    return margin_losses.margin_ranking_loss(input1, input2, target, margin, reduction=_named(reduction))


@_publish
def cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0,
                          reduction: int = 1) -> Tensor:
    """`nn.functional.cosine_embedding_loss`, with a numbered reduction."""
    return margin_losses.cosine_embedding_loss(input1, input2, target, margin, reduction=_named(reduction))


@public(TORCH, autocast="float32", differences="A margin that is not positive raises, as in `nn.functional`.")
def triplet_margin_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0, p: float = 2.0,
                        eps: float = 1e-6, swap: bool = False, reduction: int = 1) -> Tensor:
    """`nn.functional.triplet_margin_loss`, with a numbered reduction."""
    return margin_losses.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap,
                                             reduction=_named(reduction))


@_publish
def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: int = 0,
             reduction: int = 1, zero_infinity: bool = False) -> Tensor:
    """`nn.functional.ctc_loss`, with a numbered reduction."""
    return ctc.ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, _named(reduction), zero_infinity)
