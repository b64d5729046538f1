"""Runs the tests in `ranks` and `accelerators` on several ranks. This run is a job of one rank for the former."""

import re
import sys
from pathlib import Path

import pytest

from testing.distributed.jobs import Job, mpirun


@pytest.mark.parametrize("count", [2, 3, pytest.param(4, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("marks", ["not thorough", pytest.param("thorough", marks=pytest.mark.thorough)])
def test_every_rank_agrees_with_pytorch(count, marks, tmp_path):
    output = Job(*mpirun(), "-n", count, sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-m", marks,
                 Path(__file__).with_name("ranks"), PYTEST_DEBUG_TEMPROOT=tmp_path).succeed()
    assert len(re.findall(r"\d+ passed", output)) == count, output


@pytest.mark.parametrize("count, marks", [
    (2, "not thorough"), pytest.param(2, "thorough", marks=pytest.mark.thorough),
    *(pytest.param(count, "", marks=pytest.mark.thorough) for count in (1, 3, 4))])
def test_every_accelerator_agrees_with_pytorch(count, marks, tmp_path):
    output = Job(*mpirun(), "-n", count, sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-m", marks,
                 Path(__file__).with_name("accelerators"), PYTEST_DEBUG_TEMPROOT=tmp_path,
                 TORCHSHIM_VIRTUAL_GPUS=count).succeed()
    assert len(re.findall(r"\d+ passed", output)) == count, output


@pytest.mark.thorough
def test_data_tensor_and_pipeline_parallelism_on_eight_ranks(tmp_path):
    output = Job(*mpirun(), "-n", 8, sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-m", "thorough",
                 Path(__file__).with_name("ranks") / "test_graph.py", PYTEST_DEBUG_TEMPROOT=tmp_path).succeed()
    assert len(re.findall(r"\d+ passed", output)) == 8, output


@pytest.mark.thorough
def test_eight_ranks_send_no_more_control_messages_each_than_four(tmp_path):
    output = Job(*mpirun(), "-n", 8, sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "few_",
                 Path(__file__).with_name("ranks") / "test_transports.py", PYTEST_DEBUG_TEMPROOT=tmp_path).succeed()
    assert output.count("2 passed") == 8, output
