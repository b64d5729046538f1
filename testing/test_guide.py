"""Every program in USER_GUIDE.md runs with the commands printed beside it.

A program is a `python` block whose first line is `# NAME.py`. Each `sh` block after it, up to the next program or
heading, is a test, and a `text` block after that has lines that the output must hold.
"""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from testing.distributed.jobs import Job, mpirun
from testing.processes import ROOT


def read_guide():
    """The programs by name, and the launches as (program's name, commands, expected lines)."""
    programs, launches, name = {}, [], None
    guide = (ROOT / "USER_GUIDE.md").read_text("utf-8")
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```|^#+ ", guide, re.DOTALL | re.MULTILINE):
        if not text:
            name = None
        elif language == "python" and (title := re.match(r"# (\w+\.py)\n", text)):
            name = title[1]
            assert name not in programs, f"two programs are called {name}"
            programs[name] = text
        elif language == "sh" and name:
            launches.append((name, text, []))
        elif language == "text" and name:
            launches[-1][2].extend(text.splitlines())
    return programs, launches


PROGRAMS, LAUNCHES = read_guide()


@pytest.fixture(name="search_path", scope="module")
def commands_of_this_environment(tmp_path_factory):
    """A PATH on which the guide's commands mean this interpreter and this checkout."""
    folder = tmp_path_factory.mktemp("bin")
    for name, words in {"torchshim": [sys.executable, "-m", "torchshim"], "mpirun": mpirun()}.items():
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n', "utf-8")
        (folder / name).chmod(0o755)
    return os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])


def test_every_program_has_a_command():
    assert PROGRAMS and not [name for name in PROGRAMS if not any(name in commands for _, commands, _ in LAUNCHES)]


@pytest.mark.parametrize("commands, expected", [pytest.param(*launch[1:], id=launch[0]) for launch in LAUNCHES])
def test_a_program_runs_as_printed(commands, expected, search_path, tmp_path):
    for name, source in PROGRAMS.items():
        (tmp_path / name).write_text(source, "utf-8")
    output = Job("sh", "-ec", f"cd {shlex.quote(str(tmp_path))}\n{commands}", PATH=search_path).succeed()
    assert [line for line in expected if line not in output] == [], output
