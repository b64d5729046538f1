"""Running scripts in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
MPIRUN = str(Path(sys.executable).with_name("mpirun"))


def run(*command, check=True, **variables):
    """The finished process. A hang fails the test."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=300, check=False,
                          env={**os.environ, **variables})
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_script(folder, source, *, aliased=True, **options):
    """Run source text as a script, by default under `torchshim run`."""
    path = folder / "script.py"
    path.write_text(textwrap.dedent(source), "utf-8")
    return run(sys.executable, *["-m", "torchshim", "run"] * aliased, path, **options)
