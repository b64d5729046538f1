"""A model's parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

import torchshim as torch
from torchshim._tensor.tensor import Tensor


def _on_one_device(parameters: Iterable[Tensor]) -> list[Tensor]:
    listed = list(parameters)
    if len(devices := {str(parameter.device) for parameter in listed}) > 1:
        raise TypeError(f"the parameters must be on one device, but are on {sorted(devices)}")
    return listed


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined."""
    return torch.cat([parameter.reshape(-1) for parameter in _on_one_device(parameters)])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Make the parameters views of consecutive parts of a vector."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a Tensor, not {type(vec).__name__}")
    listed = _on_one_device(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if sum(sizes) > len(vec):
        raise RuntimeError(f"the parameters have {sum(sizes)} elements, but the vector has only {len(vec)}")
    for parameter, part in zip(listed, vec.detach()[:sum(sizes)].split(sizes)):
        parameter.data = part.view_as(parameter)
