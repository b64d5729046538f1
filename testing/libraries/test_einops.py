"""einops, under the alias and without it."""

import subprocess

import pytest

from testing.libraries.sides import BARE_PYTHON
from testing.processes import ROOT

FUNCTIONS = """
import sys
x = torch.arange(6.0, requires_grad=True)
y = einops.reduce(einops.rearrange(x, "(h w) -> w h", h=2), "w h -> w", "max")
einops.repeat(y, "w -> w 2").sum().backward()
assert "torch" not in sys.modules
print(y.tolist(), x.grad.tolist())
"""
LAYERS = """
import einops, torchshim as torch
torch.alias()
from einops.layers.torch import Rearrange
print(torch.nn.Sequential(Rearrange("h w -> (w h)"))(torch.tensor([[1, 2], [3, 4]])).tolist())
"""


def printed(program):
    return subprocess.run([BARE_PYTHON, "-c", program], stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout


@pytest.mark.parametrize("case", ["functions", "layers"])
def test_results_and_gradients(sides, case):
    sides.agree(f"rearranging.{case}")


@pytest.mark.parametrize("imports", ["import einops, torchshim as torch", "import torchshim as torch, einops"])
def test_functions_need_no_alias(imports):
    assert printed(imports + FUNCTIONS) == "[3.0, 4.0, 5.0] [0.0, 0.0, 0.0, 2.0, 2.0, 2.0]\n"


def test_layers_work_once_the_alias_is_set():
    assert printed(LAYERS) == "[1, 3, 2, 4]\n"
