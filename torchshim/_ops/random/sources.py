"""Who draws for a tensor. The two sources have the same functions, each of a layout, a generator and parameters."""

from __future__ import annotations

from typing import Any

from torchshim._ops.random import mapped, on_device, on_host
from torchshim._tensor.generator import Generator, draws_on_device, stream_for
from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor


def draw(law: str, layout: Layout, generator: Generator | None, *parameters: Any) -> Tensor:
    """A new tensor of draws, from the given generator or else from the default one of the layout's device."""
    device = layout.spec.device
    source = on_device if draws_on_device(device) or mode.keyed else on_host
    make, stream = getattr(source, law), stream_for(device, generator)
    levels = mapped.varying_levels(stream) if mode.runs and law != "gamma_slope" else ()  # a slope draws nothing
    if not levels:
        return make(layout, stream, *parameters)
    if law == "permutation" or any(isinstance(item, Tensor) for item in parameters):
        return mapped.one_by_one(levels, lambda *own: make(layout, stream, *own), parameters)
    return mapped.in_one_draw(levels, lambda whole: make(whole, stream, *parameters), layout)
