"""PyTorch's operator database: which entries are public and dense, and how to call each on torchshim."""

import dataclasses
import functools
import operator
import re

import torch as pytorch
from torch.testing._internal.common_methods_invocations import op_db

import torchshim

# Private names, sparse tensors, and operators that exist only for CUDA's runtime compiler.
OUT_OF_SCOPE = re.compile(r"_(?!_)|torch\.|sparse|to_sparse|jiterator|.*\._")
# Their results are random or uninitialised. Shapes and dtypes are compared here, and distributions in other tests.
UNPREDICTABLE = re.compile(
    r"(new_)?empty.*|bernoulli|cauchy|exponential|geometric|log_normal|multinomial|normal.*|uniform|rand.*|resize_.*"
    r"|(svd|pca)_lowrank|nn\.functional\.(.*dropout.*|rrelu|gumbel_softmax)")
# The entries that PyTorch calls through a function of its own, where the plain name would do something else.
CALLS = {
    "T": lambda torch: lambda x: x.T, "mT": lambda torch: lambda x: x.mT,
    "H": lambda torch: lambda x: x.H, "mH": lambda torch: lambda x: x.mH,
    "__getitem__": lambda torch: operator.getitem,
    "where": lambda torch: lambda x, condition, other: torch.where(condition, x, other),
    "einsum": lambda torch: lambda tensors, equation: torch.einsum(equation, tensors),
    "polygamma": lambda torch: lambda x, n: torch.polygamma(n, x),
    "special.polygamma": lambda torch: lambda x, n: torch.special.polygamma(n, x),
    "nn.functional.embedding": lambda torch: _weight_first(torch.nn.functional.embedding),
    "nn.functional.embedding_bag": lambda torch: _weight_first(torch.nn.functional.embedding_bag),
    "chain_matmul": lambda torch: torch.chain_matmul,
    "linalg.pinv.singular": lambda torch: lambda a, b: torch.linalg.pinv(a @ b.mT),
    "svd_lowrank": lambda torch: lambda a, b, **kwargs: torch.svd_lowrank(a @ b.mT, **kwargs),
    "pca_lowrank": lambda torch: lambda a, b, **kwargs: torch.pca_lowrank(a @ b.mT, **kwargs),
    "resize_": lambda torch: lambda x, shape: x.clone().resize_(shape),
    "resize_as_": lambda torch: lambda x, other: x.clone().resize_as_(other),
    "zero_": lambda torch: lambda x: x.clone().zero_(),
    "normal.in_place": lambda torch: lambda x, *args, **kwargs: x.clone().normal_(*args, **kwargs),
}


class Ours:
    """Where torchshim's side of a sample lies. PyTorch's is always on the CPU."""

    device = "cpu"


def _weight_first(look_up):
    return lambda weight, ids, **kwargs: look_up(ids, weight, **kwargs)


def full_name(info):
    """The name of an entry, with its variant."""
    return ".".join(filter(None, (info.name, info.variant_test_name)))


ENTRIES = {full_name(info): info for info in op_db
           if not OUT_OF_SCOPE.match(info.name) and info.supported_dtypes("cpu")}


def lookup(torch, name):
    """The function that a dotted name means: in the module, else a method, else only an in-place method."""
    try:
        found = functools.reduce(getattr, name.removeprefix("torch.").split("."), torch)
        if callable(found) and not name.startswith("__"):
            return found
    except AttributeError:
        pass
    if "." not in name and hasattr(torch.Tensor, name):
        return getattr(torch.Tensor, name)
    if "." not in name and hasattr(torch.Tensor, f"{name}_"):
        return lambda x, *args, **kwargs: getattr(x.clone(), f"{name}_")(*args, **kwargs)
    return None


def function(torch, info):
    """What an entry calls on one side; None if that side lacks it."""
    special = CALLS.get(full_name(info)) or CALLS.get(info.name)
    found = lookup(torch, info.name)
    return special(torch) if special and (found or hasattr(torch.Tensor, info.name)) else found


def other_spellings(info):
    """(name, in place) for each alias, method and in-place method that PyTorch has for an entry."""
    for name in (info.name, *(alias.name for alias in info.aliases)):
        if name != info.name:
            yield name, False
        if info.name not in CALLS and "." not in name and not name.startswith("__"):
            if hasattr(pytorch.Tensor, name) and hasattr(pytorch, name) and info.method_variant is not None:
                yield f"Tensor.{name}", False
            if hasattr(pytorch.Tensor, f"{name}_") and info.inplace_variant is not None:
                yield f"Tensor.{name}_", True


def mirror_tensor(item, torch):
    """A copy of a tensor for one side, with the same strides."""
    dtype = mirror(item.dtype, torch, False)
    if item.is_meta:
        return torch.empty(tuple(item.shape), dtype=dtype, device="meta")
    plain = item.detach().resolve_conj().resolve_neg()
    size = plain.untyped_storage().nbytes() // plain.element_size()
    flat = plain.as_strided((size,), (1,), 0)
    copy = flat.clone() if torch is pytorch else torchshim.tensor(
        (flat.float() if flat.dtype is pytorch.bfloat16 else flat).numpy(), dtype=dtype, device=Ours.device)
    if plain.is_contiguous() and plain.numel() == size and size and torch is not pytorch:
        return torchshim.tensor(copy.reshape(plain.shape))  # as most tensors are: no view of anything
    return copy.as_strided(plain.shape, plain.stride(), plain.storage_offset()).detach()


def mirror(item, torch, grad):  # pylint: disable=too-many-return-statements
    """A copy of a sample's argument for one side. With `grad`, tensors keep `requires_grad`."""
    if isinstance(item, pytorch.Tensor):
        return mirror_tensor(item, torch).requires_grad_(grad and item.requires_grad)
    if isinstance(item, (pytorch.dtype, pytorch.layout, pytorch.memory_format)):
        return getattr(torch, str(item).removeprefix("torch."))
    if isinstance(item, (pytorch.device, str)) and str(item) == "cpu" and torch is not pytorch:
        return torch.device(Ours.device)
    if isinstance(item, (pytorch.device, pytorch.Size)):
        return torch.Size(item) if isinstance(item, pytorch.Size) else torch.device(str(item))
    if isinstance(item, pytorch.nn.PairwiseDistance):
        return torch.nn.PairwiseDistance(item.norm, item.eps, item.keepdim)
    if type(item).__name__ == "LinearCrossEntropyOptions":
        return torch.nn.LinearCrossEntropyOptions(**mirror(dataclasses.asdict(item), torch, grad))
    if isinstance(item, dict):
        return {key: mirror(entry, torch, grad) for key, entry in item.items()}
    if isinstance(item, slice):
        return slice(*mirror((item.start, item.stop, item.step), torch, grad))
    if type(item) in (list, tuple):
        return type(item)(mirror(entry, torch, grad) for entry in item)
    return item
