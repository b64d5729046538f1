"""Masking parts of parameters. A pruned tensor is `name_orig * name_mask`, computed before each call."""

from __future__ import annotations

import abc
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import torchshim as torch
from torchshim._catalog.records import common
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor, wrap_dim
from torchshim.nn.modules.module import Module

__all__ = ["BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured", "PruningContainer",
           "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity", "is_pruned",
           "l1_unstructured", "ln_structured", "random_structured", "random_unstructured", "remove"]

common("torch.nn.utils.prune", "Among elements of equal importance, other ones may be pruned than in PyTorch.")

# pylint: disable=arguments-differ  # each `apply` names the arguments of its own class
# mypy: disable-error-code="override"


def _checked_amount(amount: Any) -> Any:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"amount must be an int or a float, not {type(amount).__name__}")
    if amount < 0 or not isinstance(amount, numbers.Integral) and float(amount) > 1:
        raise ValueError(f"amount must be a fraction in [0, 1] or a count of at least 0, but got {amount}")
    return amount


def _count(amount: Any, total: int) -> int:
    """How many of `total` things an amount stands for."""
    count = int(amount) if isinstance(amount, numbers.Integral) else round(amount * total)
    if count > total:
        raise ValueError(f"cannot prune {count} of {total}")
    return count


def _without(mask: Tensor, scores: Tensor, count: int, largest: bool) -> Tensor:
    """`mask`, zeroed where `scores`, which broadcasts to it, has its `count` smallest or largest elements."""
    keep = mask.new_ones(scores.numel())
    keep[scores.detach().reshape(-1).topk(count, largest=largest)[1]] = 0
    return mask * keep.view(scores.shape)


def _channel_shape(tensor: Tensor, dim: int) -> list[int]:
    """The shape of one number for each slice along `dim`."""
    if tensor.dim() < 2:
        raise ValueError(f"structured pruning needs at least 2 dimensions, but got the shape {list(tensor.shape)}")
    return [size if axis == wrap_dim(dim, tensor.dim()) else 1 for axis, size in enumerate(tensor.shape)]


def _hook_key(module: Module, name: str) -> int | None:
    return next((key for key, hook in module._forward_pre_hooks.items()
                 if isinstance(hook, BasePruningMethod) and hook._tensor_name == name), None)


def _scores(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(f"importance_scores must have the shape {list(tensor.shape)}, not {list(given.shape)}")
    return tensor if given is None else given


class BasePruningMethod(abc.ABC):
    """The hook that applies a mask. Subclasses define `compute_mask`, and `PRUNING_TYPE`.

    That is "unstructured", "structured" or "global": whether repeated pruning shows the method only the elements that
    are left, only the slices along its `dim` that are left, or everything.
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with further zeros chosen from the importance scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None,
              **kwargs: Any) -> BasePruningMethod:
        """Prune a module's parameter with a new instance, on top of any earlier pruning. Returns the hook."""
        method, tensor, key = cls(*args, **kwargs), getattr(module, name), _hook_key(module, name)
        method._tensor_name = name
        scores = _scores(tensor, importance_scores)
        if key is None:
            mask = method.compute_mask(scores, default_mask=torch.ones_like(tensor))
            module.register_parameter(f"{name}_orig", tensor)
            del module._parameters[name]
        else:
            earlier: Any = module._forward_pre_hooks[key]
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
            mask = method.compute_mask(scores, default_mask=getattr(module, f"{name}_mask").detach().clone())
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A tensor with the mask applied, apart from any module."""
        start = torch.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), default_mask=start)

    def remove(self, module: Module) -> None:
        """Make the pruning permanent: the parameter gets its name back, and keeps its zeros."""
        name, pruned = self._tensor_name, self.apply_mask(module)
        parameter = module._parameters.pop(f"{name}_orig")
        parameter.data = pruned
        delattr(module, f"{name}_mask")
        setattr(module, name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[Any, ...] = ()
        if args:
            self._tensor_name = args[0]._tensor_name
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Append a method for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"a PruningContainer holds pruning methods, not {type(method).__name__}")
        if method._tensor_name != self._tensor_name:
            raise ValueError(f"the container prunes {self._tensor_name!r}, but the method {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The mask after the last method has pruned what `default_mask` leaves."""
        method, mask = self._pruning_methods[-1], default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            dim = wrap_dim(method.dim, mask.dim())
            left = (*[slice(None)] * dim, mask.movedim(dim, 0).reshape(mask.size(dim), -1).sum(1) != 0)
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"PRUNING_TYPE must be unstructured, structured or global, not {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Sets up the mask, and prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask

    @classmethod
    def apply(cls, module: Module, name: str) -> BasePruningMethod:
        return super().apply(module, name)


class RandomUnstructured(BasePruningMethod):
    """Prunes random elements. An int `amount` is their number, and a float their share."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked_amount(amount)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        count = _count(self.amount, t.numel())
        return _without(default_mask, torch.rand_like(t), count, True) if count else default_mask.clone()

    @classmethod
    def apply(cls, module: Module, name: str, amount: float) -> BasePruningMethod:
        return super().apply(module, name, amount=amount)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements that are nearest to zero."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked_amount(amount)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without(default_mask, t.abs(), _count(self.amount, t.numel()), False)

    @classmethod
    def apply(cls, module: Module, name: str, amount: float,
              importance_scores: Tensor | None = None) -> BasePruningMethod:
        return super().apply(module, name, amount=amount, importance_scores=importance_scores)


class RandomStructured(BasePruningMethod):
    """Prunes random slices along `dim`."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = _checked_amount(amount), dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        shape, count = _channel_shape(t, self.dim), _count(self.amount, t.size(self.dim))
        return _without(default_mask, torch.rand(shape, device=t.device), count, False) if count else default_mask

    @classmethod
    def apply(cls, module: Module, name: str, amount: float, dim: int = -1) -> BasePruningMethod:
        return super().apply(module, name, amount=amount, dim=dim)


class LnStructured(BasePruningMethod):
    """Prunes the slices along `dim` that have the least norm of order `n`."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        self.amount, self.n, self.dim = _checked_amount(amount), n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        shape = _channel_shape(t, self.dim)
        norms = torch.norm(t, self.n, [axis for axis in range(t.dim()) if axis != self.dim % t.dim()])
        return _without(default_mask, norms.view(shape), _count(self.amount, len(norms)), False)

    @classmethod
    def apply(cls, module: Module, name: str, amount: float, n: Any, dim: int,
              importance_scores: Tensor | None = None) -> BasePruningMethod:
        return super().apply(module, name, amount=amount, n=n, dim=dim, importance_scores=importance_scores)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"the mask must have the shape {list(t.shape)}, not {list(self.mask.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)

    @classmethod
    def apply(cls, module: Module, name: str, mask: Tensor) -> BasePruningMethod:
        return super().apply(module, name, mask=mask)


def identity(module: Module, name: str) -> Any:
    """Apply `Identity` to a parameter, and return the module."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Module, name: str, amount: float) -> Any:
    """Apply `RandomUnstructured` to a parameter, and return the module."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Module, name: str, amount: float, importance_scores: Tensor | None = None) -> Any:
    """Apply `L1Unstructured` to a parameter, and return the module."""
    L1Unstructured.apply(module, name, amount, importance_scores)
    return module


def random_structured(module: Module, name: str, amount: float, dim: int) -> Any:
    """Apply `RandomStructured` to a parameter, and return the module."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(module: Module, name: str, amount: float, n: Any, dim: int,
                  importance_scores: Tensor | None = None) -> Any:
    """Apply `LnStructured` to a parameter, and return the module."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores)
    return module


def custom_from_mask(module: Module, name: str, mask: Tensor) -> Any:
    """Apply `CustomFromMask` to a parameter, and return the module."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(parameters: Iterable[tuple[Module, str]], pruning_method: type[BasePruningMethod],
                        importance_scores: dict[tuple[Module, str], Tensor] | None = None, **kwargs: Any) -> None:
    """Prune several (module, name) pairs as if they were one vector. `kwargs` go to the method."""
    method, places = pruning_method(**kwargs), list(parameters)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global pruning needs an unstructured method, but got {pruning_method.__name__}")
    method._tensor_name = ""
    scores = [(importance_scores or {}).get(place, getattr(*place)) for place in places]
    masks = [getattr(module, f"{name}_mask", torch.ones_like(getattr(module, name))) for module, name in places]
    joined = PruningContainer(method).compute_mask(*(torch.cat([item.reshape(-1) for item in side])
                                                     for side in (scores, masks)))
    for place, part in zip(places, joined.split([mask.numel() for mask in masks])):
        custom_from_mask(*place, part.view_as(getattr(*place)))


def remove(module: Module, name: str) -> Any:
    """Make the pruning of a parameter permanent, and drop its mask and hook."""
    key = _hook_key(module, name)
    if key is None:
        raise ValueError(f"the parameter {name!r} of {module._get_name()} is not pruned")
    module._forward_pre_hooks.pop(key).remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any parameter in the module or its descendants is pruned."""
    return any(isinstance(hook, BasePruningMethod) for layer in module.modules()
               for hook in layer._forward_pre_hooks.values())


_populate(globals())
