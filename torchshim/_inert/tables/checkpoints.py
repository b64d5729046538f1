"""The inert names of distributed checkpoints."""

from torchshim._inert.makers import Table, each, empty_class

TABLE: Table = {
    "torch.distributed.checkpoint._fsspec_filesystem": each("FsspecReader FsspecWriter", empty_class(
        "Use a folder of the file system, or derive from `StorageReader` and `StorageWriter`.")),
}
