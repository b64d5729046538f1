"""The built-in steps for streams."""

from torchshim._catalog.missing import module_getattr as _module_getattr
from torchshim.utils.data.datapipes.iter._steps import (Batcher, Collator, Concater, Filter, IterableWrapper, Mapper,
                                                        ShardingFilter, UnBatcher, Zipper)
from torchshim.utils.data.datapipes.iter.combinatorics import ShufflerIterDataPipe as Shuffler

__all__ = ["Batcher", "Collator", "Concater", "Filter", "IterableWrapper", "Mapper", "ShardingFilter", "Shuffler",
           "UnBatcher", "Zipper"]
__getattr__ = _module_getattr(__name__)
