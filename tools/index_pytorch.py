"""Write the index of PyTorch's public names that the catalog counts against. It needs PyTorch 2.13."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path

import torch

INDEX = Path(__file__).parents[1] / "torchshim" / "_catalog" / "pytorch_names.json"
CLASSES = {"torch.Tensor": torch.Tensor, "torch.nn.Module": torch.nn.Module}
NAMESPACES = """
    accelerator amp autograd autograd.functional autograd.graph autograd.profiler backends backends.cpu backends.cuda
    backends.cudnn backends.mps compiler cpu cuda cuda.amp distributed distributed.checkpoint
    distributed.checkpoint.format_utils distributed.checkpoint.metadata distributed.checkpoint.state_dict
    distributed.checkpoint.stateful distributed.device_mesh distributed.fsdp distributed.nn.functional distributed.optim
    distributed.pipelining distributed.tensor distributed.tensor.parallel distributions distributions.constraints
    distributions.transforms fft func hub jit library linalg masked multiprocessing nn nn.attention nn.functional
    nn.init nn.parallel nn.parameter nn.utils nn.utils.parametrizations nn.utils.parametrize nn.utils.prune nn.utils.rnn
    optim optim.lr_scheduler optim.swa_utils overrides profiler random serialization signal.windows special testing
    utils.checkpoint utils.data utils.data.distributed utils.dlpack utils.tensorboard
""".split()


def public_names(module):
    """The names that a module offers, without what it merely imports from elsewhere."""
    declared = set(getattr(module, "__all__", ()))
    partial = module.__name__ in ("torch", "torch.autograd")
    found = set(declared)
    for name in dir(module) if partial or not declared else ():
        home = getattr(getattr(module, name), "__module__", None) or "torch"
        imported = module.__name__ == "torch.nn.functional" and inspect.isclass(getattr(module, name))
        if home.partition(".")[0] == "torch" and not imported and (callable(getattr(module, name)) or name.islower()):
            found.add(name)
    return sorted(name for name in found
                  if not name.startswith("_") and hasattr(module, name) and not inspect.ismodule(getattr(module, name)))


def submodules(folder, prefix):
    """Every public module below a folder, found without importing any."""
    for item in pkgutil.iter_modules([str(folder)]):
        if not item.name.startswith("_"):
            yield f"{prefix}.{item.name}"
            if item.ispkg:
                yield from submodules(folder / item.name, f"{prefix}.{item.name}")


def build():
    """The index, as it is stored."""
    modules = ["torch", *(f"torch.{name}" for name in NAMESPACES)]
    names = {name: public_names(importlib.import_module(name)) for name in modules}
    names.update({name: [item for item in dir(cls) if not item.startswith("_")] for name, cls in CLASSES.items()})
    return {"names": dict(sorted(names.items())), "modules": sorted(submodules(Path(torch.__file__).parent, "torch"))}


if __name__ == "__main__":
    INDEX.write_text(json.dumps(build(), indent=0) + "\n", encoding="utf-8")
