"""Raw pointers: giving a storage's memory to `data_ptr()`.

Native code may read or write there at any time, and nothing shows when it has stopped. So the memory stays live for as
long as the storage does: each op copies it, and each write to it ends a graph. The libraries that load and save models
ask for the pointers of all weights, but only compare them or read them at once. Theirs are loans, which a module's call
and an optimizer's step recall on their own tensors. The address stays the storage's own.
"""

from __future__ import annotations

import sys
import threading
import traceback
import weakref
from collections.abc import Iterable
from typing import Any

from torchshim._engine.ir.values import CPU, META
from torchshim._tensor import pages
from torchshim._tensor.host_arrays import private_file
from torchshim._tensor.storage import Storage, writing

_BORROWERS = frozenset({"accelerate", "huggingface_hub", "safetensors", "transformers"})
_LABEL_SPACING = 1 << 40

# The storages that may be recalled, with the threads that asked for their pointers. A plain dict, as every call of a
# module tests it.
loans: dict[weakref.ref[Storage], set[threading.Thread]] = {}
_visited: set[tuple[int, int]] = set()  # (thread, module) whose tensors were recalled since the last loan


class _Labels:
    """Numbers that stand for addresses on an accelerator, whose buffers change with every write."""

    given: weakref.WeakKeyDictionary[Storage, int] = weakref.WeakKeyDictionary()
    last = 0


def address(storage: Storage) -> int:
    """Where the storage starts. On the CPU that is live memory from here on."""
    spec = storage.layout.spec
    if spec.device == META or not spec.nbytes:
        return 0
    if spec.device != CPU:
        _Labels.last += _LABEL_SPACING
        return _Labels.given.setdefault(storage, _Labels.last)
    key, borrowed = weakref.ref(storage, lambda dead: loans.pop(dead, None)), _caller() in _BORROWERS
    with writing:
        if borrowed and pages.AVAILABLE and storage.home is None and not storage.is_shared():
            storage.home = pages.Pages(spec.nbytes)
        host = storage.share()
        if borrowed and _can_lend(storage) and (key in loans or not storage.pinned):
            loans.setdefault(key, set()).add(threading.current_thread())
            _visited.clear()
        else:
            loans.pop(key, None)
        storage.pinned = True
    return host.ctypes.data


def _can_lend(storage: Storage) -> bool:
    """Whether a pointer can be recalled. One into a file's mapping is then good until the storage is written to."""
    return storage.home is not None or private_file(storage.host) is not None


def _caller() -> str | None:
    """The package whose code called torchshim."""
    packages = (frame.f_globals.get("__name__", "").partition(".")[0]
                for frame, _ in traceback.walk_stack(sys._getframe()))
    return next((package for package in packages if package != "torchshim"), None)


def _is_idle(storage: Storage) -> bool:
    """Whether the storage is on loan, with no view and no other thread that may be using it."""
    threads = loans.get(weakref.ref(storage))
    if threads is None or not _can_lend(storage) or storage.host is None or storage.viewed():
        return False
    return not any(thread.is_alive() for thread in threads - {threading.current_thread()})


def recall(tensors: Iterable[Any]) -> None:
    """End the idle loans on these tensors' storages. Whatever is not a tensor is passed over."""
    pieces = [getattr(item, "_local_tensor", item) for item in tensors]
    with writing:
        for piece in pieces:
            storage = getattr(piece, "_storage", None)
            if isinstance(storage, Storage) and _is_idle(storage):
                del loans[weakref.ref(storage)]
                storage.pinned = False
                storage.suit(piece._layout)
                storage.is_shared()


def recall_for_call(module: Any) -> None:
    """Recall a module's parameters and buffers, once after each loan."""
    thread, pending = threading.get_ident(), [module]
    tensors: list[Any] = []
    while pending:
        part = pending.pop()
        if part is not None and (thread, id(part)) not in _visited:
            _visited.add((thread, id(part)))
            pending += part._modules.values()
            tensors += (*part._parameters.values(), *part._buffers.values())
    if tensors:
        recall(tensors)
