"""Limiting gradients. No value is read, so clipping stays within the step's graph."""

from __future__ import annotations

import types
import warnings
from collections.abc import Iterable

import torchshim as torch
from torchshim import linalg
from torchshim._catalog.records import constrained
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.overrides import hand_over
from torchshim._tensor.tensor import Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_"]

_one_implementation = constrained(ignored={"foreach": "It chooses among PyTorch's implementations of one formula."})


def _listed(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _piece(tensor: Tensor) -> Tensor:
    """This rank's elements of a tensor that may be a DTensor."""
    return getattr(tensor, "_local_tensor", tensor)


def _gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [grad for parameter in _listed(parameters) if (grad := parameter.grad) is not None]


@_one_implementation
@no_grad()
def get_total_norm(tensors: Tensor | Iterable[Tensor], norm_type: float = 2.0, error_if_nonfinite: bool = False,
                   foreach: bool | None = None) -> Tensor:
    """The norm of the tensors' norms, which for a positive order is that of all their elements."""
    del foreach
    order, listed = float(norm_type), _listed(tensors)
    if not listed:
        return torch.tensor(0.0)
    if sharded := [tensor for tensor in listed if "_local_tensor" in vars(tensor)]:
        total = hand_over(get_total_norm, sharded[:1], (listed, order), {})
    else:
        norms = [linalg.vector_norm(tensor, order) for tensor in listed]
        if len({item._layout.spec.device for item in norms}) > 1:
            norms = [item.to(norms[0].device) for item in norms]
        total = linalg.vector_norm(torch.stack(norms), order)
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"The total norm of order {order} is non-finite, so the gradients cannot be clipped. Pass "
                           "error_if_nonfinite=False to scale by it all the same.")
    return total


@_one_implementation
@no_grad()
def clip_grads_with_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float, total_norm: Tensor,
                          foreach: bool | None = None) -> None:
    """Scale the gradients by max_norm / total_norm, if that is below 1."""
    del foreach
    factor = _piece((float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0))
    for grad in map(_piece, _gradients(parameters)):
        grad.mul_(factor if grad._layout.spec.device == factor._layout.spec.device else factor.to(grad.device))


@_one_implementation
def clip_grad_norm_(parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0,
                    error_if_nonfinite: bool = False, foreach: bool | None = None) -> Tensor:
    """Scale the gradients together so that their norm is at most `max_norm`. Returns the norm that they had."""
    listed = _listed(parameters)
    if not listed and isinstance(parameters, types.GeneratorType):
        warnings.warn("clip_grad_norm_ got an empty generator, perhaps one that was used up; nothing is clipped",
                      stacklevel=2)
    if any("_differs_by_rank" in item.__dict__ for item in listed):
        warnings.warn("the norm includes experts that only this rank has, so the ranks clip differently and "
                      "shared parameters drift apart. Call DistributedGroupedDataParallel.clip_grad_norm_.",
                      stacklevel=2)
    total = get_total_norm(_gradients(listed), norm_type, error_if_nonfinite, foreach)
    clip_grads_with_norm_(listed, max_norm, total, foreach)
    return total


@_one_implementation
def clip_grad_norm(parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0,
                   error_if_nonfinite: bool = False, foreach: bool | None = None) -> Tensor:
    """The deprecated spelling of `clip_grad_norm_`."""
    warnings.warn("clip_grad_norm is deprecated; call clip_grad_norm_", FutureWarning, stacklevel=2)
    return clip_grad_norm_(parameters, max_norm, norm_type, error_if_nonfinite, foreach)


@_one_implementation
@no_grad()
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None) -> None:
    """Clamp each element of the gradients to [-clip_value, clip_value]."""
    del foreach
    for grad in _gradients(parameters):
        grad.clamp_(-float(clip_value), float(clip_value))
