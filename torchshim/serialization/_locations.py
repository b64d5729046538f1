"""Which device a saved storage returns to."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from torchshim._api.storage_objects import UntypedStorage
from torchshim._ops.creation import finish
from torchshim._tensor import devices, dtypes
from torchshim._tensor.tensor import Tensor, wrap_host

MAP_LOCATION = Callable[[Any, str], Any] | devices.device | str | dict[str, str] | None

_map_location: contextvars.ContextVar[Any] = contextvars.ContextVar("map_location", default=None)


class AbsentDevice(RuntimeError):
    """A file asks for a device that this process does not have."""


def location_tag(storage: Any) -> str:
    """The name under which a file records a storage's device."""
    return str(storage.device)


def _present(location: str) -> str:
    try:
        return devices.resolve(location)
    except (AssertionError, RuntimeError) as error:
        raise AbsentDevice(f"Attempting to deserialize a tensor on the device {location!r}, which is not there. Pass "
                           f"map_location='cpu' to torch.load to use the CPU instead. ({error})") from None


def default_restore_location(storage: Any, location: str) -> Any:
    """The storage on the device that a file names."""
    return storage.to(device=_present(location))


def destination(map_location: Any, saved: str) -> str:
    """Where a storage goes, unless `map_location` is a function that says otherwise."""
    if isinstance(map_location, dict):
        return str(map_location.get(saved, saved))
    return saved if map_location is None or callable(map_location) else str(map_location)


def check(map_location: Any) -> None:
    """Raise unless this is one of the forms that `map_location` takes."""
    if not (map_location is None or callable(map_location) or isinstance(map_location, (str, dict, devices.device))):
        raise TypeError("map_location must be a device, its name, a dictionary from saved names to new ones, or a "
                        f"function of (storage, name), not {map_location!r}")


def restore(storage: UntypedStorage, saved: str, map_location: Any) -> UntypedStorage:
    """A storage that was just read, where `map_location` wants it."""
    chosen = map_location(storage, saved) if callable(map_location) else None
    return default_restore_location(storage, destination(map_location, saved)) if chosen is None else chosen.untyped()


@contextlib.contextmanager
def mapping_to(map_location: Any) -> Iterator[None]:
    """Apply `map_location` also to the tensors of devices without storages, such as XLA's, which name their device."""
    token = _map_location.set(map_location)
    try:
        yield
    finally:
        _map_location.reset(token)


def _rebuild_device_tensor_from_cpu_tensor(data: Tensor, dtype: dtypes.dtype, device: Any,
                                           requires_grad: bool) -> Tensor:
    if not isinstance(data, Tensor):
        raise TypeError(f"a device's tensor is rebuilt from one on the CPU, not from {type(data).__name__}")
    map_location, saved = _map_location.get(), str(device)
    chosen = map_location(data.untyped_storage(), saved) if callable(map_location) else None
    place = _present(destination(map_location, saved)) if chosen is None else chosen.device
    return finish(data.detach().to(device=place, dtype=dtype), requires_grad)


def _rebuild_device_tensor_from_numpy(data: np.ndarray, dtype: dtypes.dtype, device: Any,
                                      requires_grad: bool) -> Tensor:
    return _rebuild_device_tensor_from_cpu_tensor(wrap_host(np.array(data, order="C")), dtype, device, requires_grad)


DEVICE_REBUILDERS = (_rebuild_device_tensor_from_cpu_tensor, _rebuild_device_tensor_from_numpy)
