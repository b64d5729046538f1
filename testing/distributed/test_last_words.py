"""When a rank fails, the others get to save their work, within a deadline."""
# pylint: disable=missing-function-docstring

import itertools

import pytest

import torchshim
from testing.distributed.jobs import PROGRAMS, RUN, Job, launcher

PROGRAM = PROGRAMS / "last_words.py"
LAUNCHERS = ["xla", "mpi", "spawn"]
SAVED = {"waits": ["except", "finally"], "sleeps": ["finally"], "handler": ["atexit", "finally", "handler"],
         "fails too": ["finally"]}
QUICK = [("xla", "raises", "handler"), ("mpi", "destroys", "waits"), ("spawn", "killed", "sleeps")]


def ended(start, folder, fault, way, count=2, **variables):
    if start == "spawn":
        job = Job(*RUN, PROGRAM, folder, "xla", fault, way, "spawn", **variables)
    else:
        job = Job(*launcher(start, count), PROGRAM, folder, start, fault, way, **variables)
    assert job.finish() != 0, job.output
    assert all(torchshim.load(path).tolist() == [2, 2] for path in folder.iterdir())
    return job, sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("start, fault, way", [
    pytest.param(*case, marks=[] if case in QUICK else pytest.mark.thorough)
    for case in itertools.product(LAUNCHERS, ["raises", "destroys", "killed"], SAVED)
    if case[:2] != ("mpi", "killed")])  # mpirun itself then kills the others
def test_a_survivor_saves_on_its_way_out(start, fault, way, tmp_path):
    job, saved = ended(start, tmp_path, fault, way)
    assert saved == [f"{label}0" for label in SAVED[way]] and "is ended" not in job.output, job.output
    if start != "spawn" and fault != "killed":
        assert job.process.returncode == 1 and "rank 1 failed: KeyError" in job.output, job.output
    elif start == "spawn":
        assert ("process 1 was killed" if fault == "killed" else "Process 1 raised") in job.output, job.output


@pytest.mark.thorough
@pytest.mark.parametrize("start, fault", [("xla", "raises"), ("xla", "killed"), ("mpi", "raises")])
def test_every_survivor_saves(start, fault, tmp_path):
    job, saved = ended(start, tmp_path, fault, "waits", 3)
    assert saved == ["except0", "except1", "finally0", "finally1"] and "is ended" not in job.output, job.output


@pytest.mark.parametrize("start", ["xla", *(pytest.param(name, marks=pytest.mark.thorough) for name in LAUNCHERS[1:])])
def test_a_survivor_that_takes_too_long_is_ended(start, tmp_path):
    job, saved = ended(start, tmp_path, "raises", "hangs", TORCH_ELASTIC_SHUTDOWN_TIMEOUT=3)
    assert not saved and "is ended, 3 s after the failure" in job.output, job.output
