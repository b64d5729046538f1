"""The `torchshim` command."""

from __future__ import annotations

import argparse
import importlib
import math
import os
import sys
from collections.abc import Sequence

from torchshim.distributed._control.options import add_to, asks_for_ranks, at_least, settle, spelt_out


def _tolerance(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a number of at least 0, such as 1e-3, but got {text!r}")


def _add_check(parser: argparse.ArgumentParser) -> None:
    parser.description = ("List the torch names and arguments in source files that are missing, inert or constrained, "
                          "without running them. Exits with 1 for an error, and with 2 if a file could not be read.")
    parser.add_argument("paths", metavar="path", nargs="+", help="a Python file, a notebook, or a folder of them")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--strict", action="store_true", help="exit with 1 for a warning too")
    parser.add_argument("--no-libraries", action="store_true", help="do not follow imports into other modules")
    parser.add_argument("-q", "--quiet", action="store_true", help="leave out the notes")


def _add_verify(parser: argparse.ArgumentParser) -> None:
    parser.description = ("Run a script on PyTorch and then on torchshim, from one seed and with dropout off, and show "
                          "the first value that departs. Exits with 1 if one does, and with 2 if it cannot compare.")
    parser.add_argument("--steps", metavar="N", type=at_least(1), default=5,
                        help="stop after N optimizer steps (default: %(default)s)")
    parser.add_argument("--megabytes", metavar="N", type=at_least(1), default=4096,
                        help="stop once PyTorch's values fill N MiB of the temporary folder (default: %(default)s)")
    parser.add_argument("--seed", metavar="N", type=at_least(0), default=0,
                        help="for torch, NumPy and `random` (default: %(default)s)")
    parser.add_argument("--no-compiled", action="store_true", help="leave out the run with whole steps compiled")
    parser.add_argument("--rtol", type=_tolerance, help="the relative tolerance (default: by dtype, 1e-4 for float32)")
    parser.add_argument("--atol", type=_tolerance, help="the absolute tolerance (default: a hundredth of --rtol)")
    parser.add_argument("-m", "--module", action="store_true", help="the program is a module's name, as in `python -m`")
    parser.add_argument("program", help="the script, or with -m the module")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the program")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="torchshim", description="PyTorch's Python API on JAX.")
    commands = parser.add_subparsers(dest="command", required=True)
    run = add_to(commands.add_parser(
        "run", help="run a PyTorch script on torchshim", allow_abbrev=False,
        description="Run a script in which `import torch` gives torchshim: in this process, or with --nproc-per-node "
        "as the ranks of a distributed job. PET_NAME gives the option --name its default."))
    run.add_argument("--no-launch", action="store_true", help="run the program here, whatever the PET_ variables say")
    _add_check(commands.add_parser("check", help="list what source files use that is missing or constrained"))
    _add_verify(commands.add_parser("verify", help="compare a script's numbers with PyTorch's", allow_abbrev=False))
    info = commands.add_parser("info", help="show versions, devices, MPI and transports")
    info.add_argument("--json", action="store_true", help="print one JSON object")
    words = list(sys.argv[1:] if argv is None else argv)
    options = parser.parse_args(["run", *spelt_out(words[1:])] if words[:1] == ["run"] else words)
    if options.command == "run":
        options.launching = asks_for_ranks(options)
        if options.launching and options.no_launch:
            run.error("--no-launch does not go with the options of a launcher")
        options = settle(run, options, options.launching)
    try:
        return importlib.import_module(f"torchshim._commands.{options.command}").main(options)
    except BrokenPipeError:
        if options.command == "run":
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # as in `| head`; else the last flush complains
        return 1
