"""Checked programs on disk, so that the second run of a script skips XLA's compiler."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import platform
import tempfile
from pathlib import Path
from typing import Any

import jax

from torchshim._engine.backends.xla.clients import core_count

_LIMIT_BYTES = 1 << 30
_DIGEST_BYTES = 32
_SUFFIX = ".xla"
_FORMAT = 2  # part of every key. An entry has all of its program's arguments, and has passed the first-run check.


def path_for(lowered: Any, options: dict[str, Any], device: Any, threads: int | None) -> Path | None:
    """Where the machine code of a lowered program is kept; None if there is no cache."""
    folder = _folder()
    if folder is None:
        return None
    identity = (_FORMAT, lowered.as_text(), sorted(options.items()), device.device_kind, device.id, threads,
                device.client.platform_version, _machine())
    return folder / (hashlib.sha256(repr(identity).encode()).hexdigest() + _SUFFIX)


def read(path: Path) -> bytes | None:
    """An entry. A damaged one counts as missing."""
    with contextlib.suppress(OSError):
        content = path.read_bytes()
        digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if digest == hashlib.sha256(payload).digest():
            os.utime(path)
            return payload
    return None


def _folder() -> Path | None:
    """The cache folder, unless it is switched off or another user could plant code in it."""
    name = os.environ.get("TORCHSHIM_CACHE_DIR")
    if name is None:
        name = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "torchshim")
    if not name:
        return None
    try:
        os.makedirs(name, mode=0o700, exist_ok=True)
        status = os.stat(name)
    except OSError:
        return None
    shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022)
    return None if shared else Path(name)


@functools.cache
def _machine() -> tuple[Any, ...]:
    """What, beside the program, decides the machine code."""
    features = platform.processor()
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        features = next((line for line in lines if line.startswith(("flags", "Features"))), features)
    return jax.__version__, jax.lib.__version__, platform.machine(), features, core_count(), os.environ.get("XLA_FLAGS")


def store(path: Path, payload: bytes) -> None:
    """Write an entry, and drop the oldest ones beyond the limit."""
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=_SUFFIX, delete=False) as file:
        file.write(hashlib.sha256(payload).digest() + payload)
    os.replace(file.name, path)
    entries = sorted(((entry.stat(), entry) for entry in path.parent.glob("*" + _SUFFIX)),
                     key=lambda pair: -pair[0].st_mtime)
    total = 0
    for status, entry in entries:
        total += status.st_size
        if total > _LIMIT_BYTES:
            entry.unlink(missing_ok=True)
