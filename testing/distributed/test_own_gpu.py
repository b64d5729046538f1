"""A rank opens only the GPUs that it uses, and still counts and numbers all of its host's."""

import json
import sys

import pytest

from testing.distributed.jobs import PROGRAMS, RUN, Job, own_network
from testing.processes import ROOT, run

PROGRAM = PROGRAMS / "opened_gpus.py"
RANK = {"LOCAL_RANK": "2", "LOCAL_WORLD_SIZE": "4"}
ON_THE_CPU = "torch.to_jax(torch.ones(1)).size"


@pytest.mark.parametrize("variables, program, expected, opened", [
    (RANK, f"torch.cuda.is_available(), torch.cuda.device_count(), {ON_THE_CPU}, torch.cuda.set_device(2), used(2), "
           "used(0), used(0)", [True, 4, 1, None, [2, "cuda:2"], [0, "cuda:0"], [0, "cuda:0"]], [2, 0]),
    *(pytest.param(*case, marks=pytest.mark.thorough) for case in [
        ({}, "torch.cuda.device_count()", 4, []),
        ({}, "used(3)", [3, "cuda:3"], [0, 1, 2, 3]),
        ({"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}, "used(1)", [1, "cuda:1"], [0, 1, 2, 3]),
        ({"LOCAL_RANK": "5", "LOCAL_WORLD_SIZE": "8"}, "used(1)", [1, "cuda:1"], [1]),
        (RANK, "jax.config.update('jax_cuda_visible_devices', '3'), torch.cuda.device_count(), used(0)",
         [None, 1, [3, "cuda:0"]], [3])])])
def test_the_gpus_that_a_process_opens(variables, program, expected, opened):
    done = run(sys.executable, PROGRAM, program, PYTHONPATH=str(ROOT), TORCHSHIM_VIRTUAL_GPUS="0", **variables)
    assert json.loads(done.stdout) == [expected, opened]


@pytest.mark.thorough
def test_a_job_keeps_to_the_device_that_was_chosen_before_it():
    program = ("torch.cuda.set_device(3 - torch.distributed.get_node_local_rank()), dist.init_process_group('gloo'), "
               f"{ON_THE_CPU}, dist.barrier(), dist.get_rank()")
    output = Job(*(own_network() or ()), *RUN, "--nproc-per-node", 2, PROGRAM, program,
                 TORCHSHIM_VIRTUAL_GPUS=0).succeed()
    assert "0], [3]]" in output and "1], [2]]" in output, output
