"""Starting jobs from tests."""

import contextlib
import functools
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path

from testing.processes import MPIRUN, ROOT

PROGRAMS = Path(__file__).with_name("programs")
RUN = [sys.executable, "-m", "torchshim", "run"]
DEADLINE = 600  # only a hang should reach it, even on a busy machine


@functools.cache
def own_network():
    """The words that start a command in a network of its own. None where we may not make one."""
    for flags in ("-n", "-rn"):
        prefix = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        with contextlib.suppress(OSError):
            if not subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode:
                return tuple(prefix)
    return None


def mpirun():
    """The words that start mpirun. It listens on every interface, so it gets a network of its own where we may."""
    return (*(own_network() or ()), MPIRUN)


def launcher(backend, count=2):
    """The usual launch command for a transport."""
    return [*mpirun(), "-n", str(count), *RUN] if backend == "mpi" else [*RUN, "--nproc-per-node", str(count)]


class Job:
    """A running command. A variable marks every process that descends from it."""

    def __init__(self, *command, **variables):
        self.mark, self.output = uuid.uuid4().hex, ""
        paths = os.pathsep.join(map(str, (ROOT, ROOT / "tools" / "startup")))
        env = {**os.environ, "PYTHONPATH": paths, "TORCHSHIM_TEST_JOB": self.mark, **variables}
        # pylint: disable-next=consider-using-with
        self.process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                        stderr=subprocess.STDOUT, text=True, cwd=ROOT,
                                        env={name: str(value) for name, value in env.items() if value is not None})

    def processes(self):
        """The ids of the job's live processes."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def finish(self):
        """Wait for the end, check that no process is left, and return the exit status."""
        try:
            self.output = self.process.communicate(timeout=DEADLINE)[0]
            for _ in range(100):
                if not self.processes():
                    return self.process.returncode
                time.sleep(0.05)
            raise AssertionError(f"processes were left behind:\n{self.output}")
        finally:
            for pid in self.processes():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, 9)

    def succeed(self):
        """The output of a job that must end well."""
        assert self.finish() == 0, self.output
        return self.output
