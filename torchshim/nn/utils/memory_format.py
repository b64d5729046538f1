"""Changing the memory format of convolutions' weights only."""

from __future__ import annotations

from typing import Any

from torchshim.nn.modules import conv
from torchshim.nn.modules.module import Module


def _convert(module: Module, kinds: tuple[type, ...], memory_format: Any) -> Module:
    for layer in module.modules():
        if isinstance(layer, kinds):
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: Module, memory_format: Any) -> Module:
    """Give the weight of every Conv2d and ConvTranspose2d in a module this memory format, in place."""
    return _convert(module, (conv.Conv2d, conv.ConvTranspose2d), memory_format)


def convert_conv3d_weight_memory_format(module: Module, memory_format: Any) -> Module:
    """Give the weight of every Conv3d and ConvTranspose3d in a module this memory format, in place."""
    return _convert(module, (conv.Conv3d, conv.ConvTranspose3d), memory_format)
