"""Checkpoints that all ranks write together, and that any number of ranks reads. See docs/checkpoints.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint.api import CheckpointException
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, DefaultSavePlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemReader, FileSystemWriter
from torchshim.distributed.checkpoint.metadata import (BytesStorageMetadata, ChunkStorageMetadata, Metadata,
                                                       TensorStorageMetadata)
from torchshim.distributed.checkpoint.state_dict_loader import load, load_state_dict
from torchshim.distributed.checkpoint.state_dict_saver import async_save, save, save_state_dict

__all__ = ["BytesStorageMetadata", "CheckpointException", "ChunkStorageMetadata", "DefaultLoadPlanner",
           "DefaultSavePlanner", "FileSystemReader", "FileSystemWriter", "Metadata", "TensorStorageMetadata",
           "async_save", "load", "load_state_dict", "save", "save_state_dict"]

_populate(globals())
