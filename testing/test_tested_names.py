"""What counts as a call of a name, for SupportedList.md."""

import pytest

import torchshim
from tools import tested_names

NAMES = "sin cos nn.Fold nn.Unfold nn.Conv1d nn.Conv2d linalg.norm norm Tensor.sin Tensor.sin_ Tensor.ndim int8".split()


@pytest.mark.parametrize("source, expected", [
    ("agree(lambda torch: torch.sin(x.ndim).sin_())", "sin Tensor.sin_ Tensor.ndim"),
    ("from torchshim import nn as layers, sin\nclass Mine(layers.Fold): ...", "nn.Fold"),
    ("import numpy as np\nnp.sin(1); np.linalg.norm(x); pytorch.cos(x); sin = 3  # torch.sin(x)", ""),
    ('"""torch.sin(x)"""\nassert hasattr(torch, "cos") and torch.norm\nraises(match="torch.cos()")\n["sin"]', ""),
    ("def test(torch):\n    algebra = torch.linalg\n    algebra.norm(x, dtype=torch.int8)", "linalg.norm int8"),
    ("CASES = [lambda nn: nn.Unfold(2), lambda x: x.sin()]\nCASES[0](torch.nn)", "nn.Unfold Tensor.sin"),
    ('for name in "sin cos".split(): getattr(torch, name)(x)', "sin cos"),
    ('for name in ["sin"]: getattr(x, f"{name}_")()', "Tensor.sin_"),
    ('getattr(submodule(torch, "nn"), f"Conv{rank}d")(1, 1, 1)', "nn.Conv1d nn.Conv2d"),
    ('run_script(folder, """\n    import torch\n    print(torch.cos(x))\n""")', "cos"),
    ('parametrize("function", [torch.sin, torch.norm])', "sin norm")])
def test_what_counts(source, expected):
    called = set(tested_names.File(source).keys())
    places = {name: tested_names.along([tested_names.ROOT], name.split("."))[0] for name in NAMES}
    assert [name for name, place in places.items() if tested_names.key(*place) in called] == expected.split()


def test_the_databases_count_for_the_spellings_that_they_run():
    called = tested_names.in_databases()
    assert [tested_names.key(*place) in called for place in [
        (torchshim, "sin"), (torchshim.Tensor, "sin_"), (torchshim, "arcsin"), (torchshim.nn, "LSTM"),
        (torchshim, "sin_"), (torchshim.nn, "Fold")]] == [True] * 4 + [False] * 2
