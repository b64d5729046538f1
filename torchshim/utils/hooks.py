"""The handle that registering a hook returns."""

from torchshim._tensor.nodes import RemovableHandle

__all__ = ["RemovableHandle"]
