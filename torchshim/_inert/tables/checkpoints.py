"""The inert names of distributed checkpoints."""

from torchshim._inert.makers import Table, each, empty_class, refusing

_PACKAGE = "torch.distributed.checkpoint"

TABLE: Table = {
    f"{_PACKAGE}._fsspec_filesystem": each("FsspecReader FsspecWriter", empty_class(
        "Use a folder of the file system, or derive from `StorageReader` and `StorageWriter`.")),
    f"{_PACKAGE}.optimizer": {"load_sharded_optimizer_state_dict": refusing(
        "Use `get_state_dict`, `load` and `set_state_dict`.")},
}
