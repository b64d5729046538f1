"""`torchshim run`."""

from __future__ import annotations

import argparse
import gc
import os
import runpy
import sys
from collections.abc import Sequence

from torchshim import _engine
from torchshim._alias import alias
from torchshim._ranks import ending, environment
from torchshim._tracebacks import starts_program
from torchshim.distributed.run import _launch, _launches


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


def main(options: argparse.Namespace) -> int:
    """Run the program in this process, or as the ranks of a job."""
    if _launches(options):
        return _launch(options)
    _run_here(options.training_script, options.training_script_args, options.module)
    return 0
