"""Who draws for a tensor. The two sources have the same functions, each of a layout, a generator and parameters."""

from __future__ import annotations

from typing import Any

from torchshim._ops.random import on_device, on_host
from torchshim._tensor.generator import Generator, draws_on_device, stream_for
from torchshim._tensor.layouts import Layout
from torchshim._tensor.tensor import Tensor


def draw(law: str, layout: Layout, generator: Generator | None, *parameters: Any) -> Tensor:
    """A new tensor of draws, from the given generator or else from the default one of the layout's device."""
    device = layout.spec.device
    source = on_device if draws_on_device(device) else on_host
    return getattr(source, law)(layout, stream_for(device, generator), *parameters)
