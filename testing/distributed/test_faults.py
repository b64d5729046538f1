"""A fault ends the whole job soon, with a message that names the rank and the cause, and leaves no process."""

import re
import sys
import time

import pytest

import torchshim
from testing.distributed.jobs import PROGRAMS, RUN, Job, launcher
from torchshim._ranks.environment import free_port

BACKENDS = ["mpi", "xla"]
FAULTS = PROGRAMS / "faults.py"
MESSAGES = {
    "killed": "rank 1 was killed",
    "raises": "rank 1 failed: KeyError: 'no such sample'",
    "raises early": "KeyError: 'no such file'(.|\n)*rank 1 (failed|exited)",
    "exits": "rank 1 failed: SystemExit: 3",
    "returns": "rank 0 is waiting in call 2, all_reduce .* but rank 1 left the job",
    "absent": "rank 1 did not arrive at init_process_group within the timeout of 2 s",
    "op": "rank 0: call 2, all_reduce .*; rank 1: call 2, broadcast",
    "shape": r"rank 0: .*float32\[2\]; rank 1: .*float32\[3\]",
    "dtype": r"rank 0: .*float32\[2\]; rank 1: .*int32\[2\]",
    "models": r"rank 0 has bias float32\[2\] with a gradient, rank 1 has nothing",
    "SIGINT": "rank [01] failed: KeyboardInterrupt",
    "SIGTERM": "ranks? .*SIGTERM|SIGTERM.* ranks",
}


def assert_ends(job, message):
    """The job fails within ten seconds of its fault."""
    assert job.finish() != 0, job.output
    ended = time.time()
    assert re.search(message, job.output), job.output
    assert ended - max(map(float, re.findall(r"fault at ([\d.]+)", job.output))) < 10, job.output


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("fault", MESSAGES)
def test_a_fault_ends_the_job(fault, backend, tmp_path):
    job = Job(*launcher(backend), FAULTS, backend, fault, tmp_path / "pid")
    (tmp_path / "pid").write_text(str(job.process.pid))
    assert_ends(job, MESSAGES[fault])


@pytest.mark.thorough
@pytest.mark.parametrize("fault", MESSAGES)
def test_a_fault_ends_a_job_on_accelerators(fault, tmp_path):
    job = Job(*launcher("xla"), FAULTS, "nccl", fault, tmp_path / "pid", TORCHSHIM_VIRTUAL_GPUS=2)
    (tmp_path / "pid").write_text(str(job.process.pid))
    assert_ends(job, MESSAGES[fault])


@pytest.mark.parametrize("fault, victim, message", [
    ("killed", 0, "rank 1 cannot finish a collective, because (rank 0 was killed|another rank has failed)"),
    pytest.param("killed", 1, "rank 1 was killed", marks=pytest.mark.thorough),
    pytest.param("raises", 0, "rank 0 failed: OutOfMemoryError: no room", marks=pytest.mark.thorough)])
def test_a_rank_that_fails_within_a_program_leaves_the_other_its_model(fault, victim, message, tmp_path):
    assert_ends(Job(*launcher("xla"), PROGRAMS / "device_faults.py", tmp_path / "model", fault, victim,
                    TORCHSHIM_VIRTUAL_GPUS=2, TORCHSHIM_EXECUTOR="compile"), message)
    saved = torchshim.load(tmp_path / "model")
    assert (saved["running_mean"].tolist(), saved["num_batches_tracked"].item()) == ([1, 3], 3)


@pytest.mark.parametrize("fault", ["killed", "raises"])
def test_ranks_end_each_other_without_a_launcher(fault):
    port = free_port()
    first, second = (Job(*RUN, FAULTS, "xla", fault, RANK=rank, WORLD_SIZE=2, MASTER_ADDR="127.0.0.1", MASTER_PORT=port)
                     for rank in range(2))
    assert second.finish() != 0 and first.finish() != 0
    assert f"rank 0 stops, because {MESSAGES[fault]}" in first.output


def test_ranks_do_not_outlive_a_killed_launcher(tmp_path):
    job = Job(*launcher("xla"), FAULTS, "xla", "SIGKILL", tmp_path / "pid")
    (tmp_path / "pid").write_text(str(job.process.pid))
    assert job.finish() == -9


@pytest.mark.thorough
def test_a_rank_may_be_a_minute_late_and_go_on_after_the_others_have_left(tmp_path):
    jobs = {backend: Job(*launcher(backend), FAULTS, backend, "late", tmp_path / backend,
                         TORCHSHIM_VIRTUAL_GPUS=2 * (backend == "nccl")) for backend in (*BACKENDS, "nccl")}
    for backend, job in jobs.items():
        job.succeed()
        assert torchshim.load(tmp_path / backend).tolist() == [2, 2]


def test_without_mpi_the_backend_says_what_to_install(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('no MPI library')")
    source = ("import torchshim.distributed as dist; print(dist.is_mpi_available(), dist.is_backend_available('mpi'));"
              "dist.init_process_group('mpi')")
    job = Job(sys.executable, "-c", source, PYTHONPATH=tmp_path)
    assert job.finish() == 1 and "False False" in job.output and "pip install mpi4py mpich" in job.output
