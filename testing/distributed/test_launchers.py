"""Every launcher gives a script its variables and its share of the host."""

import json
import os
import sys

import pytest

from testing.distributed.jobs import PROGRAMS, RUN, Job, mpirun, own_network
from testing.processes import run_script
from torchshim import cli
from torchshim._ranks import cores, environment
from torchshim.distributed._c10d import world

PLACED = PROGRAMS / "placed.py"
UNSET = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"])
needs_open_mpi = pytest.mark.skipif("OPEN_MPI_PREFIX" not in os.environ,
                                    reason="OPEN_MPI_PREFIX names no installation of Open MPI")


def open_mpi():
    """The words that start two ranks under Open MPI, and the path of its library."""
    prefix = os.environ["OPEN_MPI_PREFIX"]
    return ([*mpirun()[:-1], f"{prefix}/bin/mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", 2, *RUN],
            f"{prefix}/lib/libmpi.so")


def reports(folder, transport):
    """The reports of a job of two ranks on this host, checked."""
    found = [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]
    for rank, report in enumerate(found):
        assert [report[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR")] == [
            str(rank), str(rank), "2", "2", "127.0.0.1"]
        assert report["MASTER_PORT"] == found[0]["MASTER_PORT"]
        assert (report["totals"], report["torch"]) == ([3, 3], "torchshim")
        assert transport in report["group"] and set(report["listening"]) <= {"127.0.0.1"}
        assert report["cores"] == cores.share(cores.usable(), rank, 2)
        assert report["threads"] == str(max(1, len(cores.usable()) // 2))
    assert found[0]["listening"]
    return found


def test_mpirun_also_through_a_shell(tmp_path):
    Job(*mpirun(), "-n", 2, "sh", "-c", '"$@"; exit $?', "sh", *RUN, PLACED, tmp_path, **UNSET).succeed()
    reports(tmp_path, "mpi")


def test_the_run_module_with_a_restart(tmp_path):
    output = Job(sys.executable, "-m", "torchshim.distributed.run", "--standalone", "--nproc_per_node=2",
                 "--max-restarts=1", "-m", "testing.distributed.programs.placed", tmp_path, "--fail-once",
                 **UNSET).succeed()
    assert "rank 1 exited with status 1" in output and "restart 1 of 1" in output
    reports(tmp_path, "tcp")


def test_the_older_launcher_passes_the_local_rank(tmp_path):
    port = environment.free_port()
    Job(*RUN, "-m", "torch.distributed.launch", "--nproc-per-node", 2, "--master-port", port, PLACED, tmp_path,
        **UNSET).succeed()
    assert [(item["arguments"][0], item["MASTER_PORT"]) for item in reports(tmp_path, "tcp")] == [
        ("--local-rank=0", str(port)), ("--local-rank=1", str(port))]


def test_ranks_join_the_store_of_pytorchs_torchrun():
    if not own_network():
        pytest.skip("PyTorch's store listens on every interface, and this machine gives it no network of its own")
    output = Job(*own_network(), sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr",
                 "127.0.0.1", "--master-port", 29500, PROGRAMS / "under_agent.py").succeed()
    assert output.count("totals [3, 3, 3]") == 2


def test_spawn(tmp_path):
    Job(*RUN, PLACED, tmp_path, "--spawn", **UNSET).succeed()
    reports(tmp_path, "tcp")


@pytest.mark.parametrize("variables", [
    {"OMPI_COMM_WORLD_RANK": "{}", "OMPI_COMM_WORLD_SIZE": "2", "OMPI_COMM_WORLD_LOCAL_RANK": "{}",
     "OMPI_COMM_WORLD_LOCAL_SIZE": "2"},
    {"SLURM_PROCID": "{}", "SLURM_LOCALID": "{}", "SLURM_NTASKS": "2", "SLURM_STEP_TASKS_PER_NODE": "2",
     "SLURM_JOB_ID": str(os.getpid()), "SLURM_STEP_ID": "0", "SLURM_STEP_NODELIST": "localhost"}],
                         ids=["Open MPI", "Slurm"])
def test_the_variables_of_other_launchers(variables, tmp_path):
    jobs = [Job(*RUN, PLACED, tmp_path, "xla", **UNSET, **{name: text.format(rank) for name, text in variables.items()})
            for rank in range(2)]
    assert [job.finish() for job in jobs] == [0, 0], [job.output for job in jobs]
    reports(tmp_path, "tcp")


def test_mpichs_library_is_not_started_under_open_mpi(monkeypatch):
    for name, value in {"RANK": "0", "SIZE": "2", "LOCAL_RANK": "0", "LOCAL_SIZE": "2"}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    monkeypatch.setenv(environment.OWNER, str(os.getpid()))
    assert world._mpi_rank("gloo", 2) is None
    with pytest.raises(RuntimeError, match="Open MPI's mpirun, but mpi4py finds MPICH's library"):
        world.init_process_group("mpi")


@pytest.mark.thorough
@needs_open_mpi
@pytest.mark.parametrize("backend, own_library, transport", [("gloo", True, "on mpi"), ("xla", True, "on tcp"),
                                                             ("gloo", False, "on tcp")])
def test_open_mpi(backend, own_library, transport, tmp_path):
    start, library = open_mpi()
    variables = {**UNSET, "MPI4PY_LIBMPI": library if own_library else None}
    Job(*start, PLACED, tmp_path, backend, **variables).succeed()
    reports(tmp_path, transport)
    job = Job(*start, PROGRAMS / "faults.py", backend, "raises", **variables)
    assert job.finish() != 0 and "rank 1 failed: KeyError" in job.output, job.output


@pytest.mark.thorough
@needs_open_mpi
def test_open_mpi_moves_parts_above_two_gibibytes():
    start, library = open_mpi()
    assert Job(*start, PROGRAMS / "long_parts.py", MPI4PY_LIBMPI=library).succeed().count("is right") == 10


def test_slurm_on_several_hosts(monkeypatch):
    for name, value in {"PROCID": 9, "NTASKS": 11, "LOCALID": 1, "NODEID": 2, "STEP_TASKS_PER_NODE": "4(x2),3"}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert environment.slurm_place() is None  # a batch script, outside srun
    monkeypatch.setenv("SLURM_STEP_ID", "0")
    assert environment.slurm_place() == (9, 11, 1, 3)
    assert [environment.first_host(text) for text in ("gpu[03-05,09],login", "a,b[1-2]", "r[1-2]n[07,9]")] == [
        "gpu03", "a", "r1n07"]


def test_shares_of_cores():
    assert [cores.share(range(8), index, 3) for index in range(3)] == [[0, 1], [2, 3, 4], [5, 6, 7]]
    assert [cores.share([4, 6], index, 4) for index in range(4)] == [[4], [4], [6], [6]]


def test_every_way_of_meeting(tmp_path):
    assert Job(*RUN, PROGRAMS / "meeting.py", tmp_path, environment.free_port()).succeed().count("pair sum 3") == 2
    assert not (tmp_path / "file").exists()


def test_spawned_processes_are_reported_as_pytorch_does():
    ours, theirs = ([line for line in Job(*start, PROGRAMS / "spawned_faults.py").succeed().splitlines()
                     if line.startswith("result:")] for start in (RUN, [sys.executable]))
    assert ours == theirs and len(ours) == 5


def test_a_failure_that_the_script_never_read_fails_the_run(tmp_path):
    done = run_script(tmp_path, """
        import sys, torch
        scores = torch.randn(4, 3, requires_grad=True) * 2
        torch.nn.functional.cross_entropy(scores, scores.argmax(1) + 3)
        print(__name__, sys.path[0])
        sys.exit(0)
    """, check=False)
    assert (done.returncode, done.stdout.split()) == (1, ["__main__", str(tmp_path)]) and "IndexError" in done.stderr


@pytest.mark.parametrize("words, message", [
    (["missing.py"], "there is no file 'missing.py'"), (["--nproc-per-node", "0", __file__], "at least 1"),
    (["--nnodes", "2", __file__], "needs --master-addr"), (["--node-rank", "1", __file__], "below --nnodes"),
    (["--virtual-gpus", "two", __file__], "whole number")])
def test_bad_command_lines(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["run", *words])
    assert message in capsys.readouterr().err
