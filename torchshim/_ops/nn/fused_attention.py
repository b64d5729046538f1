"""Attention through cuDNN, which never holds the matrix of scores."""

from __future__ import annotations

import jax

from torchshim._engine import devices
from torchshim._engine.switches import InForce
from torchshim._ops.switches import Switches
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.tensor import Tensor

_WIDEST_HEAD = 128
_FIRST_CAPABILITY = (8, 0)


def suits(query: Tensor, key: Tensor, value: Tensor, is_causal: bool, enable_gqa: bool) -> bool:
    """Whether cuDNN takes this attention, which has neither a mask nor dropout, and the user's switches allow it."""
    if not all(isinstance(item, Tensor) and item.ndim == 4 and item.numel() for item in (query, key, value)):
        return False
    device, (batch, heads, length, width) = query._layout.spec.device, query.shape
    if query.dtype not in (dtypes.float16, dtypes.bfloat16) or devices.capability(device) < _FIRST_CAPABILITY:
        return False
    allowed = any(Switches.attention[kind] for kind in ("flash", "mem_efficient", "cudnn"))
    shared, others = key.shape[1:3]
    return (allowed and not InForce.switches.deterministic
            and key._layout.spec is value._layout.spec and key.dtype is query.dtype
            and key.shape == (batch, shared, others, width) and not width % 8 and width <= _WIDEST_HEAD
            and (shared == heads or enable_gqa and not heads % shared)
            and not length % 2 and not others % 2 and (length == others or not is_causal))


@kernel(None, residuals=True)
def fused_attention(query: Array, key: Array, value: Array, scale: float, is_causal: bool) -> Array:
    """Attention on (batch, heads, length, width). It can be differentiated once."""
    operands = (item.swapaxes(1, 2) for item in (query, key, value))
    return jax.nn.dot_product_attention(*operands, scale=scale, is_causal=is_causal,
                                        implementation="cudnn").swapaxes(1, 2)
