"""The inert names of distributed checkpoints: the classes through which PyTorch's can be extended."""

from torchshim._inert.makers import Table, each, empty_class, refusing

_PLANS = "Checkpoints are planned and stored in one way: use the default planners, and a folder of the file system."
_PACKAGE = "torch.distributed.checkpoint"
_CLASSES = {"planner": "LoadPlan LoadPlanner ReadItem SavePlan SavePlanner WriteItem",
            "storage": "StorageReader StorageWriter",
            "hf_storage": "HuggingFaceStorageReader HuggingFaceStorageWriter"}

TABLE: Table = {
    _PACKAGE: {name: f"{_PACKAGE}.{module}.{name}" for module, names in _CLASSES.items() for name in names.split()},
    **{f"{_PACKAGE}.{module}": each(names, empty_class(_PLANS)) for module, names in _CLASSES.items()},
    f"{_PACKAGE}._fsspec_filesystem": each("FsspecReader FsspecWriter", empty_class(_PLANS)),
    f"{_PACKAGE}.optimizer": {"load_sharded_optimizer_state_dict": refusing(
        "Use `get_state_dict`, `load` and `set_state_dict`.")},
}
