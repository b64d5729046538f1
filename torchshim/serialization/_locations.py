"""Which device a saved storage returns to."""

from __future__ import annotations

import bisect
import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from torchshim._api.storage_objects import UntypedStorage
from torchshim._ops.creation import finish
from torchshim._tensor import devices, dtypes
from torchshim._tensor.tensor import Tensor, wrap_host

MAP_LOCATION = Callable[[Any, str], Any] | devices.device | str | dict[str, str] | None

_map_location: contextvars.ContextVar[Any] = contextvars.ContextVar("map_location", default=None)
_PRIORITIES = {"cpu": 10, "cuda": 20, "meta": 22}
_packages: list[tuple[Any, ...]] = []


class AbsentDevice(RuntimeError):
    """A file asks for a device that this process does not have."""


def register_package(priority: int, tagger: Callable[[Any], str | None],
                     deserializer: Callable[[Any, str], Any]) -> None:
    """Add a function that names a storage's location for `save`, and one that restores it there for `load`.

    They are asked by rising priority until one gives something other than None. The CPU's own have 10, and cuda's 20.
    """
    bisect.insort(_packages, (priority, tagger, deserializer), key=lambda entry: entry[0])


def _registered(role: int, location: str, *args: Any) -> Any:
    """The first answer of the taggers (1) or deserializers (2) that come before the built-in one for a location."""
    limit = _PRIORITIES.get(location.partition(":")[0], math.inf)
    answers = (entry[role](*args) for entry in _packages if entry[0] < limit)
    return next((answer for answer in answers if answer is not None), None)


def location_tag(storage: Any) -> str:
    """The name under which a file records a storage's device."""
    return _registered(1, str(storage.device), storage.untyped()) or str(storage.device)


def _present(location: str) -> str:
    try:
        return devices.resolve(location)
    except (AssertionError, RuntimeError) as error:
        raise AbsentDevice(f"Attempting to deserialize a tensor on the device {location!r}, which is not there. Pass "
                           f"map_location='cpu' to torch.load to use the CPU instead. ({error})") from None


def default_restore_location(storage: Any, location: str) -> Any:
    """The storage on the device that a file names."""
    restored = _registered(2, str(location), storage, location)
    return storage.to(device=_present(location)) if restored is None else restored


def validate_cuda_device(location: str) -> int:
    """The index of the accelerator that a file names. Raises if this process does not have it."""
    if not location.startswith("cuda"):
        raise ValueError(f"expected the name of an accelerator, such as 'cuda:0', but got {location!r}")
    return int(_present(location).partition(":")[2])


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
    return (default_restore_location(storage, destination(map_location, saved)) if chosen is None else chosen).untyped()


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
