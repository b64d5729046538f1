"""Write the index of the operators in `torch.ops.aten`, with their signatures. It needs PyTorch 2.13."""

import json
from pathlib import Path

import torch

INDEX = Path(__file__).parents[1] / "torchshim" / "library" / "aten.json"
NATIVE = (torch._C._VariableFunctions, torch._C.TensorBase, torch._C._nn, torch._C._linalg, torch._C._fft,
          torch._C._special)


def homes(name):
    """The public functions that take an operator's own arguments. One that is written in Python may take others."""
    prefix, _, rest = name.partition("_")
    owners = {name: torch, f"Tensor.{name}": torch.Tensor, f"nn.functional.{name}": torch.nn.functional}
    if prefix in ("linalg", "fft", "special"):
        owners[f"{prefix}.{rest}"] = getattr(torch, prefix)
    found = {path: getattr(owner, path.rpartition(".")[2], None) for path, owner in owners.items()}
    return [path for path, item in found.items()
            if callable(item) and any(getattr(native, name, None) is item for native in NATIVE)]


def build():
    """For each operator, its public functions and the signature of each overload that takes no `out`."""
    index = {}
    for qualified in sorted(torch._C._dispatch_get_all_op_names()):
        name, _, overload = qualified.removeprefix("aten::").partition(".")
        if qualified.startswith("aten::"):
            schema = getattr(getattr(torch.ops.aten, name), overload or "default")._schema
            if not any(item.is_out for item in schema.arguments):
                _, signatures = index.setdefault(name, [homes(name), {}])
                signatures[overload or "default"] = str(schema).removeprefix(qualified)
    return index


if __name__ == "__main__":
    LINES = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in build().items())
    INDEX.write_text("{\n" + ",\n".join(LINES) + "\n}\n", encoding="utf-8")
