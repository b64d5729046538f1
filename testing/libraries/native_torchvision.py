"""A side with PyTorch and a torchvision whose native libraries load, such as conda-forge's."""

import os

import pytest
import torch as pytorch

from testing.libraries.sides import Side

VARIABLE = "TORCHSHIM_TORCHVISION_PYTHON"
NATIVE = pytest.param("native", marks=[pytest.mark.thorough, pytest.mark.skipif(
    VARIABLE not in os.environ, reason=f"{VARIABLE} names no interpreter with torchvision's native libraries")])


@pytest.fixture(name="native", scope="module")
def start_native():
    side = Side(pytorch, [os.environ.get(VARIABLE)])
    yield side
    side.stop()
