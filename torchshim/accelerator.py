"""The accelerator, whatever its make. Here every accelerator is a `cuda` device."""

from __future__ import annotations

from typing import Any as _Any

from torchshim import cuda as _cuda
from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor import devices as _devices
from torchshim._tensor import dtypes as _dtypes
from torchshim.cuda import device_count, empty_cache, is_available

_COMPUTED = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64
    complex128 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu"""


def current_accelerator(check_available: bool = False) -> _devices.device | None:
    """The kind of the accelerator, or None if there is none. JAX only lists those that work."""
    del check_available
    return _devices.device("cuda") if is_available() else None


def _present(device: _Any) -> _Any:
    if not is_available():
        raise RuntimeError("this machine has no accelerator. Check torch.accelerator.is_available() first.")
    return device


def current_device_index() -> int:
    """The index of the current accelerator."""
    return _cuda._devices.index_of(_present(None))


def set_device_index(device: _Any, /) -> None:
    """Choose the current accelerator. A negative index changes nothing."""
    if not isinstance(device, int) or device >= 0:
        _cuda.set_device(_present(device))


current_device_idx, set_device_idx = current_device_index, set_device_index


class device_index(_cuda.device):
    """Makes an accelerator the current one for a `with` block. None changes nothing."""

    def __init__(self, device: int | None, /) -> None:  # pylint: disable=useless-parent-delegation
        super().__init__(device)


def synchronize(device: _Any = None, /) -> None:
    """Run all recorded work, on every device, and wait for it."""
    _cuda.synchronize(_present(device))


def current_stream(device: _Any = None, /) -> _cuda.Stream:
    """The stream that this thread last chose for an accelerator."""
    return _cuda.current_stream(_present(device))


def set_stream(stream: _cuda.Stream) -> None:
    """Make a stream, and its accelerator, the current ones."""
    _cuda.set_stream(stream)


def get_device_capability(device: _Any = None, /) -> dict[str, _Any]:
    """Under "supported_dtypes", the dtypes that a tensor on an accelerator can have."""
    _cuda._devices.index_of(_present(device))
    return {"supported_dtypes": {_dtypes.BY_NAME[name] for name in _COMPUTED.split()}}


def _forward(name: str, counterpart: _Any) -> _Any:
    def function(device_index: _Any = None, /) -> _Any:  # pylint: disable=redefined-outer-name
        return counterpart(_present(device_index))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = counterpart.__doc__
    record = getattr(counterpart, "_constraints", None)
    return _constrained(**vars(record))(function) if record else function


memory_allocated = _forward("memory_allocated", _cuda.memory_allocated)
memory_reserved = _forward("memory_reserved", _cuda.memory_reserved)
max_memory_allocated = _forward("max_memory_allocated", _cuda.max_memory_allocated)
max_memory_reserved = _forward("max_memory_reserved", _cuda.max_memory_reserved)
memory_stats = _forward("memory_stats", _cuda.memory_stats)
reset_peak_memory_stats = _forward("reset_peak_memory_stats", _cuda.reset_peak_memory_stats)
get_memory_info = _forward("get_memory_info", _cuda.mem_get_info)

__all__ = ["current_accelerator", "current_device_idx", "current_device_index", "current_stream", "device_count",
           "device_index", "empty_cache", "get_device_capability", "get_memory_info", "is_available",
           "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved", "memory_stats",
           "reset_peak_memory_stats", "set_device_idx", "set_device_index", "set_stream", "synchronize"]
_populate(globals())
