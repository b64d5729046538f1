"""The README's example, and the user guide's."""

import re
import sys

import pytest

from testing.distributed.jobs import mpirun
from testing.processes import ROOT, run, run_script


@pytest.mark.parametrize("ranks", [1, 2])
def test_digits_reach_97_percent(ranks):
    launcher = [*mpirun(), "-n", ranks] if ranks > 1 else []
    output = run(*launcher, sys.executable, "-m", "torchshim", "run", ROOT / "examples" / "digits.py").stdout
    assert float(re.findall(r"accuracy ([\d.]+)%", output)[-1]) >= 97


def test_user_guides_program_converges(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "USER_GUIDE.md").read_text("utf-8"), re.DOTALL)
    assert float(run_script(tmp_path, source, aliased=False).stdout.split()[0]) < 1e-6
