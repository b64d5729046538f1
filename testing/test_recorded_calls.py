"""The record of calls that SupportedList.md is checked against."""

import pytest

from testing.processes import ROOT, run_script
from tools import check_calls
from tools.startup.sitecustomize import SUPPORTED


@pytest.mark.skipif(not SUPPORTED, reason="calls are recorded only on Python 3.11")
def test_calls_are_recorded_and_mentions_are_not(tmp_path):
    record = tmp_path / "calls.txt"
    run_script(tmp_path, """
        import inspect, os, torch
        mentioned = torch.cos, torch.Tensor.sin, torch.nn.Conv2d, inspect.signature(torch.hub.load)
        torch.sin(torch.ones(2)).is_mps, torch.nn.Conv1d(1, 1, 1).eval()
        torch.utils.checkpoint.checkpoint(torch.sin, torch.ones(1, requires_grad=True), use_reentrant=True)
        try:
            torch.serialization.check_module_version_greater_or_equal(os, (1,))
        except RuntimeError as error:  # handlers and lines are where they were
            assert error.__traceback__.tb_next.tb_lineno > error.__cause__.__traceback__.tb_lineno
        if not os.fork():
            torch.get_num_interop_threads()
            os._exit(0)
        os.wait()
        """, TORCHSHIM_TEST_CALLS=str(record), PYTHONPATH=f"{ROOT / 'tools' / 'startup'}:{ROOT}")
    absent = {name.removeprefix("torch.") for name in check_calls.never_called(record)}
    assert {"cos", "Tensor.sin", "nn.Conv2d", "hub.load", "Tensor.is_xla"} <= absent
    assert not absent & {"sin", "Tensor.is_mps", "nn.Conv1d", "nn.Module", "nn.Module.eval", "get_num_interop_threads",
                         "utils.checkpoint.CheckpointFunction"}
