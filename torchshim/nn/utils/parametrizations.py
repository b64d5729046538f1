"""Ready-made parametrizations: orthogonal matrices, weight normalization and spectral normalization."""

from __future__ import annotations

import functools
from typing import Any

import torchshim as torch
from torchshim import linalg
from torchshim._namespace import populate as _populate
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor, wrap_dim
from torchshim.nn.modules.module import Module
from torchshim.nn.utils.parametrize import register_parametrization
from torchshim.nn.utils.spectral_norm import _as_matrix, _check_iterations, _output_dim, _random_vectors, _unit
from torchshim.nn.utils.weight_norm import _lengths, _with_lengths

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_FIRST_POWER_ITERATIONS = 15


def _tensor_named(module: Module, name: str) -> Tensor:
    found = getattr(module, name, None)
    if not isinstance(found, Tensor):
        raise ValueError(f"{module._get_name()} has no parameter or buffer {name!r}")
    return found


def _identity(like: Tensor, rows: int, columns: int) -> Tensor:
    return torch.eye(rows, columns, dtype=like.dtype, device=like.device)


def _diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(0, -2, -1)


def _completed(tall: Tensor) -> Tensor:
    """Square orthogonal matrices whose first columns are those of `tall`, made orthonormal. The rest is random."""
    rows, columns = tall.shape[-2:]
    if rows > columns:
        tall = torch.cat([tall, tall.new_empty(*tall.shape[:-1], rows - columns).normal_()], -1)
    elif torch.allclose(tall.mH @ tall, _identity(tall, rows, rows), atol=10 * rows * torch.finfo(tall.dtype).eps):
        return tall.clone()
    basis, triangle = linalg.qr(tall)
    return basis * _diagonal(triangle).sgn().unsqueeze(-2)


class _Orthogonal(Module):
    """Maps the lower triangle of a matrix to an orthogonal one, which is then turned by `base` if there is one."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def forward(self, X: Tensor) -> Tensor:
        wide = X.size(-2) < X.size(-1)
        result = self._mapped(X.mT if wide else X)
        if "base" in self._buffers:
            result = self.base @ result
        return result.mT if wide else result

    def _mapped(self, tall: Tensor) -> Tensor:
        if self.orthogonal_map == "householder":
            vectors = tall.tril(-1)
            signs = _diagonal(tall).int().unsqueeze(-2)  # as integers, so that they get no gradient
            return linalg.householder_product(vectors, 2 / (1 + vectors.square().sum(-2))) * signs
        rows, columns = tall.shape[-2:]
        lower = torch.cat([tall.tril(), tall.new_zeros(*tall.shape[:-1], rows - columns)], -1)
        skew, identity = lower - lower.mH, _identity(tall, rows, rows)
        if self.orthogonal_map == "cayley":
            return linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]
        return linalg.matrix_exp(skew)[..., :columns]

    @no_grad()
    def right_inverse(self, Q: Tensor) -> Tensor:
        """An input that gives `Q`, or its orthogonal factor if it is not orthogonal."""
        if Q.shape != self.shape:
            raise ValueError(f"the matrix must have the shape {list(self.shape)}, but has {list(Q.shape)}")
        wide = Q.size(-2) < Q.size(-1)
        tall = Q.mT if wide else Q
        if "base" in self._buffers:
            self.register_buffer("base", _completed(tall))
            return -_identity(Q, *Q.shape[-2:]).expand_as(Q).clone()
        if self.orthogonal_map != "householder":
            raise NotImplementedError(f"with {self.orthogonal_map}, assigning a matrix needs use_trivialization=True")
        vectors, scales = torch.geqrf(tall)
        signs = _diagonal(vectors).sign()
        _diagonal(vectors).copy_(torch.where(scales == 0, -signs, signs))  # LAPACK skips a reflection; we never do
        return vectors.mT if wide else vectors


def orthogonal(module: Module, name: str = "weight", orthogonal_map: str | None = None, *,
               use_trivialization: bool = True) -> Any:
    """Keep a matrix, or a batch of them, orthogonal or unitary, by "matrix_exp", "cayley" or "householder"."""
    weight = _tensor_named(module, name)
    if weight.dim() < 2:
        raise ValueError(f"only matrices can be orthogonal, but {name!r} has the shape {list(weight.shape)}")
    maps = ["matrix_exp", "cayley", *([] if weight.dtype.is_complex else ["householder"])]
    if orthogonal_map is None:
        orthogonal_map = "householder" if weight.size(-1) != weight.size(-2) and "householder" in maps else "matrix_exp"
    if orthogonal_map not in maps:
        raise ValueError(f"for a {weight.dtype} weight, orthogonal_map must be one of {maps}, not {orthogonal_map!r}")
    return register_parametrization(module, name, _Orthogonal(weight, orthogonal_map, use_trivialization), unsafe=True)


class _WeightNorm(Module):
    """Computes a weight from its lengths and its direction."""

    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _with_lengths(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        """The lengths and the direction."""
        return _lengths(weight, self.dim), weight


def _rename_hook_entries(name: str, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    """Accept a state dict that was saved with the hook form of weight normalization."""
    keys = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    for place, key in enumerate(keys if all(key in state_dict for key in keys) else ()):
        state_dict[f"{prefix}parametrizations.{name}.original{place}"] = state_dict.pop(key)


def weight_norm(module: Module, name: str = "weight", dim: int | None = 0) -> Any:
    """Train a weight's direction and its length along `dim` apart. With `dim=None` it has a single length."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_hook_entries, name))
    return module


class _SpectralNorm(Module):
    """Divides a weight by its largest singular value, estimated from the singular vectors `_u` and `_v`."""

    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        _check_iterations(n_power_iterations)
        self.dim, self.eps, self.n_power_iterations = wrap_dim(dim, weight.dim()), eps, n_power_iterations
        if weight.dim() > 1:
            for name, vector in zip(("_u", "_v"), _random_vectors(weight, self.dim, eps)):
                self.register_buffer(name, vector)
            self._power_method(_as_matrix(weight, self.dim), _FIRST_POWER_ITERATIONS)

    @no_grad()
    def _power_method(self, matrix: Tensor, rounds: int) -> None:
        for _ in range(rounds):
            self._u.copy_(_unit(matrix.mv(self._v), self.eps))
            self._v.copy_(_unit(matrix.mH.mv(self._u), self.eps))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return _unit(weight, self.eps)
        matrix = _as_matrix(weight, self.dim)
        self._power_method(matrix, self.n_power_iterations if self.training else 0)
        return weight / torch.vdot(self._u, matrix.mv(self._v))

    def right_inverse(self, value: Tensor) -> Tensor:
        """The value itself, which is normalized when it is read."""
        return value


def spectral_norm(module: Module, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12,
                  dim: int | None = None) -> Any:
    """Divide a weight by its largest singular value. Each read in training mode refines the estimate."""
    norm = _SpectralNorm(_tensor_named(module, name), n_power_iterations, _output_dim(module, dim), eps)
    return register_parametrization(module, name, norm)


_populate(globals())
