"""A process that runs cases on whichever `torch` it has, since the libraries take seconds to import.

Arguments: the descriptor of its connection and, on PyTorch's side, the folder that holds the libraries.
"""

import importlib
import io
import pickle
import sys
import traceback
import types
from collections.abc import Mapping
from multiprocessing.connection import Connection

import torch


class Packer(pickle.Pickler):
    """Writes results so that a process with another `torch`, and without the libraries, can read them."""

    def persistent_id(self, obj):
        if isinstance(obj, torch.Tensor):
            values = obj.detach().as_subclass(torch.Tensor).cpu()
            values = values.float() if values.dtype == torch.bfloat16 else values.clone()
            return "tensor", (values.numpy(), str(obj.dtype).removeprefix("torch."), obj.requires_grad)
        if isinstance(obj, torch.Size):
            return "plain", tuple(obj)
        if isinstance(obj, (torch.dtype, torch.device)):
            return "plain", str(obj)
        if isinstance(obj, Mapping) and type(obj) is not dict:  # pylint: disable=unidiomatic-typecheck
            return "plain", dict(obj)
        return None


def show_libraries_to_pytorch(folder):
    """Let the oracle import the libraries. The CPU build of PyTorch cannot load their own operators."""
    sys.path.append(folder)
    sys.modules["mpi4py"] = None  # Lightning would start MPI
    sys.modules["torchaudio._extension"] = types.SimpleNamespace(  # it then filters in Python
        _IS_TORCHAUDIO_EXT_AVAILABLE=False, fail_if_no_align=lambda function: function)
    for name in ("nms", "qnms"):
        torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
    torch.set_num_threads(1)


def answer(case, arguments, keywords):
    """The pickle of (result, None), or of (None, traceback)."""
    module, _, name = case.rpartition(".")
    stream = io.BytesIO()
    try:
        function = getattr(importlib.import_module(f"testing.libraries.cases.{module}"), name)
        torch.manual_seed(0)
        Packer(stream).dump((function(*arguments, **keywords), None))
    except Exception:  # pylint: disable=broad-exception-caught
        return pickle.dumps((None, traceback.format_exc()))
    return stream.getvalue()


def serve(descriptor, libraries=None):
    if libraries:
        show_libraries_to_pytorch(libraries)
    with Connection(int(descriptor)) as connection:
        while request := connection.recv():
            connection.send_bytes(answer(*request))


if __name__ == "__main__":
    serve(*sys.argv[1:])
