"""Copies of a state dict, from which `async_save` writes while training goes on."""

from __future__ import annotations

import concurrent.futures
import copy
import dataclasses
from typing import Any, Protocol, runtime_checkable

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _entries, _shards

__all__ = ["AsyncStager", "BlockingAsyncStager", "DefaultStager", "StagingOptions"]

_SPEED = "It only tunes PyTorch's speed."


@runtime_checkable
class AsyncStager(Protocol):
    """What `async_save` asks for a copy of the state."""

    _synchronize_after_execute: bool = True

    @property
    def should_synchronize_after_execute(self) -> bool:
        """Whether `async_save` calls `synchronize_staging`."""
        return self._synchronize_after_execute

    def stage(self, state_dict: dict[str, Any]) -> Any:
        """A copy that later writes to the state do not reach, or a future of one."""
        raise NotImplementedError(f"{type(self).__name__} must define `stage`")

    def synchronize_staging(self) -> None:
        """Wait until the copy is complete."""

    def close(self) -> None:
        """Free what the stager keeps between saves."""


def _copied(state: dict[str, Any]) -> dict[str, Any]:
    tensors = {id(entry.value): entry.value for entry in _entries.walk(state) if isinstance(entry.value, Tensor)}
    return copy.deepcopy(state, {key: _shards.staged(item) for key, item in tensors.items()})


@constrained(ignored={"cache_staged_state_dict": _SPEED, "type_check": "Objects of any type are copied."})
class BlockingAsyncStager(AsyncStager):
    """Copies the state to the host before it returns."""

    _synchronize_after_execute = False

    def __init__(self, cache_staged_state_dict: bool = False, type_check: bool = False) -> None:
        self.cache_staged_state_dict, self.type_check = cache_staged_state_dict, type_check

    def stage(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        return _copied(state_dict)


@constrained(ignored=dict.fromkeys(("use_pinned_memory", "use_shared_memory", "use_non_blocking_copy"), _SPEED))
@dataclasses.dataclass
class StagingOptions:
    """With `use_async_staging`, `stage` gives a future, and `async_save` an `AsyncSaveResponse`."""

    use_pinned_memory: bool = True
    use_shared_memory: bool = True
    use_async_staging: bool = True
    use_non_blocking_copy: bool = True


@constrained(differences="The copy is complete when `stage` returns, also if that gives a future.")
class DefaultStager(AsyncStager):
    """Copies the state to the host."""

    def __init__(self, config: StagingOptions = StagingOptions()) -> None:
        self._config = config

    def stage(self, state_dict: dict[str, Any], **_: Any) -> Any:
        if not self._config.use_async_staging:
            return _copied(state_dict)
        future: concurrent.futures.Future[dict[str, Any]] = concurrent.futures.Future()
        future.set_result(_copied(state_dict))
        return future


_populate(globals())
