"""The README's example."""

import re
import sys

import pytest

from testing.distributed.jobs import mpirun
from testing.processes import ROOT, run


@pytest.mark.parametrize("ranks", [1, 2])
def test_digits_reach_97_percent(ranks):
    launcher = [*mpirun(), "-n", ranks] if ranks > 1 else []
    output = run(*launcher, sys.executable, "-m", "torchshim", "run", ROOT / "examples" / "digits.py").stdout
    assert float(re.findall(r"accuracy ([\d.]+)%", output)[-1]) >= 97
