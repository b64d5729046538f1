"""The types and process-wide settings of the top-level namespace."""

from __future__ import annotations

from typing import Any

from torchshim._catalog.records import constrained
from torchshim._engine import report as engine_report
from torchshim._tensor import devices, dtypes, grad_mode, layouts
from torchshim._tensor.publish import TORCH, export, public
from torchshim._tensor.tensor import Tensor

for _name, _dtype in dtypes.BY_NAME.items():
    export(TORCH, _name, _dtype)
for _item in (Tensor, layouts.Size, layouts.layout, layouts.memory_format, dtypes.dtype, devices.device,
              grad_mode.no_grad, grad_mode.enable_grad, grad_mode.set_grad_enabled, grad_mode.inference_mode,
              grad_mode.is_grad_enabled, grad_mode.is_inference_mode_enabled):
    export(TORCH, _item.__name__, _item)


@public(TORCH)
def is_tensor(obj: Any, /) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


@public(TORCH)
def get_default_dtype() -> dtypes.dtype:
    """The dtype that Python floats and new floating tensors get."""
    return dtypes.Default.floating


@public(TORCH)
def set_default_dtype(d: dtypes.dtype, /) -> None:
    """Set the dtype that Python floats and new floating tensors get."""
    if not isinstance(d, dtypes.dtype) or not d.is_floating_point:
        raise TypeError("only floating-point types are supported as the default type")
    if d is not dtypes.Default.floating:
        dtypes.Default.floating = d
        for clear in dtypes.Default.dependents:
            clear()


@constrained(extension="It shows what the engine compiled and where it cut graphs.")
def report(reset: bool = False) -> engine_report.Report:
    """What was compiled or cut so far, why, and at which line. With `reset` the counts start again afterwards."""
    return engine_report.snapshot(reset)


export(TORCH, "report", report)
