"""`torchshim run`."""

from __future__ import annotations

import argparse
import gc
import os
import runpy
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from torchshim import _engine
from torchshim._alias import alias, inheritance
from torchshim._ranks import ending, environment
from torchshim._tracebacks import starts_program
from torchshim.distributed._control.launcher import launch


def run_program(program: str, arguments: Sequence[str], module: bool) -> None:
    """Run a script or a module as `python` would."""
    sys.argv[:] = [program, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if module else os.path.dirname(os.path.realpath(program))
    if module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(program, run_name="__main__")


@starts_program
def _run_here(program: str, arguments: Sequence[str], module: bool) -> None:
    """Run a program under the alias, and then raise any failure whose result it never read."""
    alias()
    gc.freeze()  # all that exists so far lasts as long as the process, and a full collection takes 0.1 s to look at it
    if os.environ.get(environment.OWNER) == str(os.getppid()) and "RANK" in os.environ:
        ending.listen(int(os.environ["RANK"]))
    try:
        run_program(program, arguments, module)
    except SystemExit as request:
        if request.code not in (None, 0):
            ending.fail(request)
            if ending.Rank.cause:
                sys.exit(ending.FOLLOWER_STATUS)
            raise
    _engine.synchronize("the end of the program")


def _become(command: Sequence[str]) -> NoReturn:
    """Replace this process by a command whose Python processes have the alias."""
    variables = {**os.environ, **inheritance()}
    if variables.get(environment.OWNER) == str(os.getpid()):  # the command takes this place under mpirun or srun
        del variables[environment.OWNER]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    try:
        os.execvpe(command[0], list(command), variables)
    except OSError as error:
        sys.exit(f"torchshim: cannot run the command {command[0]!r}: {error.strerror}")


def main(options: argparse.Namespace) -> int:
    """Run the program in this process, or as the ranks of a job."""
    if options.launching:
        return launch(options)
    if options.no_python:
        _become([options.training_script, *options.training_script_args])
    _run_here(options.training_script, options.training_script_args, options.module)
    return 0
