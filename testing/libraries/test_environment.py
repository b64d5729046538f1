"""The comparison is a real one: PyTorch is on one side only, and the libraries are the same on both."""

from pathlib import Path

from testing.libraries.sides import BARE_PYTHON
from testing.processes import run

PINNED = dict(line.split("==") for line in Path(__file__).with_name("requirements.txt").read_text("utf-8").split())


def test_installing_under_torchshim_run_leaves_pytorch_out():
    assert "No module named 'torch'" in run(BARE_PYTHON, "-c", "import torch", check=False).stderr
    assert "not found: torch" in run(BARE_PYTHON, "-m", "pip", "show", "torch", check=False).stderr


def test_both_sides_have_the_pinned_libraries(sides):
    ours, theirs = sides.both("environment.versions", *PINNED)
    assert ours.pop("torch") == "2.13.0+torchshim"
    assert theirs.pop("torch").partition("+")[0] == "2.13.0"
    assert ours == theirs == PINNED


def test_installing_torchshim_brings_no_mpi():
    assert "No module named 'mpi4py'" in run(BARE_PYTHON, "-c", "import mpi4py", check=False).stderr
