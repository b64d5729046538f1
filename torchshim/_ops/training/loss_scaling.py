"""Taking a loss scale out of gradients, and finding those that overflowed."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp

from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.overrides import overridable
from torchshim._tensor.tensor import Tensor


@kernel()
def _unscale(grad: Array, factor: Scalar) -> tuple[Array, Array]:
    return grad * factor, ~jnp.all(jnp.isfinite(grad))


@kernel(None)
def scale_after(overflows: Sequence[Raw], shrunk: Scalar, otherwise: Scalar) -> Array:
    """One of two numbers as a float32 tensor, by flags that the host need not read."""
    return jnp.where(jnp.any(jnp.stack(overflows)), shrunk.astype(jnp.float32), otherwise.astype(jnp.float32))


@overridable
def unscale(grads: Sequence[Tensor], factor: float | Tensor) -> list[Tensor]:
    """Multiply gradients by `factor` in place. Returns, per device, whether one of them was infinite or NaN."""
    flags: dict[str, Tensor] = {}
    with grad_enabled(False):
        for grad in grads:
            grad = getattr(grad._storage, "values", grad)  # those of a sparse one
            result, flag = _unscale(grad, factor)
            primitives.assign(grad, result)
            device = grad._layout.spec.device
            flags[device] = primitives.add(flags[device], flag) if device in flags else flag
    return list(flags.values())
