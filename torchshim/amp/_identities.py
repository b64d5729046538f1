"""OneFlow's marks for where mixed precision is to be narrow or wide."""

from __future__ import annotations

from torchshim._catalog.records import constrained
from torchshim._tensor import autocasting
from torchshim._tensor.tensor import Tensor

_EXTENSION = "OneFlow's mark for mixed precision; see docs/ofrecord.md."


def _is_autocast(tensor: Tensor) -> bool:
    kind = tensor.device.type
    return not tensor.is_meta and autocasting.is_eligible(tensor, kind) and autocasting.settings(kind)[0]


@constrained(extension=_EXTENSION)
def amp_white_identity(input: Tensor) -> Tensor:
    """Under autocast, a floating tensor in the narrow dtype. Otherwise the tensor as it is."""
    return input.to(autocasting.settings(input.device.type)[1]) if _is_autocast(input) else input


@constrained(extension=_EXTENSION)
def amp_black_identity(input: Tensor) -> Tensor:
    """Under autocast, a 16-bit tensor in float32. Otherwise the tensor as it is."""
    return input.float() if _is_autocast(input) else input
