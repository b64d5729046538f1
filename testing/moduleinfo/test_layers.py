"""A seeded slice of PyTorch's module database. `python -m testing.moduleinfo.sweep` runs all of it."""

import random

import pytest

import torchshim
from testing.moduleinfo import checks, database
from testing.opinfo.checks import describe

PROVIDED = [name for name in database.ENTRIES if database.layer_class(torchshim, name)]
# Compiling is most of the cost, so only some layers are compiled here.
CASES = [*((name, "interpret") for name in PROVIDED), *((name, "compile") for name in PROVIDED[::6])]


@pytest.mark.parametrize("name, executor", CASES)
def test_layer_agrees_with_pytorch(name, executor):
    outcome = checks.check(name, executor, [random.Random(name).choice(checks.DTYPES)], limit=1)
    assert not [describe(failure) for failure in outcome.failures]
    assert outcome.compared


def test_a_wrong_gradient_is_found(monkeypatch):
    forward = torchshim.nn.LayerNorm.forward
    monkeypatch.setattr(torchshim.nn.LayerNorm, "forward",
                        lambda self, input: forward(self, input) + (self.weight - self.weight.detach()))
    outcome = checks.check("LayerNorm", "interpret", ["float32"])
    assert "gradients" in {part for part, *_ in outcome.failures}


def test_known_differences_name_real_entries():
    assert checks.KNOWN.keys() <= database.ENTRIES.keys()
