"""The `torchshim` command."""

from __future__ import annotations

import argparse
import os
import runpy
import sys
from collections.abc import Sequence

from torchshim._alias import alias
from torchshim._engine import recording
from torchshim._ranks import ending
from torchshim.distributed.run import _add_options, _launch, _launches, _prepare


def _run_here(program: str, arguments: Sequence[str], module: bool) -> None:
    """Run a program as `python` would, and then raise any failure whose result it never read."""
    alias()
    sys.argv[:] = [program, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if module else os.path.dirname(os.path.realpath(program))
    try:
        if module:
            # An aliased module has no code of its own to run.
            own = "torchshim" + program.removeprefix("torch") if program.startswith("torch.") else program
            runpy.run_module(own, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")
    except SystemExit as request:
        if request.code not in (None, 0):
            ending.fail(request)
            raise
    recording.synchronize("the end of the program")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="torchshim", description="PyTorch's Python API on JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = _add_options(commands.add_parser(
        "run", help="run a PyTorch script on torchshim", allow_abbrev=False,
        description="Run a script in which `import torch` gives torchshim: in this process, or with --nproc-per-node "
        "as the ranks of a distributed job."))
    options = parser.parse_args(argv)
    _prepare(run, options)
    if _launches(options):
        return _launch(options)
    _run_here(options.training_script, options.training_script_args, options.module)
    return 0
