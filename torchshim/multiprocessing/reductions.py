"""The pickler that sends tensors to other processes as shared memory."""

from multiprocessing.reduction import ForkingPickler

from torchshim._catalog.missing import module_getattr as _module_getattr

__all__ = ["ForkingPickler"]

__getattr__ = _module_getattr(__name__)
