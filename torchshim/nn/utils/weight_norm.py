"""Weight normalization as a forward pre-hook. `parametrizations.weight_norm` is its successor."""

from __future__ import annotations

import warnings
from typing import Any

from torchshim import linalg
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter, is_lazy

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]


def _lengths(weight: Tensor, dim: int) -> Tensor:
    """The norm of each slice along `dim`, ready to broadcast. -1 stands for the whole tensor, as in PyTorch."""
    if dim == -1:
        return linalg.vector_norm(weight)
    others = list(range(weight.dim()))
    del others[dim]
    return linalg.vector_norm(weight, dim=others, keepdim=True) if others else weight.abs()


def _with_lengths(direction: Tensor, lengths: Tensor, dim: int) -> Tensor:
    return direction * (lengths / _lengths(direction, dim))


def _hook_key(module: Module, kind: type, name: str) -> int | None:
    """The key of the module's forward pre-hook that has this class and serves this tensor."""
    hooks = module._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, kind) and getattr(hook, "name") == name), None)


def _take_parameter(module: Module, kind: type, name: str) -> Parameter:
    """Remove a parameter from a module, for a hook of this class to compute it from now on."""
    if _hook_key(module, kind, name) is not None:
        raise RuntimeError(f"the parameter {name!r} already has a {kind.__name__} hook")
    weight = module.get_parameter(name)
    if is_lazy(weight):
        raise ValueError(f"the parameter {name!r} is uninitialized; run the module once before normalizing it")
    delattr(module, name)
    return weight


def _remove_hook(module: Module, kind: type, name: str) -> Module:
    key = _hook_key(module, kind, name)
    if key is None:
        raise ValueError(f"{module._get_name()} has no {kind.__name__} hook on {name!r}")
    module._forward_pre_hooks.pop(key).remove(module)
    return module


class WeightNorm:
    """The hook that computes a weight from its lengths, `name_g`, and its direction, `name_v`."""

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        """The weight."""
        return _with_lengths(getattr(module, f"{self.name}_v"), getattr(module, f"{self.name}_g"), self.dim)

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module))

    @staticmethod
    def apply(module: Module, name: str, dim: int | None) -> WeightNorm:
        """Split a module's parameter, and register a new hook for it."""
        hook = WeightNorm(name, dim)
        weight = _take_parameter(module, WeightNorm, name).detach()
        module.register_parameter(f"{name}_g", Parameter(_lengths(weight, hook.dim)))
        module.register_parameter(f"{name}_v", Parameter(weight))
        module.register_forward_pre_hook(hook)
        hook(module, ())
        return hook

    def remove(self, module: Module) -> None:
        """Make the weight one parameter again."""
        weight = self.compute_weight(module)
        for suffix in ("_g", "_v"):
            delattr(module, self.name + suffix)
        setattr(module, self.name, Parameter(weight))


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Any:
    """Train a weight's direction and its length along `dim` apart. Deprecated for `parametrizations.weight_norm`."""
    warnings.warn("nn.utils.weight_norm is deprecated; use nn.utils.parametrizations.weight_norm", FutureWarning,
                  stacklevel=2)
    WeightNorm.apply(module, name, dim)
    return module


def remove_weight_norm(module: Module, name: str = "weight") -> Any:
    """Undo `weight_norm`, keeping the weight's present value."""
    return _remove_hook(module, WeightNorm, name)
