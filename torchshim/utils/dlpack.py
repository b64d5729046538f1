"""Sharing tensors with other libraries through DLPack."""

from torchshim import from_dlpack, to_dlpack
from torchshim._namespace import populate as _populate
from torchshim._ops.exchange import DLDeviceType

__all__ = ["DLDeviceType", "from_dlpack", "to_dlpack"]
_populate(globals())
