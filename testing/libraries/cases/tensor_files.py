"""safetensors."""

from pathlib import Path

import safetensors
import safetensors.torch
import torch

DTYPES = ("bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64 "
          "float8_e4m3fn float8_e5m2").split()


def contents():
    """Values that are exact in every dtype, in tensors that came about in every way."""
    grid = torch.arange(12.0).reshape(3, 4)
    changed = grid.clone()
    changed[1] += 5
    return {**{name: (grid % 7).to(getattr(torch, name)) for name in DTYPES}, "scalar": torch.tensor(2.5),
            "empty": torch.zeros(0, 3), "turned": grid.T.contiguous(), "rows": (grid * 2)[1:], "changed": changed,
            "parameter": torch.nn.Parameter(grid + 1), "shared": torch.from_numpy(grid.numpy() - 3),
            "pending": torch.ones(300, 300, requires_grad=True) @ torch.ones(300, 300), "constant": torch.ones(5)}


def readable(tensors):
    return {name: (str(item.dtype), item.float() if "float8" in name else item.detach())
            for name, item in sorted(tensors.items())}


def save(path):
    safetensors.torch.save_file(contents(), path, metadata={"format": "pt"})
    return Path(path).read_bytes(), safetensors.torch.save(contents())


def load(path):
    with safetensors.safe_open(path, "pt") as file:
        parts = [file.get_tensor("float32"), file.get_slice("bfloat16")[1:, :2], file.get_slice("int64")[2],
                 file.get_slice("pending").get_shape(), file.metadata()]
    return readable(safetensors.torch.load_file(path)), readable(safetensors.torch.load(Path(path).read_bytes())), parts


def change_after_loading(path):
    """The tensors' sum after a write to them, and what a second load finds."""
    tensors = safetensors.torch.load_file(path)
    tensors["float32"].mul_(2)
    return tensors["float32"], tensors["float64"], safetensors.torch.load_file(path)["float32"]


def tied_model():
    model = torch.nn.Sequential(torch.nn.Embedding(5, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 5))
    model[2].weight = model[0].weight
    return model


def save_trained(path):
    model = tied_model()
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(2):  # the second file must not hold the first one's memory
        model(torch.arange(4)).square().sum().backward()
        optimizer.step()
        safetensors.torch.save_model(model, path)
    return model.eval()(torch.arange(5)).detach()


def load_trained(path):
    model = tied_model()
    safetensors.torch.load_model(model, path)
    return model.eval()(torch.arange(5)).detach()


def refusals():
    x, found = torch.ones(2, 3), []
    for tensors in ({"a": x, "b": x[0]}, {"a": x.T}):
        try:
            safetensors.torch.save(tensors)
        except (RuntimeError, ValueError) as error:
            found.append(type(error).__name__)
    return found
