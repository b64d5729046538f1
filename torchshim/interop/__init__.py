"""Modules as functions of JAX, and functions of JAX as ops. See docs/jax.md."""

from torchshim._engine import bridge as _bridge
from torchshim.interop._as_jax import as_jax
from torchshim.interop._as_torch import JaxModule, as_torch

SizeDependence, TracedValueError = _bridge.SizeDependence, _bridge.TracedValueError

__all__ = ["JaxModule", "SizeDependence", "TracedValueError", "as_jax", "as_torch"]
