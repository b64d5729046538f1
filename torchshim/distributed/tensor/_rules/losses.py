"""Losses. Each rank finds those of its samples, and their sum or mean is partial."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._calls import (
    Call, aligned, all_but, cuts_along, is_occupied, narrowed, replica, rule_for, settled, widened)
from torchshim.distributed.tensor._distribute import from_whole
from torchshim.distributed.tensor._dtensor import twin_of
from torchshim.distributed.tensor._geometry import REPLICATE, SHARDS
from torchshim.distributed.tensor._plans import Rule
from torchshim.distributed.tensor._rules.reductions import as_average
from torchshim.nn import functional


def _reduction(call: Call) -> str | None:
    """The call's reduction, which is then switched off in it; None if the operands are to be gathered."""
    reduction = call["reduction"]
    if (reduction not in ("none", "sum", "mean", "batchmean") or call.get("size_average") is not None
            or call.get("reduce") is not None
            or not any(isinstance(item, SHARDS) for tensor in call.tensors for item in tensor._placements)):
        return None
    call.local(*map(twin_of, call.tensors))
    call["reduction"] = "none"
    return reduction


def _reduced(losses: Any, reduction: str, count: Any) -> Any:
    if reduction == "none":
        return losses
    total = widened(losses).sum()
    total = total if reduction == "sum" else as_average(total, count, losses)
    return total if total.dtype is losses.dtype else settled(total).to(losses.dtype)


@rule_for("""mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div
          soft_margin_loss poisson_nll_loss hinge_embedding_loss margin_ranking_loss""")
def _by_element(call: Call) -> Any:
    tensors, shape = call.tensors, call.first.shape
    weighted = call.get("weight") is not None and not call.name.startswith("binary")  # their means are weighted too
    if weighted or any(tensor.shape != shape for tensor in tensors[:2]) or not shape or any(
            torch.broadcast_shapes(tensor.shape, shape) != shape for tensor in tensors):
        return NotImplemented
    if (reduction := _reduction(call)) is None:
        return NotImplemented
    losses = call.run(Rule([aligned(tensor, shape) for tensor in tensors], range(len(shape))))
    return _reduced(losses, reduction, shape[0] if reduction == "batchmean" else shape.numel())


@rule_for("""cosine_embedding_loss triplet_margin_loss multilabel_soft_margin_loss multi_margin_loss
          multilabel_margin_loss""")
def _by_row(call: Call) -> Any:
    rows = [call[name] for name in call.arguments if name != "weight" and isinstance(call[name], torch.Tensor)]
    ranks = {2} if call.name == "triplet_margin_loss" else {1, 2}
    fitting = call.first.ndim == 2 and all(tensor.ndim in ranks and len(tensor) == len(call.first) for tensor in rows)
    if not fitting or getattr(call.get("weight"), "ndim", 0) > 1 or (reduction := _reduction(call)) is None:
        return NotImplemented
    labels: dict[str, Any] = {name: [0, None][:call[name].ndim] for name in call.arguments
                              if name != "weight" and isinstance(call[name], torch.Tensor)}
    return _reduced(call.run(call.rule([0], **labels)), reduction, len(call.first))


def _class_weights(call: Call) -> Any:
    """The weight of each class, in a shape that broadcasts against the scores."""
    scores = call.first
    return 1 if call["weight"] is None else call["weight"].reshape(-1, *[1] * (scores.ndim - 2))


def _shares(call: Call, counted: Any) -> Any:
    """What each label adds to the divisor of the mean. Looking them up also checks the labels, on every rank."""
    scores, weight = call.first, call["weight"]
    if weight is None:
        weight = replica(torch.ones(scores.shape[1], dtype=scores.dtype, device=scores.device), call.mesh)
    labels = call["target"].long().masked_fill(~counted, 0)
    return widened(functional.embedding(labels, weight.unsqueeze(1)).squeeze(-1)).masked_fill(~counted, 0)


def _across_classes(call: Call, counted: Any) -> Any:
    """The losses for scores whose classes are sharded. Only a number or two for each sample travels."""
    scores, smoothing = call.first, call.get("label_smoothing", 0)
    logs = widened(scores).log_softmax(1) if call.name == "cross_entropy" else widened(settled(scores))
    classes = from_whole(torch.arange(scores.shape[1], device=scores.device).reshape(-1, *[1] * (scores.ndim - 2)),
                         call.mesh, tuple(_geometry.on_dim(item, 0) if isinstance(item, SHARDS) and item.dim == 1
                                          else REPLICATE for item in scores._placements))
    picked = logs.masked_fill(classes != call["target"].unsqueeze(1), 0).sum(1)
    losses = -settled(picked) * _shares(call, counted)
    if smoothing > 0:
        losses = (1 - smoothing) * losses - smoothing / len(classes) * settled((logs * _class_weights(call)).sum(1))
    return narrowed(losses, call, scores.dtype)


@rule_for("cross_entropy nll_loss")
def _by_class(call: Call) -> Any:
    scores, target = call.first, call["target"]
    if scores.ndim < 2 or (reduction := _reduction(call)) is None:
        return NotImplemented
    if scores.shape == target.shape:
        smoothing = max(call["label_smoothing"], 0)
        wanted = ((1 - smoothing) * target + smoothing / scores.shape[1]) * _class_weights(call)
        losses = narrowed(-(widened(scores).log_softmax(1) * wanted).sum(1), call, torch.result_type(scores, target))
        return _reduced(settled(losses), reduction, losses.numel())
    counted, samples = target != call["ignore_index"], [0, *range(2, scores.ndim)]
    if cuts_along(scores, 1) and is_occupied(scores, 1):
        losses = _across_classes(call, counted)
    else:
        losses = call.run(call.rule(samples, input=all_but(scores.ndim, 1), target=samples))
    # Selected last, so that the infinite gradient of a mean over nothing stops here.
    losses = losses.masked_fill(~counted, 0)
    return _reduced(losses, reduction, settled(_shares(call, counted).sum()) if reduction == "mean" else None)
