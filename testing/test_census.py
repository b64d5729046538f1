"""The names that real scripts and libraries were seen to use, which census.txt lists."""

import importlib
import inspect
import re
from pathlib import Path

import torchshim
from testing.processes import run_script
from torchshim._catalog.records import constraints_of

SCRIPTS, LIBRARIES = (
    part.split() for part in re.split("#.*", Path(__file__).with_name("census.txt").read_text("utf-8"))[1:])
# Quantized tensors, FX, TorchScript, ONNX and C++ extensions stay out. Their names only have to resolve.
EXCLUDED = ("torch.ao.", "torch.fx.", "torch.jit.", "torch.onnx.", "torch.ops.")
WRAPPER = "torch.nn.parallel.DistributedDataParallel"


def instances():
    """An object for each class of which the census names attributes that only its instances have."""
    layer = torchshim.nn.Linear(1, 1)
    return {"torch.nn.Module": layer, "torch.optim.Optimizer": torchshim.optim.SGD(layer.parameters()),
            "torch.utils.data.DataLoader": torchshim.utils.data.DataLoader([1])}


def resolve(name):
    """A list with the object behind a name, or an empty one."""
    item, path = torchshim, "torch"
    for part in name.removeprefix("torch.").split("."):
        if inspect.isclass(item) and not hasattr(item, part):
            item = instances().get(path, item)
        path = f"{path}.{part}"
        try:
            item = getattr(item, part) if hasattr(item, part) else importlib.import_module("torchshim" + path[5:])
        except ImportError:
            return []
    return [item]


def unresolved(names):
    """The attributes of the DDP wrapper need a job, and so have a test of their own."""
    return {name for name in names if not resolve(name) and name.rpartition(".")[0] != WRAPPER}


def test_public_names_that_scripts_use_are_supported():
    public = [name for name in SCRIPTS if not re.search(r"\._(?!_)", name) and not f"{name}.".startswith(EXCLUDED)]
    assert len(public) > 300 and not unresolved(public)
    records = {name: constraints_of(item) for name in public for item in resolve(name)}
    assert not [name for name, record in records.items() if record and record.inert]


def test_every_other_name_resolves():
    assert not unresolved(SCRIPTS + LIBRARIES)


def test_attributes_of_the_ddp_wrapper(tmp_path):
    names = [name.rpartition(".")[2] for name in SCRIPTS + LIBRARIES if name.startswith(f"{WRAPPER}.")]
    assert run_script(tmp_path, f"""
        import torchshim as torch
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        wrapper = {WRAPPER}(torch.nn.Linear(1, 1))
        print(*(name for name in {names} if hasattr(wrapper, name)))
    """).stdout.split() == names != []
