"""The names of classes and functions in a file, which are always PyTorch's."""

from __future__ import annotations

import functools
import importlib
import pickle
from typing import Any

from torchshim._api import pickling
from torchshim._api.storage_objects import STORAGE_TYPES
from torchshim._catalog.missing import pytorch_name
from torchshim._ops.sparse.patterns import BLOCKED, INDEX_NAMES
from torchshim._tensor import layouts
from torchshim.serialization._locations import DEVICE_REBUILDERS

Name = tuple[str, str]  # a module, and a name in it
LAYOUTS = (layouts.strided, *INDEX_NAMES, *BLOCKED)


def _get_layout(name: str) -> layouts.layout:
    for layout in LAYOUTS:
        if name == repr(layout):
            return layout
    raise pickle.UnpicklingError(f"the file holds the layout {name}, which torchshim does not have. Make its tensors "
                                 "plain ones in PyTorch, and save it again.")


# What lies elsewhere here than in PyTorch.
MOVED: dict[Name, Any] = {
    ("torch._tensor", "_rebuild_from_type_v2"): pickling._rebuild_from_type_v2,
    ("torch.serialization", "_get_layout"): _get_layout,
    **{("torch._utils", item.__name__): item for item in (
        pickling._rebuild_tensor, pickling._rebuild_tensor_v2, pickling._rebuild_tensor_v3,
        pickling._rebuild_meta_tensor_no_storage, pickling._rebuild_sparse_tensor, pickling._rebuild_wrapper_subclass,
        pickling._rebuild_qtensor, *DEVICE_REBUILDERS)}}
_NAME_OF_MOVED = {id(item): name for name, item in MOVED.items()}
MOVED |= {("torch.cuda", item.__name__): item for item in STORAGE_TYPES.values()}

# PyTorch's native functions and classes name the private modules that hold them.
PUBLIC_MODULES = {"torch._C": "torch", "torch._C._nn": "torch.nn.functional", "torch._tensor": "torch"}
_PREFIXED = {f"torch._C._{package}": package for package in ("fft", "linalg", "special")}  # as in `fft_rfft`
ABSENT_KINDS = {"_rebuild_nested_tensor": "nested"}


def name_in_file(item: Any, name: str | None = None) -> Name | None:
    """PyTorch's name for one of torchshim's classes, functions or constants; None for anything else."""
    module = getattr(item, "__module__", None) or ""
    name = name or getattr(item, "__qualname__", ".")
    if module.partition(".")[0] != "torchshim" or "." in name:
        return None
    if id(item) in _NAME_OF_MOVED:
        return _NAME_OF_MOVED[id(item)]
    # A thing from a private module goes by the nearest public package that shows it.
    public = module.partition("._")[0]
    while public and getattr(importlib.import_module(public), name, None) is not item:
        public = public.rpartition(".")[0]
    return pytorch_name(public or module), name


def is_pytorch(module: str) -> bool:
    """Whether a module is PyTorch's."""
    return module.partition(".")[0] == "torch"


def refuse_absent_kind(module: str, name: str) -> None:
    """Raise if the name is that of a kind of tensor that torchshim does not have."""
    if module == "torch._utils" and name in ABSENT_KINDS:
        raise pickle.UnpicklingError(f"the file holds a {ABSENT_KINDS[name]} tensor, which torchshim does not have. "
                                     "Make it a plain dense tensor in PyTorch, and save it again.")


def counterpart(module: str, name: str) -> Any:
    """torchshim's object for one of PyTorch's names."""
    refuse_absent_kind(module, name)
    if (module, name) in MOVED:
        return MOVED[module, name]
    if name == "_VariableFunctionsClass":  # holds the native functions of the top-level namespace
        return importlib.import_module("torchshim")
    if module in _PREFIXED:
        return counterpart(f"torch.{_PREFIXED[module]}", name.removeprefix(f"{_PREFIXED[module]}_"))
    if module == "torch._C" and name.partition(".")[0] == "TensorBase":  # holds the native methods
        return counterpart("torch", name.replace("TensorBase", "Tensor", 1))
    try:
        home = importlib.import_module("torchshim" + PUBLIC_MODULES.get(module, module).removeprefix("torch"))
        return functools.reduce(getattr, name.removeprefix("_VariableFunctionsClass.").split("."), home)
    except (ImportError, AttributeError) as error:
        raise pickle.UnpicklingError(f"the file needs {module}.{name}, which torchshim does not provide") from error
