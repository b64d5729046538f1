"""The program in docs/distributed.md runs as printed."""

import re

from testing.distributed.jobs import Job, launcher
from testing.processes import ROOT


def test_the_manuals_program(tmp_path):
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/distributed.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "train.py").write_text(source, "utf-8")
    assert "slope 3.00" in Job(*launcher("mpi"), tmp_path / "train.py").succeed()
