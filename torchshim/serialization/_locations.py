"""Which device a saved storage returns to."""

from __future__ import annotations

from typing import Any

from torchshim._ops.storage_objects import UntypedStorage
from torchshim._tensor import devices


def location_tag(storage: Any) -> str:
    """The name under which a file records a storage's device."""
    return str(storage.device)


def default_restore_location(storage: Any, location: str) -> Any:
    """The storage on the device that a file names."""
    try:
        device = devices.resolve(location)
    except (AssertionError, RuntimeError) as error:
        raise RuntimeError(f"Attempting to deserialize a tensor on the device {location!r}, which is not there. Pass "
                           f"map_location='cpu' to torch.load to use the CPU instead. ({error})") from None
    return storage.to(device=device)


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
