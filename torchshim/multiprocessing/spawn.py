"""Running a function in several processes, all of which end when one fails."""

from __future__ import annotations

import contextlib
import importlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._ranks import cores, ending, environment
from torchshim._tracebacks import formatted
from torchshim.distributed._control.launcher import culprit, stop, wait_until

__all__ = ["ProcessContext", "ProcessException", "ProcessExitedException", "ProcessRaisedException", "SpawnContext",
           "spawn", "start_processes"]

_VARIABLES = ("The processes find RANK, LOCAL_RANK, WORLD_SIZE, LOCAL_WORLD_SIZE, MASTER_ADDR and MASTER_PORT set, "
              "except those that you have set yourself, and each keeps to its share of the cores.")


class ProcessException(Exception):
    """One of the processes failed: the one with number `error_index` and process id `error_pid`."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid
        self.pid = error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid)


class ProcessRaisedException(ProcessException):
    """A process raised an exception. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """A process exited with a status other than zero, or was killed."""

    def __init__(self, msg: str, error_index: int, error_pid: int, exit_code: int,
                 signal_name: str | None = None) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid, self.exit_code, self.signal_name)


class ProcessContext:
    """The processes that `spawn` started, and the files in which they leave their tracebacks."""

    def __init__(self, processes: Sequence[Any], error_files: Sequence[IO[str]]) -> None:
        self.processes, self.error_files = processes, error_files

    def pids(self) -> list[int]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def _statuses(self) -> list[int | None]:
        return [process.exitcode for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for some process to end, and say whether all have.

        If one has failed, the others get `grace_period` seconds to end by themselves, are stopped, and this raises.
        """
        running = {process.sentinel: process for process in self.processes if process.exitcode is None}
        if running and not any(self._statuses()):
            # In short spells: a sentinel stays open while a child of the dead process lives.
            wait_until(lambda: multiprocessing.connection.wait(running, 0.05) or any(self._statuses()),
                       float("inf") if timeout is None else timeout)
            for sentinel in multiprocessing.connection.wait(running, 0):
                running[sentinel].join()
        index = culprit(self._statuses)
        if index is None:
            return None not in self._statuses()
        wait_until(lambda: None not in self._statuses(), grace_period or 0)
        self._stop()
        process, file = self.processes[index], self.error_files[index]
        file.seek(0)
        if trace := file.read():
            raise ProcessRaisedException(f"\n\n-- Process {index} raised:\n{trace}", index, process.pid)
        raise ProcessExitedException(f"process {index} {ending.describe_status(process.exitcode)}", index, process.pid,
                                     process.exitcode,
                                     signal.Signals(-process.exitcode).name if process.exitcode < 0 else None)

    def _stop(self) -> None:
        def send(number: int) -> None:
            for process in self.processes:
                if process.exitcode is None:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(process.pid, number)

        stop(send, self._statuses)


class SpawnContext(ProcessContext):
    """The older name of `ProcessContext`."""


def _end_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    ending.follow("the process that started it has gone")


def _child(function: Callable[..., Any], index: int, args: Sequence[Any], error_file: str,
           variables: Mapping[str, str]) -> None:
    os.environ.update(variables)  # a fork server does not pass them on
    ending.listen(index)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        function(index, *args)
        _engine.synchronize("the end of the program")
    except (Exception, KeyboardInterrupt) as error:  # pylint: disable=broad-exception-caught
        with contextlib.suppress(OSError), open(error_file, "r+", encoding="utf-8") as file:
            file.write(formatted(error))
        ending.fail(error)
        sys.exit(ending.Rank.status or 1)
    except SystemExit as request:
        if request.code and ending.Rank.cause:
            sys.exit(ending.FOLLOWER_STATUS)
        raise


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """A child reads these as it imports the main module, before any function of ours runs in it."""
    previous = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@constrained(differences=_VARIABLES)
def start_processes(fn: Callable[..., Any], args: Sequence[Any] = (), nprocs: int = 1, join: bool = True,
                    daemon: bool = False, start_method: str = "spawn") -> ProcessContext | None:
    """Call `fn(i, *args)` in each of `nprocs` processes. Waits for them, or with `join=False` returns their context."""
    context: Any = multiprocessing.get_context(start_method)
    if start_method == "forkserver":  # started from within the loop, it would keep to the first rank's cores
        importlib.import_module("multiprocessing.forkserver").ensure_running()
    port = environment.free_port()
    processes: list[Any] = []
    files: list[IO[str]] = []
    started = ProcessContext(processes, files)
    # What we set for this process, as one of a launcher's, does not hold for its children. The master's address does.
    replaced = environment.adopted - {"MASTER_ADDR", "MASTER_PORT"}
    try:
        for index in range(nprocs):
            place = environment.Place(index, nprocs, index, nprocs)
            own = environment.child_variables(place, environment.LOOPBACK, port)
            own = {name: value for name, value in own.items() if name not in os.environ or name in replaced}
            files.append(tempfile.NamedTemporaryFile("r", encoding="utf-8"))  # pylint: disable=consider-using-with
            process = context.Process(target=_child, args=(fn, index, args, files[-1].name, own), daemon=daemon)
            with _environment(own), cores.lent(index, nprocs), _engine.quiet_fork():
                process.start()
            processes.append(process)
        while join and not started.join():
            pass
    except BaseException:
        started._stop()
        raise
    return None if join else started


@constrained(differences=_VARIABLES)
def spawn(fn: Callable[..., Any], args: Sequence[Any] = (), nprocs: int = 1, join: bool = True, daemon: bool = False,
          start_method: str = "spawn") -> ProcessContext | None:
    """`start_processes` with fresh interpreters."""
    if start_method != "spawn":
        warnings.warn(f'spawn always uses the start method "spawn"; for {start_method!r} call start_processes',
                      FutureWarning, stacklevel=2)
    return start_processes(fn, args, nprocs, join, daemon)
