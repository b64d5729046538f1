"""The README's example."""

import re
import sys

import pytest

from testing.processes import MPIRUN, ROOT, run


@pytest.mark.parametrize("launcher", [[], [MPIRUN, "-n", "2"]], ids=["alone", "two ranks"])
def test_digits_reach_97_percent(launcher):
    output = run(*launcher, sys.executable, "-m", "torchshim", "run", ROOT / "examples" / "digits.py").stdout
    assert float(re.findall(r"accuracy ([\d.]+)%", output)[-1]) >= 97
