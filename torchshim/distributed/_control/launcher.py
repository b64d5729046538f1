"""Starting a host's ranks as processes, watching them, and ending them all when one fails."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from torchshim._ranks import cores, ending, interrupting

_KILL_SECONDS = 5.0
_CULPRIT_SECONDS = 3.0

Statuses = Callable[[], Sequence[int | None]]


def wait_until(done: Callable[[], object], seconds: float) -> None:
    """Return when `done()` holds, or after that long."""
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(0.02)


def culprit(statuses: Statuses) -> int | None:
    """The process whose failure ends the job, if there is one. Those that only followed it may well be gone first."""

    def own_failures() -> list[int]:
        return [index for index, status in enumerate(statuses()) if status and status != ending.FOLLOWER_STATUS]

    if not any(statuses()):
        return None
    wait_until(lambda: own_failures() or None not in statuses(), _CULPRIT_SECONDS)
    return (own_failures() or [list(statuses()).index(ending.FOLLOWER_STATUS)])[0]


@contextlib.contextmanager
def _catching_signals() -> Iterator[list[int]]:
    caught: list[int] = []
    wanted = [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)
    previous = {number: signal.signal(number, lambda found, _: caught.append(found)) for number in wanted}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def stop(send: Callable[[int], None], statuses: Statuses, asked_by: int | None = None,
         hurried: Callable[[], bool] = lambda: False) -> None:
    """End processes by ever firmer signals, the first of which tells of a failure unless the signal is given."""
    grace = ending.grace_seconds()
    if asked_by is None:
        send(interrupting.notice())
        wait_until(lambda: None not in statuses() or hurried(), min(grace, ending.EXIT_DELAY + 0.5))
    send(asked_by or signal.SIGTERM)
    wait_until(lambda: None not in statuses() or hurried(), grace)
    send(signal.SIGKILL)
    wait_until(lambda: None not in statuses(), _KILL_SECONDS)


def _stop(processes: Sequence[subprocess.Popen[bytes]], caught: list[int]) -> None:
    """End the ranks, and everything that they started. Another Ctrl-C cuts their time short."""

    def send(number: int) -> None:
        for process in processes:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if number == interrupting.notice():
                    process.send_signal(number)
                else:
                    os.killpg(process.pid, number)

    known = caught.count(signal.SIGINT)
    stop(send, lambda: [process.poll() for process in processes], caught[0] if caught else None,
         lambda: caught.count(signal.SIGINT) > known)


def _attempt(commands: Sequence[Sequence[str]], variables: Sequence[Mapping[str, str]], caught: list[int]) -> int:
    processes: list[subprocess.Popen[bytes]] = []
    status = 1

    def statuses() -> list[int | None]:
        return [process.poll() for process in processes]

    try:
        for index, (command, own) in enumerate(zip(commands, variables)):
            with cores.lent(index, len(commands)):
                # pylint: disable-next=consider-using-with,subprocess-popen-preexec-fn  # the launcher has no threads
                processes.append(subprocess.Popen(command, env={**os.environ, **own}, start_new_session=True,
                                                  preexec_fn=ending.die_with_parent))
        wait_until(lambda: caught or any(statuses()) or None not in statuses(), float("inf"))
        if caught:
            ranks = ", ".join(own["RANK"] for own in variables)
            ending.say(f"the launcher got {signal.Signals(caught[0]).name}, and stops its ranks ({ranks})")
            status = 128 + caught[0]
        elif (failed := culprit(statuses)) is None:
            status = 0
        else:
            code = processes[failed].returncode
            followed = code == ending.FOLLOWER_STATUS
            reason = "stopped after a failure elsewhere" if followed else ending.describe_status(code)
            ending.say(f"rank {variables[failed]['RANK']} {reason}, so the job ends")
            status = code if code > 0 else 128 - code
    finally:
        if status:
            _stop(processes, caught)
    return status


def supervise(commands: Sequence[Sequence[str]], variables: Callable[[int], Sequence[Mapping[str, str]]],
              max_restarts: int) -> int:
    """Run a command for each rank, with `variables(attempt)`, and return the job's exit status."""
    ending.grace_seconds()  # a bad value must not wait for a failure to show
    with _catching_signals() as caught:
        attempt = 0
        while (status := _attempt(commands, variables(attempt), caught)) and not caught and attempt < max_restarts:
            attempt += 1
            ending.say(f"starting all ranks again (restart {attempt} of {max_restarts})")
            time.sleep(1)  # the ranks on other hosts have then gone too
    return status
