"""Write the indexes of PyTorch's names: the public ones that the catalog counts, and the rest that errors know.

It needs PyTorch 2.13, and imports most of its modules.
"""

import importlib
import inspect
import json
import pkgutil
import re
import sys
import warnings
from pathlib import Path

import torch

CATALOG = Path(__file__).parents[1] / "torchshim" / "_catalog"
CLASSES = {"torch.Tensor": torch.Tensor, "torch.nn.Module": torch.nn.Module}
# The namespaces of everyday training. Each counts all its names, also those that another one has.
CORE = """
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
# Programs, not modules: importing some of them runs them.
PROGRAMS = re.compile(r"\.(examples?|benchmarks|__main__|testing\._internal)(\.|$)")
# The depths of the compilers, where no library looks.
DEPTHS = re.compile(r"torch\.(_\w+\.\w+\.|onnx\._internal|_vendor)")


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


def submodules(folder=Path(torch.__file__).parent, prefix="torch"):
    """Every module below a folder, found without importing any."""
    for item in pkgutil.iter_modules([str(folder)]):
        yield f"{prefix}.{item.name}"
        if item.ispkg:
            yield from submodules(folder / item.name, f"{prefix}.{item.name}")


def loaded(name):
    """A module, or None if it needs a package or a device that is not here."""
    try:
        return importlib.import_module(name)
    except Exception as error:  # pylint: disable=broad-exception-caught
        print(f"{name} is left out: {error!r:.100}")
        return None


def further_namespaces(modules, counted):
    """The other public modules. An object counts once, at its shortest path."""
    for name in sorted((name for name in modules if "._" not in name), key=lambda name: (name.count("."), name)):
        module = modules[name]
        exports = hasattr(module, "__all__") or hasattr(module, "__path__")
        items = {member: getattr(module, member) for member in public_names(module)}
        own = [member for member, item in items.items() if id(item) not in counted and (
            exports and (callable(item) or member in getattr(module, "__all__", ()))
            or callable(item) and getattr(item, "__module__", None) == name)]
        counted |= {id(items[member]) for member in own if not isinstance(items[member], (int, str, type(None)))}
        if own:
            yield name, own


def home_of(item):
    """The module that a module, class, function or type hint comes from. None for any other value."""
    if inspect.ismodule(item):
        return item.__name__
    defined = inspect.isroutine(item) or inspect.isclass(item) or type(item).__module__ in ("typing", "__future__")
    return getattr(item, "__module__", None) if defined else None


def all_names(module):
    """A module's names, private ones too, without what it takes from other packages.

    A private one that is no package also goes without what it takes from the rest of PyTorch.
    """
    inner = "._" in module.__name__ and not hasattr(module, "__path__") and not module.__name__.startswith("torch._C")
    home = module.__name__ if inner else "torch"
    return sorted(name for name, item in list(vars(module).items()) if not name.startswith("__")
                  and f"{home_of(item) or module.__name__}.".startswith(f"{home}."))


def methods(cls):
    """A class's methods, without those that every Module has."""
    return sorted(name for name in dir(cls) if not name.startswith("__") and inspect.isroutine(getattr(cls, name, None))
                  and not (cls is not torch.nn.Module and issubclass(cls, torch.nn.Module)
                           and hasattr(torch.nn.Module, name)))


def build():
    """The two indexes, as they are stored. The second holds its names as text, which loads faster."""
    modules = {name: importlib.import_module(name) for name in ("torch", *(f"torch.{name}" for name in CORE))}
    names = {name: public_names(module) for name, module in modules.items()}
    counted = {id(getattr(modules[name], member)) for name, members in names.items() for member in members}
    names.update({name: [item for item in dir(cls) if not item.startswith("_")] for name, cls in CLASSES.items()})
    index = {"core": sorted(names),
             "private to Tensor": [name for name in dir(torch.Tensor) if re.match("_[^_]", name)]}
    found = sorted(submodules())
    others = {name: module for name in found if name not in modules and not PROGRAMS.search(name)
              and not DEPTHS.match(name) and (module := loaded(name))}
    names.update(further_namespaces(others, counted))
    modules |= others | {name: module for name, module in sys.modules.items() if name.startswith("torch._C.")}
    classes = {f"{name}.{member}": item for name, members in names.items() if name in modules for member in members
               if inspect.isclass(item := getattr(modules[name], member)) and name in index["core"]}
    contents = {name: " ".join(all_names(modules[name]) if name in modules else ())
                for name in sorted({*found, *modules})}
    return {"pytorch_names": {**index, "names": dict(sorted(names.items()))},
            "pytorch_contents": {"modules": contents, "methods": {
                name: text for name, cls in sorted(classes.items()) if (text := " ".join(methods(cls)))}}}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for stem, content in build().items():
        (CATALOG / f"{stem}.json").write_text(json.dumps(content, indent=0) + "\n", encoding="utf-8")
