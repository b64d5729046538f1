"""The types and process-wide settings of the top-level namespace."""

from __future__ import annotations

import math
import threading
from typing import Any

from torchshim import _deferred, _engine
from torchshim._catalog.records import common, constrained
from torchshim._engine import OutOfMemoryError, report as engine_report
from torchshim._tensor import devices, dtypes, grad_mode, layouts
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TORCH, export, public
from torchshim._tensor.tensor import Tensor

common(TORCH, "Nested and named tensors, TorchScript, FX, ONNX export and C++ extensions are out of "
       "scope.",
       "An error about a value that is still to be computed (an index or label out of range, an integer divisor of "
       "zero) is raised at the next read or `optimizer.step()`, not at the call. It names the line of the call. "
       "Errors of `linalg` and of distributions' argument checks are raised at the call.",
       "Compiled code may round differently from interpreted code in the last bits. On the CPU it also flushes "
       "subnormal floats to zero. A graph is left interpreted where a number that it is given is subnormal, or where "
       "flushing changes the results of its first compiled run; subnormals that arise only later are flushed.")

for _name, _dtype in dtypes.BY_NAME.items():
    export(TORCH, _name, _dtype)
for _item in (Tensor, layouts.Size, layouts.layout, layouts.memory_format, dtypes.dtype, devices.device,
              grad_mode.no_grad, grad_mode.enable_grad, grad_mode.set_grad_enabled, grad_mode.inference_mode,
              grad_mode.is_grad_enabled, grad_mode.is_inference_mode_enabled, OutOfMemoryError):
    export(TORCH, _item.__name__, _item)
for _layout in (layouts.sparse_coo, layouts.sparse_csr, layouts.sparse_csc, layouts.sparse_bsr, layouts.sparse_bsc):
    export(TORCH, _layout._name, _layout)
# No tensor has this layout. Code compares with it, and a factory that is given it says that it cannot.
export(TORCH, "jagged", layouts.layout("jagged"))
for _name, _number in {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan, "newaxis": None}.items():
    export(TORCH, _name, _number)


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
        raise TypeError(f"set_default_dtype takes a floating point dtype, such as torch.float32, but got {d!r}")
    if d is not dtypes.Default.floating:
        dtypes.Default.floating = d
        for clear in dtypes.Default.dependents:
            clear()


class _Thread(threading.local):
    has_default = False  # whether the first of `mode.default_devices` came from `set_default_device`


_thread = _Thread()


@public(TORCH)
def set_default_device(device: Any) -> None:
    """Set where this thread's new tensors go, outside any `with torch.device(...)` block. None means the CPU."""
    chosen = () if device is None else (devices.device(device),)
    mode.default_devices = (*chosen, *mode.default_devices[_thread.has_default:])
    _thread.has_default = bool(chosen)


@public(TORCH)
def get_default_device() -> devices.device:
    """Where new tensors go."""
    return devices.named(devices.resolve(None))


@public(TORCH)
def get_device_module(device: Any = None) -> Any:
    """`torch.cuda` or `torch.cpu`, for a device or else for the accelerator if there is one."""
    if device is None:
        device = "cuda" if _engine.accelerator_count() else "cpu"
    kind = devices.device(device).type
    if kind not in ("cpu", "cuda"):
        raise RuntimeError(f"there are device modules for 'cpu' and 'cuda', but none for '{kind}'")
    return _deferred.module(kind)


@constrained(extension="It shows what the engine compiled, where it cut graphs, and which shapes keep changing.")
def report(reset: bool = False) -> engine_report.Report:
    """What was compiled or cut so far, why, and at which line. With `reset` the counts start again afterwards."""
    return engine_report.snapshot(reset)


export(TORCH, "report", report)
