"""OneFlow's modules for the pictures in records. See docs/ofrecord.md."""

from torchshim.nn._ofrecord.resizing import Resize

__all__ = ["Resize"]
