"""Spectral normalization as a forward pre-hook. `parametrizations.spectral_norm` is its successor."""

from __future__ import annotations

from typing import Any

from torchshim import linalg
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules import conv
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter
from torchshim.nn.utils.weight_norm import _remove_hook, _take_parameter

__all__ = ["SpectralNorm", "SpectralNormStateDictHook", "remove_spectral_norm", "spectral_norm"]


def _output_dim(module: Module, dim: int | None) -> int:
    """`dim`, which by default is the dimension of the module's weight that counts its outputs."""
    transposed = isinstance(module, (conv.ConvTranspose1d, conv.ConvTranspose2d, conv.ConvTranspose3d))
    return int(transposed) if dim is None else dim


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def _unit(vector: Tensor, eps: float) -> Tensor:
    return vector / linalg.vector_norm(vector).clamp(min=eps)


def _random_vectors(weight: Tensor, dim: int, eps: float) -> list[Tensor]:
    """First guesses at the left and the right singular vector."""
    return [_unit(weight.new_empty(size).normal_(), eps) for size in _as_matrix(weight.detach(), dim).shape]


def _check_iterations(count: int) -> None:
    if count <= 0:
        raise ValueError(f"n_power_iterations must be positive, but got {count}")


class SpectralNorm:
    """The hook that divides `name_orig` by its largest singular value, estimated from `name_u` and `name_v`."""

    def __init__(self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        _check_iterations(n_power_iterations)
        self.name, self.dim, self.n_power_iterations, self.eps = name, dim, n_power_iterations, eps

    def reshape_weight_to_matrix(self, weight: Tensor) -> Tensor:
        """The weight with `dim` as rows and everything else as columns."""
        return _as_matrix(weight, self.dim)

    def compute_weight(self, module: Module, do_power_iteration: bool) -> Tensor:
        """The normalized weight, after improving the singular vectors in place if that is asked for."""
        weight, left, right = (getattr(module, self.name + suffix) for suffix in ("_orig", "_u", "_v"))
        matrix = self.reshape_weight_to_matrix(weight)
        with no_grad():
            for _ in range(self.n_power_iterations * do_power_iteration):
                right.copy_(_unit(matrix.t().mv(left), self.eps))
                left.copy_(_unit(matrix.mv(right), self.eps))
        return weight / left.dot(matrix.mv(right))

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    @staticmethod
    def apply(module: Module, name: str, n_power_iterations: int, dim: int, eps: float) -> SpectralNorm:
        """Rename a module's parameter, add the singular vectors, and register a new hook."""
        hook = SpectralNorm(name, n_power_iterations, dim, eps)
        weight = _take_parameter(module, SpectralNorm, name)
        module.register_parameter(f"{name}_orig", weight)
        setattr(module, name, weight.data)  # so that initializing the weight by its old name still works
        for suffix, vector in zip(("_u", "_v"), _random_vectors(weight, dim, eps)):
            module.register_buffer(name + suffix, vector)
        module.register_forward_pre_hook(hook)
        module._register_state_dict_hook(SpectralNormStateDictHook(hook))
        return hook

    def remove(self, module: Module) -> None:
        """Make the normalized weight a plain parameter."""
        weight = self.compute_weight(module, False)
        for suffix in ("_orig", "_u", "_v"):
            delattr(module, self.name + suffix)
        setattr(module, self.name, Parameter(weight))
        for key, hook in list(module._state_dict_hooks.items()):
            if isinstance(hook, SpectralNormStateDictHook) and hook.fn is self:
                del module._state_dict_hooks[key]


class SpectralNormStateDictHook:
    """Notes in a state dict's metadata which version of the format it has."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, module: Module, state_dict: Any, prefix: str, local_metadata: dict[str, Any]) -> None:
        local_metadata.setdefault("spectral_norm", {})[f"{self.fn.name}.version"] = 1


class SpectralNormLoadStateDictPreHook:
    """In a module that PyTorch has pickled. It converts state dicts from before PyTorch 1.0, which are refused here."""

    def __init__(self, fn: SpectralNorm) -> None:
        self.fn = fn

    def __call__(self, state_dict: Any, prefix: str, *_: Any) -> None:
        key = prefix + self.fn.name
        if key in state_dict and f"{key}_u" in state_dict and f"{key}_v" not in state_dict:
            raise RuntimeError(f'"{key}" was saved with the spectral norm of a PyTorch before 1.0. '
                               "Load it in PyTorch, and save it again.")


def spectral_norm(module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12,
                  dim: int | None = None) -> Any:
    """Divide a weight by its largest singular value. Each call in training mode refines the estimate."""
    SpectralNorm.apply(module, name, n_power_iterations, _output_dim(module, dim), eps)
    return module


def remove_spectral_norm(module: Module, name: str = "weight") -> Any:
    """Undo `spectral_norm`, keeping the normalized weight."""
    return _remove_hook(module, SpectralNorm, name)
