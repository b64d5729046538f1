"""The `torchshim` command."""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

from torchshim._engine import recording


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchshim", description="PyTorch's Python API on JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a PyTorch script on torchshim", allow_abbrev=False,
                              description="Run a script in which `import torch` gives torchshim.")
    run.add_argument("-m", "--module", action="store_true", help="the program is a module's name, as in `python -m`")
    run.add_argument("program", help="the script, or with -m the module")
    run.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the program")
    return parser


def _run_here(program: str, arguments: Sequence[str], module: bool) -> None:
    """Run a program as `python` would."""
    importlib.import_module("torchshim._alias").alias()
    sys.argv[:] = [program, *arguments]
    if not sys.flags.safe_path:
        sys.path[0] = os.getcwd() if module else os.path.dirname(os.path.realpath(program))
    try:
        if module:
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(program, run_name="__main__")
    except SystemExit as request:
        if request.code:
            raise
    recording.synchronize("the end of the program")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _parser()
    options = parser.parse_args(argv)
    if not options.module and not os.path.exists(options.program):
        parser.error(f"there is no file {options.program!r}; to run a module, pass -m before its name")
    _run_here(options.program, options.arguments, options.module)
    return 0
