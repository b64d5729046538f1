"""The programs in docs/jax.md run."""

import re

import pytest

from testing.processes import ROOT

PROGRAMS = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / "jax.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("place, check", list(enumerate([
    "model[1].num_batches_tracked == 1", "(params['kernel'] != 1).all()",
    "exported.platforms == ('cpu', 'cuda', 'tpu')"])))
def test_program_runs(place, check, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(f"{PROGRAMS[place]}assert {check}", {})  # pylint: disable=exec-used
