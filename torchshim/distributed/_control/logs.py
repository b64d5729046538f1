"""Where the output of a host's ranks goes.

A rank writes straight to its log, and the launcher shows what it finds there. So a slow terminal holds no rank up, and
a killed launcher loses no line.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import string
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any

from torchshim._ranks import ending

_PREFIX_VARIABLE = "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"
_STREAMS = {"stdout": 1, "stderr": 2}  # its descriptor is also its bit in --redirects and --tee
_LAST_BYTES = 4000


def make_folder(options: argparse.Namespace, run_id: str) -> Path | None:
    """A new folder for the job's logs, if it has any."""
    if options.log_dir == os.devnull or not any((*options.redirects.values(), *options.tee.values())):
        return None
    if options.log_dir:
        os.makedirs(options.log_dir, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=f"{run_id.replace(os.sep, '_')}_", dir=options.log_dir))
    ending.say(f"the logs are in {folder}")
    return folder


class _Echo:
    """Shows the new lines of a log."""

    def __init__(self, log: IO[bytes], descriptor: int, prefix: bytes, phrases: list[str],
                 matches: IO[bytes] | None) -> None:
        self._log, self._descriptor, self._prefix, self._matches = log, descriptor, prefix, matches
        self._phrases, self._unfinished = [os.fsencode(phrase) for phrase in phrases], b""

    def show(self, last: bool) -> None:
        """Write whole lines, so that those of several ranks do not mix."""
        lines = (self._unfinished + self._log.read()).splitlines(keepends=True)
        self._unfinished = lines.pop() if lines and not lines[-1].endswith((b"\n", b"\r")) else b""
        if last and self._unfinished:
            lines.append(self._unfinished + b"\n")
        lines = [self._prefix + line for line in lines]
        if self._matches is not None:
            self._matches.write(b"".join(line for line in lines if any(phrase in line for phrase in self._phrases)))
        if lines:
            with contextlib.suppress(OSError), open(self._descriptor, "wb", closefd=False) as console:
                console.writelines(lines)


class Logs(contextlib.ExitStack):
    """The output of one attempt."""

    def __init__(self, options: argparse.Namespace, folder: Path | None, attempt: int) -> None:
        super().__init__()
        self._options, self._folder = options, folder and folder / f"attempt_{attempt}"
        self._echoes: list[_Echo] = []
        self._hidden: dict[int, IO[bytes]] = {}  # by local rank, the errors that nobody sees

    def _open(self, name: str, mode: str) -> IO[bytes]:
        assert self._folder is not None
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.enter_context(open(self._folder / name, mode, buffering=0))

    def streams(self, index: int, rank: int) -> dict[str, Any]:
        """`Popen`'s arguments for the output of a local rank."""
        options = self._options
        shown = not options.local_ranks_filter or index in options.local_ranks_filter
        teed, redirected = (choice.get(index, choice.get(None, 0)) if self._folder else 0
                            for choice in (options.tee, options.redirects))
        prefix = string.Template(os.environ.get(_PREFIX_VARIABLE) or "[${role_name}${local_rank}]:").safe_substitute(
            role_name=options.role, local_rank=index, rank=rank)
        found: dict[str, Any] = {}
        for name, bit in _STREAMS.items():
            if (teed | redirected) & bit:
                found[name] = self._open(f"{index}/{name}.log", "a+b")
            elif not shown:
                found[name] = self.enter_context(tempfile.TemporaryFile()) if name == "stderr" else subprocess.DEVNULL
            if teed & bit and shown:
                phrases = getattr(options, f"duplicate_{name}_filters")
                self._echoes.append(_Echo(self._open(f"{index}/{name}.log", "rb"), bit, os.fsencode(prefix), phrases,
                                          self._open(f"filtered_{name}.log", "ab") if phrases else None))
            elif name == "stderr" and name in found:
                self._hidden[index] = found[name]
        return found

    def show(self, last: bool = False) -> None:
        """Show what the ranks have written meanwhile."""
        for echo in self._echoes:
            echo.show(last)

    def last_words(self, index: int) -> str:
        """The end of a local rank's errors, if they were not shown."""
        if index not in self._hidden:
            return ""
        descriptor = self._hidden[index].fileno()
        start = max(0, os.fstat(descriptor).st_size - _LAST_BYTES)
        return os.pread(descriptor, _LAST_BYTES, start).decode(errors="replace").rstrip()
