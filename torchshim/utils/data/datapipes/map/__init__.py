"""The built-in steps for DataPipes with indices."""

from torchshim._catalog.missing import module_getattr as _module_getattr
from torchshim.utils.data.datapipes.map._steps import Batcher, Concater, Mapper, SequenceWrapper, Shuffler, Zipper

__all__ = ["Batcher", "Concater", "Mapper", "SequenceWrapper", "Shuffler", "Zipper"]
__getattr__ = _module_getattr(__name__)
