"""`torchshim verify`: run a script on PyTorch, which records, and then on torchshim, which compares."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from torchshim._alias import _BOOTSTRAP
from torchshim._ranks.ending import describe_status

_SHOWN_LINES = 30
_COMPILED, _INTERPRETED = "torchshim with whole steps compiled", "torchshim with whole steps interpreted"
_EXECUTORS = {_COMPILED: {"TORCHSHIM_EXECUTOR": "compile"}, _INTERPRETED: {"TORCHSHIM_EXECUTOR": "interpret"}}
_NOISE_FACTOR = 8


def _environment(seed: int) -> dict[str, str]:
    paths = [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", _BOOTSTRAP)]
    # Both sides compute on the CPU, and PyTorch runs modules as the Python code that they are.
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONHASHSEED": str(seed % (1 << 32)),
            "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "TORCHSHIM_VIRTUAL_GPUS": "0", "PYTORCH_JIT": "0"}


def _run_side(side: str, options: argparse.Namespace, folder: Path) -> dict[str, Any] | None:
    """The verdict of one run. If the script fails, show the end of its output and give None."""
    print(f"Running {options.program} on {side}", file=sys.stderr, flush=True)
    verdict, log = folder / f"{side}.json", folder / f"{side}.log"
    job = {**vars(options), "side": side, "records": str(folder / "records"), "verdict": str(verdict)}
    with log.open("wb") as output:
        status = subprocess.run([sys.executable, "-u", "-m", "torchshim._commands.verify.child", json.dumps(job)],
                                stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False,
                                env=_environment(options.seed) | _EXECUTORS.get(side, {})).returncode
    if verdict.exists():
        return json.loads(verdict.read_text("utf-8"))
    print(f"On {side}, {options.program} {describe_status(status)}. The end of its output:",
          *log.read_text("utf-8", "replace").splitlines()[-_SHOWN_LINES:], sep="\n")
    return None


def _counted(verdict: dict[str, Any]) -> str:
    return ", ".join(f"{count} {kind}{'s' * (count != 1)}" for kind, count in verdict["counts"].items())


def _compare_compiled(options: argparse.Namespace, folder: Path) -> int:
    if (compiled := _run_side(_COMPILED, options, folder)) is None:
        return 1
    if compiled["excess"] <= 1:
        print(f"It also agrees with whole steps compiled ({compiled['compiles']} programs): {_counted(compiled)}.")
        return 0
    if (plain := _run_side(_INTERPRETED, options, folder)) is None:
        return 1
    print(f"With whole steps compiled, it does not stay within the tolerance. {compiled['departure']}")
    if compiled["excess"] > _NOISE_FACTOR * plain["excess"]:
        print("Interpreted, the same steps are far closer, so the fault is in the compiled program. "
              "TORCHSHIM_EXECUTOR=interpret avoids it.")
        return 1
    print(f"That says nothing about compilation, since rounding builds up as far without it. {plain['departure']}")
    return 0


def _compare(options: argparse.Namespace, folder: Path) -> int:
    reference = _run_side("PyTorch", options, folder)
    if reference is None:
        return 2
    if "problem" in reference:
        print(reference["problem"])
        return 2
    if not reference["counts"]:
        print("Nothing was compared: the script called no module, backward pass or optimizer in its main thread. Run "
              "a distributed script as one process.")
        return 2
    ours = _run_side("torchshim", options, folder)
    if ours is None:
        return 1
    counts = _counted(ours)
    if "departure" in ours:
        print(ours["departure"])
        print(f"Before it, these agreed: {counts}." if counts else "It was the first value.")
    else:
        print(f"torchshim agrees with PyTorch {reference['version']} up to {reference['end']}: {counts}.")
    for note in ours["notes"]:
        print(note)
    return int("departure" in ours or not options.no_compiled and _compare_compiled(options, folder))


def main(options: argparse.Namespace) -> int:
    """Print the verdict, and return the exit status."""
    if not options.module and not os.path.exists(options.program):
        print(f"There is no file {options.program!r}; to run a module, pass -m before its name.")
        return 2
    # The folder may hold gigabytes, so a request to terminate must unwind the stack too.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="torchshim-verify-") as folder:
            return _compare(options, Path(folder))
    finally:
        signal.signal(signal.SIGTERM, previous)
