"""Raw pointers: lending a storage's memory to `data_ptr()`, and taking it back from a model that goes on working.

Lent memory may be read or written at any time, so each op copies it and each write to it ends a graph. Yet most
pointers to weights are only compared, or read once for a save. So a module's call and an optimizer's step recall the
loans on their own tensors, unless something in Python still points there. The address stays the storage's own.
"""

from __future__ import annotations

import bisect
import ctypes
import gc
import sys
import threading
import traceback
import weakref
from collections.abc import Iterable
from typing import Any

from torchshim._engine.values import CPU, META
from torchshim._tensor.pages import Pages
from torchshim._tensor.storage import Storage

_CTYPES_OBJECT: Any = ctypes.c_void_p.__mro__[-2]
_WORD = ctypes.sizeof(ctypes.c_void_p)
_BYTES_SEARCHED = 1 << 16  # of each ctypes object; a larger one is data, not a table of pointers
_LABEL_SPACING = 1 << 40

# The storages that may be recalled, with the threads that asked for their pointers. A plain dict, as every call of a
# module tests it.
loans: dict[weakref.ref[Storage], set[threading.Thread]] = {}
_visited: set[tuple[int, int]] = set()  # (thread, module) whose tensors were recalled since the last loan


class Address(int):
    """A pointer. Its memory is not recalled for as long as this number, or one at an offset from it, is held."""

    _memory: Any

    def _at(self, number: Any) -> Any:
        if number is NotImplemented:
            return number
        result = Address(number)
        result._memory = self._memory
        return result

    def __add__(self, offset: int) -> Any:
        return self._at(super().__add__(offset))

    __radd__ = __add__

    def __sub__(self, offset: int) -> Any:
        return super().__sub__(offset) if isinstance(offset, Address) else self._at(super().__sub__(offset))

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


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
    if storage.home is None and (storage.host is None or not storage._still_shared()):
        storage.home = Pages(spec.nbytes)
    host = storage.share()
    storage.pinned = True
    if storage.home is not None:
        _note_loan(storage)
    result = Address(host.ctypes.data)
    result._memory = host
    return result


def _note_loan(storage: Storage) -> None:
    key = weakref.ref(storage, lambda dead: loans.pop(dead, None))
    if any(frame.f_code.co_name == "_call_impl" for frame, _ in traceback.walk_stack(sys._getframe())):
        loans.pop(key, None)  # a layer that works through the pointer would ask for it again in every call
    else:
        loans.setdefault(key, set()).add(threading.current_thread())
        _visited.clear()


def _is_idle(storage: Storage) -> bool:
    """Whether the storage is on loan, with no view, no `Address` and no other thread that may be using it."""
    threads = loans.get(weakref.ref(storage))
    if threads is None or storage.home is None or storage.host is None or storage.viewed():
        return False
    return not any(thread.is_alive() for thread in threads - {threading.current_thread()})


def _ctypes_targets() -> set[int]:
    """Where each ctypes object lies, and where it points. They drop the `Address` that they were made from."""
    found = set()
    for item in gc.get_objects():
        if issubclass(type(item), _CTYPES_OBJECT):
            found.add(ctypes.addressof(item))
            if item._b_needsfree_:  # its bytes are its own: a pointer, or a structure or an array that may hold some
                size = min(ctypes.sizeof(item), _BYTES_SEARCHED)
                found.update(memoryview(ctypes.string_at(ctypes.addressof(item), size - size % _WORD)).cast("P"))
    return found


def _pointed_at(storages: Iterable[Storage]) -> set[Storage]:
    targets = sorted(_ctypes_targets())
    return {storage for storage in storages if bisect.bisect_left(targets, storage.home.start)
            < bisect.bisect_left(targets, storage.home.start + storage.layout.spec.nbytes)}


def recall(tensors: Iterable[Any]) -> None:
    """End the idle loans on these tensors' storages. Whatever is not a tensor is passed over."""
    storages = {getattr(getattr(item, "_local_tensor", item), "_storage", None) for item in tensors}
    idle = {storage for storage in storages if isinstance(storage, Storage) and _is_idle(storage)}
    held = idle and _pointed_at(idle)
    if held:
        gc.collect()  # `ctypes.cast` leaves its argument in a cycle
        held = _pointed_at(held)
    for storage in idle:
        loans.pop(weakref.ref(storage), None)
        if storage not in held:
            storage.pinned = False
            storage._still_shared()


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
