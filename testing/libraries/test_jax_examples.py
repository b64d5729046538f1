"""The examples that train on eight devices."""

import re

import pytest

from testing.libraries.sides import BARE_RUN
from testing.processes import ROOT, run


def losses_of(name):
    """The first loss, the last one, and that of the module once it has the trained weights."""
    found = re.findall(r"loss ([\d.]+)", run(*BARE_RUN, ROOT / "examples" / name).stdout)
    return float(found[0]), *map(float, found[-2:])


def test_mesh_trains_and_gives_its_weights_back():
    first, last, in_module = losses_of("jax_mesh.py")
    assert last < 0.7 * first and in_module == pytest.approx(last, abs=2e-4)


def test_pmap_trains_and_gives_its_weights_back():
    first, last, in_module = losses_of("jax_pmap.py")
    assert max(in_module, last) < 0.7 * first
