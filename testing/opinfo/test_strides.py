"""The strides of results on PyTorch's operator database. `python -m testing.opinfo.strides` shows what differs."""

import random

import pytest

from testing.opinfo import database, strides

COMPARED = [name for name in database.ENTRIES if not strides.KNOWN.fullmatch(name)]
QUICK = set(random.Random(0).sample(COMPARED, len(COMPARED) // 10))


@pytest.mark.parametrize("name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.thorough)
                                  for name in COMPARED])
def test_results_have_pytorchs_strides(name):
    assert not strides.differences(name)
