"""Checkpoints that all ranks write together, and that any number of ranks reads. See docs/checkpoints.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint.api import CheckpointException
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, DefaultSavePlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemReader, FileSystemWriter
from torchshim.distributed.checkpoint.hf_storage import HuggingFaceStorageReader, HuggingFaceStorageWriter
from torchshim.distributed.checkpoint.metadata import (BytesStorageMetadata, ChunkStorageMetadata, Metadata,
                                                       TensorStorageMetadata)
from torchshim.distributed.checkpoint.optimizer import load_sharded_optimizer_state_dict
from torchshim.distributed.checkpoint.planner import LoadPlan, LoadPlanner, ReadItem, SavePlan, SavePlanner, WriteItem
from torchshim.distributed.checkpoint.quantized_hf_storage import QuantizedHuggingFaceStorageReader
from torchshim.distributed.checkpoint.state_dict_loader import load, load_state_dict
from torchshim.distributed.checkpoint.state_dict_saver import async_save, save, save_state_dict
from torchshim.distributed.checkpoint.storage import StorageReader, StorageWriter

__all__ = ["BytesStorageMetadata", "CheckpointException", "ChunkStorageMetadata", "DefaultLoadPlanner",
           "DefaultSavePlanner", "FileSystemReader", "FileSystemWriter", "HuggingFaceStorageReader",
           "HuggingFaceStorageWriter", "LoadPlan", "LoadPlanner", "Metadata", "QuantizedHuggingFaceStorageReader",
           "ReadItem", "SavePlan", "SavePlanner", "StorageReader", "StorageWriter", "TensorStorageMetadata",
           "WriteItem", "async_save", "load", "load_sharded_optimizer_state_dict", "load_state_dict", "save",
           "save_state_dict"]

_populate(globals())
