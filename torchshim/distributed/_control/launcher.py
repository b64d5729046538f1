"""Starting a host's ranks as processes, watching them, and ending them all when one fails."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence

from torchshim import _alias
from torchshim._engine import accelerator_count
from torchshim._ranks import cores, ending, environment, interrupting
from torchshim.distributed._control.hosts import Hosts, Share
from torchshim.distributed._control.logs import Logs, make_folder
from torchshim.distributed._errors import DistNetworkError

_PAUSE = 0.02
_KILL_SECONDS = 5.0
_CULPRIT_SECONDS = 3.0

Statuses = Callable[[], Sequence[int | None]]


def wait_until(done: Callable[[], object], seconds: float, pause: float = _PAUSE) -> None:
    """Return when `done()` holds, or after that long."""
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline:
        time.sleep(pause)


def culprit(statuses: Statuses) -> int | None:
    """The process whose failure ends the job, if there is one. Those that only followed it may well be gone first."""

    def own_failures() -> list[int]:
        return [index for index, status in enumerate(statuses()) if status and status != ending.FOLLOWER_STATUS]

    if not any(statuses()):
        return None
    wait_until(lambda: own_failures() or None not in statuses(), _CULPRIT_SECONDS)
    return (own_failures() or [list(statuses()).index(ending.FOLLOWER_STATUS)])[0]


@contextlib.contextmanager
def _catching_signals(wanted: Sequence[int] | None) -> Iterator[list[int]]:
    caught: list[int] = []
    wanted = wanted or (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    previous = {number: signal.signal(number, lambda found, _: caught.append(found)) for number in set(wanted)
                if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN}  # as under nohup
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


class _Ranks:
    """This host's processes in one attempt."""

    def __init__(self, options: argparse.Namespace, share: Share, logs: Logs) -> None:
        self._options, self._share, self._logs = options, share, logs
        self._processes: list[subprocess.Popen[bytes]] = []

    def start(self, count: int, attempt: int) -> None:
        """Start them."""
        for index in range(count):
            variables = self._variables(index, count, attempt)
            words = [word.replace("${local_rank}", variables["LOCAL_RANK"])
                     for word in self._options.training_script_args]
            streams = self._logs.streams(index, self._share.first_rank + index)
            with cores.lent(index, count):
                # pylint: disable-next=consider-using-with,subprocess-popen-preexec-fn  # the launcher has no threads
                self._processes.append(subprocess.Popen([*self._program(), *words], env=variables, **streams,
                                                        start_new_session=True, preexec_fn=ending.die_with_parent))

    def _program(self) -> list[str]:
        options = self._options
        if options.no_python:
            return [options.training_script]
        return [os.environ.get("PYTHON_EXEC") or sys.executable, "-u", "-m", "torchshim", "run", "--no-launch",
                *["-m"] * options.module, options.training_script]

    def _variables(self, index: int, count: int, attempt: int) -> dict[str, str]:
        options, share = self._options, self._share
        place = environment.Place(share.first_rank + index, share.world_size, index, count)
        own = {"GROUP_RANK": share.node, "GROUP_WORLD_SIZE": options.nnodes, "ROLE_NAME": options.role,
               "ROLE_RANK": place.rank, "ROLE_WORLD_SIZE": place.size, "TORCHELASTIC_RUN_ID": share.run_id,
               "TORCHELASTIC_RESTART_COUNT": attempt, "TORCHELASTIC_MAX_RESTARTS": options.max_restarts,
               "TORCHELASTIC_USE_AGENT_STORE": False}
        if options.virtual_local_rank:
            own.update(LOCAL_RANK=0, CUDA_VISIBLE_DEVICES=_visible_gpus(count)[index])
        return {**os.environ, **(_alias.inheritance() if options.no_python else {}),
                **environment.child_variables(place, share.address, share.port),
                **{name: str(value) for name, value in own.items()}}

    def statuses(self) -> list[int | None]:
        """Their exit statuses. Every wait asks for them, so this also keeps their output flowing."""
        found = [process.poll() for process in self._processes]
        self._logs.show()
        return found

    def watch(self, hosts: Hosts, caught: list[int]) -> int:
        """Wait until all have ended well or there is a reason to stop them, and return the exit status."""
        wait_until(lambda: caught or any(found := self.statuses()) or None not in found or hosts.listen(),
                   float("inf"), min(_PAUSE, self._options.monitor_interval))
        first = self._share.first_rank
        if caught:
            ranks = ", ".join(str(first + index) for index in range(len(self._processes)))
            ending.say(f"the launcher got {signal.Signals(caught[0]).name}, and stops its ranks ({ranks})")
            return 128 + caught[0]
        if (failed := culprit(self.statuses)) is None:
            return ending.FOLLOWER_STATUS if hosts.failure else 0
        code = self._processes[failed].returncode
        reason = "stopped after a failure elsewhere" if code == ending.FOLLOWER_STATUS else ending.describe_status(code)
        words = self._logs.last_words(failed)
        ending.say(f"rank {first + failed} {reason}, so the job ends"
                   + f". Its stderr, which was not shown, ends with:\n{words}" * bool(words))
        hosts.fail(f"rank {first + failed} on {socket.gethostname()} {reason}")
        return code if code > 0 else 128 - code

    def stop(self, caught: list[int]) -> None:
        """End them, and everything that they started. Another Ctrl-C cuts their time short."""

        def send(number: int) -> None:
            for process in self._processes:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    if number == interrupting.notice():
                        process.send_signal(number)
                    else:
                        os.killpg(process.pid, number)

        known = caught.count(signal.SIGINT)
        stop(send, self.statuses, caught[0] if caught else None, lambda: caught.count(signal.SIGINT) > known)


def _visible_gpus(count: int) -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [str(index) for index in range(count)]
    if len(names := [name.strip() for name in listed.split(",") if name.strip()]) < count:
        sys.exit(f"torchshim: --virtual-local-rank needs a GPU for each of {count} ranks, but CUDA_VISIBLE_DEVICES is "
                 f"{listed!r}")
    return names


def _process_count(given: int | str) -> int:
    if isinstance(given, int):
        return given
    accelerators = accelerator_count() if given != "cpu" else 0
    if given == "gpu" and not accelerators:
        sys.exit("torchshim: --nproc-per-node gpu found no accelerator; give a number, or add --virtual-gpus N")
    return accelerators or len(cores.usable())


def _supervise(options: argparse.Namespace, count: int, hosts: Hosts, caught: list[int]) -> int:
    status, folder = 0, None
    for attempt in range(options.max_restarts + 1):
        if (share := hosts.begin()) is None:
            ending.say(f"no ranks are started: {hosts.failure or 'the launcher got a signal'}")
            return 128 + caught[0] if caught else status
        if attempt:
            ending.say(f"starting all ranks again (restart {attempt} of {options.max_restarts})")
        folder, status = folder or make_folder(options, share.run_id), 1
        with Logs(options, folder, attempt) as logs:
            ranks = _Ranks(options, share, logs)
            try:
                ranks.start(count, attempt)
                status = ranks.watch(hosts, caught)
            finally:
                if status:
                    ranks.stop(caught)
                logs.show(last=True)
        if not caught:
            hosts.end()
        if hosts.failure and status in (0, ending.FOLLOWER_STATUS) and options.nnodes > 1:
            ending.say(f"the ranks on this host have ended, and {hosts.failure}")
            status = ending.FOLLOWER_STATUS
        if not status or caught or hosts.lost:
            break
    return status or (128 + caught[0] if caught else 0)


def launch(options: argparse.Namespace) -> int:
    """Run this host's part of the job that settled options describe, and return the exit status."""
    ending.grace_seconds()  # a bad value must not wait for a failure to show
    count = _process_count(options.nproc_per_node)
    with _catching_signals(options.signals_to_handle) as caught, contextlib.closing(
            Hosts(options, count, lambda: caught)) as hosts:
        try:
            return _supervise(options, count, hosts, caught)
        except (DistNetworkError, OSError) as error:  # the latter for a command or a folder of logs
            ending.say(f"the job cannot run: {error}")
            return 1
