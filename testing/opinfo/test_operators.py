"""A seeded slice of PyTorch's operator database. `python -m testing.opinfo.sweep` runs all of it."""

import random

import pytest

import torchshim
from testing.opinfo import checks, database

PROVIDED = [name for name, info in database.ENTRIES.items() if database.function(torchshim, info)]


@pytest.mark.parametrize("name", PROVIDED)
def test_operator_agrees_with_pytorch(name):
    supported = [item for item in checks.DTYPES
                 if item in {str(dtype)[6:] for dtype in database.ENTRIES[name].supported_dtypes("cpu")}]
    dtypes = [*supported[:1], *random.Random(name).sample(supported[1:], min(1, len(supported[1:])))]
    outcomes = [checks.check(name, "interpret", dtypes, limit=3), checks.check(name, "compile", dtypes[:1], limit=1)]
    assert not [checks.describe(failure) for outcome in outcomes for failure in outcome.failures]
    assert sum(outcome.compared + outcome.excused for outcome in outcomes)


DUAL = [name for name in PROVIDED if database.ENTRIES[name].supports_forward_ad]


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if place % 32 == 0 else pytest.mark.thorough)
                                  for place, name in enumerate(DUAL)])
def test_tangents_agree_with_pytorch(name):
    assert not list(map(checks.describe, checks.check_tangents(name, "interpret", limit=3).failures))


def test_known_differences_name_real_entries():
    assert checks.KNOWN.keys() <= database.ENTRIES.keys()
