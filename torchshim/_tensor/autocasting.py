"""Autocast: the layer that converts a function's floating arguments as its `autocast=` mark says."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from torchshim._engine.ir.values import META
from torchshim._tensor import dtypes, interception, primitives
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor

DEFAULT_DTYPES = {"cpu": dtypes.bfloat16, "cuda": dtypes.float16, "xpu": dtypes.float16, "mps": dtypes.float16,
                  "xla": dtypes.bfloat16, "hpu": dtypes.bfloat16, "mtia": dtypes.float16, "ipu": dtypes.float16}

# A mark says that autocast treats a function on some device. These are the ones that it leaves alone on each.
_LEFT_ALONE = {
    "cpu": frozenset("""
        __pow__ __rpow__ acos addcdiv addcmul addmv addr arccos arcsin arctan2 asin atan2 bilinear
        convolution cosh cosine_similarity cross cumprod cumsum dist dot erfinv exp expm1 frobenius_norm group_norm
        index_put interpolate layer_norm log log10 log1p log2 log_softmax logsumexp matrix_norm mv native_layer_norm
        norm normalize pdist pow reciprocal renorm rms_norm rsqrt scatter_add sinh softmax softmin softplus sum tan
        vdot vector_norm""".split()),
    "cuda": frozenset("""
        adaptive_avg_pool3d adaptive_max_pool3d adaptive_max_pool3d_with_indices avg_pool3d cholesky cholesky_ex
        cholesky_inverse cholesky_solve cond eig eigh eigvals eigvalsh fft fft2 fftn fractional_max_pool2d
        fractional_max_pool2d_with_indices fractional_max_pool3d fractional_max_pool3d_with_indices geqrf hfft hfft2
        hfftn householder_product ifft ifft2 ifftn ihfft ihfft2 ihfftn index_copy inv inv_ex inverse irfft irfft2 irfftn
        lp_pool3d lstsq lu_solve matrix_rank max_pool3d max_pool3d_with_indices max_unpool1d max_unpool2d max_unpool3d
        nanquantile orgqr ormqr pinverse polar qr quantile rfft rfft2 rfftn solve stft svd svdvals tensorinv tensorsolve
        trace triangular_solve view_as_complex""".split())}
# On the CPU these reach a matrix product, which is lowered.
_LOWERED_ON_CPU = frozenset({"tensordot", "inner"})


def settings(device_type: str) -> tuple[bool, dtypes.dtype]:
    """Whether autocast is on for a type of device in this thread, and its narrow dtype."""
    if device_type not in DEFAULT_DTYPES:
        raise RuntimeError(f"autocast does not know the device type {device_type!r}; use 'cpu' or 'cuda'")
    return mode.autocast.get(device_type) or (False, DEFAULT_DTYPES[device_type])


def configure(device_type: str, enabled: bool, dtype: dtypes.dtype) -> None:
    """Set what `settings` returns."""
    if enabled:
        interception.install(_layer, interception.AUTOCAST_DEPTH)
    mode.autocast = {**mode.autocast, device_type: (enabled, dtype)}


def is_eligible(item: Any, device_type: str) -> bool:
    """Whether autocast may convert an object: it must be a floating tensor below double precision on that device."""
    return (isinstance(item, Tensor) and item._layout.dtype.is_floating_point and item._layout.dtype.itemsize in (2, 4)
            and (item._layout.spec.device.startswith(device_type)
                 or item._layout.spec.device == META and mode.meta_stands_for == device_type))


@contextlib.contextmanager
def meta_standing_for(device_type: str) -> Iterator[None]:
    """For a rank that follows on `meta` what others compute on a device, and must find the dtypes that they do."""
    previous, mode.meta_stands_for = mode.meta_stands_for, device_type
    try:
        yield
    finally:
        mode.meta_stands_for = previous


def _eligible_among(items: Any, device_type: str) -> Iterator[Tensor]:
    for item in items:
        if item.__class__ in (tuple, list):
            yield from _eligible_among(item, device_type)
        elif is_eligible(item, device_type):
            yield item


def _converted(item: Any, replacements: dict[int, Tensor]) -> Any:
    if item.__class__ in (tuple, list):
        return item.__class__(_converted(part, replacements) for part in item)
    return replacements.get(id(item), item)


def _dtype_for(target: interception.Target, device_type: str, tensors: list[Tensor]) -> dtypes.dtype | None:
    name, narrow = target.public.__name__, mode.autocast[device_type][1]
    if name in _LEFT_ALONE.get(device_type, ()):
        return None
    if name == "binary_cross_entropy" and device_type == "cuda":
        raise RuntimeError("binary_cross_entropy and BCELoss are unsafe to autocast. Pass the logits to "
                           "binary_cross_entropy_with_logits or BCEWithLogitsLoss, or switch autocast off around them.")
    if target.autocast == "lower" or device_type == "cpu" and name in _LOWERED_ON_CPU:
        return narrow
    mixed = target.autocast == "float32" or any(item._layout.dtype is not narrow for item in tensors)
    return dtypes.float32 if mixed else narrow


def _layer(target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
           proceed: Callable[..., Any]) -> Any:
    active = mode.autocast
    for device_type, (enabled, _) in active.items() if target.autocast and kwargs.get("out") is None else ():
        tensors = list(_eligible_among((*args, *kwargs.values()), device_type)) if enabled else []
        dtype = _dtype_for(target, device_type, tensors) if tensors else None
        if dtype is not None:
            cast = {id(item): primitives.cast(item, dtype) for item in tensors}
            try:
                mode.autocast = {}  # what the function calls in turn works in the dtype chosen here
                return proceed(_converted(args, cast), {key: _converted(item, cast) for key, item in kwargs.items()})
            finally:
                mode.autocast = active
    return proceed(args, kwargs)
