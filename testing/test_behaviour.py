"""Small cases that PyTorch-compatible layers are known to get wrong."""

import pytest

from testing import behaviour_cases
from testing.oracle import agree
from torchshim._engine.runtime.policy import using_executor

CASES = [case for name, case in vars(behaviour_cases).items() if name.startswith("case_")]


@pytest.mark.parametrize("executor", ["auto", "interpret", "compile"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__.removeprefix("case_"))
def test_case_agrees_with_pytorch(case, executor):
    with using_executor(executor):
        agree(case)
