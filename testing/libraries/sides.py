"""Running a case on PyTorch, and under `torchshim run` in an environment without PyTorch.

A case is a function in `cases/`, named as "module.function". It starts from seed 0, takes plain arguments, and returns
tensors, arrays and plain values in any nesting.
"""

import io
import multiprocessing
import os
import pickle
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch as pytorch

import torchshim
from testing.oracle import assert_same
from testing.processes import ROOT

BARE = Path(os.environ.get("TORCHSHIM_LIBRARIES_ENV") or ROOT / ".venv-libraries")
BARE_PYTHON = BARE / "bin" / "python"
BARE_RUN = [BARE_PYTHON, "-m", "torchshim", "run"]
# The libraries are installed once. PyTorch's side looks here last, so both sides run the same files.
LIBRARIES = sysconfig.get_path("purelib", "venv", vars={"base": BARE})
DEADLINE = 900  # only a hang should reach it


class Unpacker(pickle.Unpickler):
    """Reads what `worker.Packer` wrote, with tensors of the given module."""

    def __init__(self, data, torch):
        super().__init__(io.BytesIO(data))
        self.torch = torch

    def persistent_load(self, pid):
        kind, content = pid
        if kind == "plain":
            return content
        values, dtype, requires_grad = content
        return self.torch.tensor(values).to(getattr(self.torch, dtype)).requires_grad_(requires_grad)


class Side:
    """One worker, started on first use and again after a crash. `side(case, ...)` gives the case's result."""

    def __init__(self, torch, launcher, *arguments):
        self.torch, self.launcher, self.arguments = torch, launcher, arguments
        self.process = self.connection = None
        self.busy = False

    def __call__(self, case, /, *arguments, **keywords):
        self.start(case, arguments, keywords)
        return self.result()

    def start(self, case, arguments, keywords):
        if self.busy or self.process is None:
            self.stop()
            self.connection, theirs = multiprocessing.Pipe()
            command = [*self.launcher, "-m", "testing.libraries.worker", theirs.fileno(), *self.arguments]
            with theirs:  # pylint: disable-next=consider-using-with
                self.process = subprocess.Popen(list(map(str, command)), pass_fds=[theirs.fileno()], cwd=ROOT,
                                                stdin=subprocess.DEVNULL)
        self.busy = True
        self.connection.send((case, arguments, keywords))

    def result(self):
        name = self.torch.__name__
        if not self.connection.poll(DEADLINE):
            pytest.fail(f"the case hangs on {name}")
        try:
            data = self.connection.recv_bytes()
        except (EOFError, ConnectionError):
            pytest.fail(f"the worker on {name} ended with status {self.process.wait()}")
        self.busy = False
        result, failure = Unpacker(data, self.torch).load()
        if failure:
            pytest.fail(f"on {name}:\n{failure}", pytrace=False)
        return result

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.connection.close()
        self.process, self.busy = None, False


class Sides:
    """`ours` and `pytorch`, and what is done with both."""

    def __init__(self):
        self.ours, self.pytorch = Side(torchshim, BARE_RUN), Side(pytorch, [sys.executable], LIBRARIES)

    def both(self, case, /, *arguments, **keywords):
        """(our result, PyTorch's), computed at the same time."""
        for side in (self.ours, self.pytorch):
            side.start(case, arguments, keywords)
        try:
            expected = self.pytorch.result()
        finally:
            actual = self.ours.result()
        return actual, expected

    def agree(self, case, /, *arguments, tolerance=None, **keywords):
        """The case gives the same on both sides, by `oracle.assert_same`. It returns PyTorch's result."""
        actual, expected = self.both(case, *arguments, **keywords)
        assert_same(actual, expected, tolerance)
        return expected

    def download(self, model):
        """The folder of a model from the Hugging Face hub. The test skips if it is neither cached nor in reach."""
        folder, reason = self.pytorch("environment.download", model)
        if folder is None:
            pytest.skip(f"{model} cannot be downloaded: {reason}")
        return folder
