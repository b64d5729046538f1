"""torchrun's options, with shell scripts for ranks. The expected values are those that PyTorch's launcher gives."""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import uuid

import pytest
from torch.distributed.run import get_args_parser as their_parser

from testing.distributed.jobs import DEADLINE, PROGRAMS
from testing.processes import ROOT
from torchshim import cli
from torchshim._ranks.environment import free_port
from torchshim.distributed import launch, run as torchrun
from torchshim.distributed._control import options

PLACE = "echo $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $GROUP_RANK $GROUP_WORLD_SIZE"
CHATTER = "echo out $RANK; echo err $RANK >&2"


def appeared(path):
    """The text of a file, once it exists."""
    deadline = time.monotonic() + DEADLINE
    while not path.exists():
        assert time.monotonic() < deadline, f"{path} did not appear"
        time.sleep(0.01)
    return path.read_text()


class Launcher:
    """A launcher that `forking.py` runs."""

    def __init__(self, folder):
        self.stem = folder / uuid.uuid4().hex

    def read(self, kind):
        """Its "pid", or after its end its "status", "out" or "err"."""
        appeared(self.stem.with_suffix(".pid" if kind == "pid" else ".status"))
        return self.stem.with_suffix(f".{kind}").read_text()

    def lines(self, kind="out", status=0):
        """What its ranks printed, sorted."""
        assert int(self.read("status")) == status, self.read("err")
        return sorted(line for line in self.read(kind).splitlines() if not line.startswith("torchshim: "))


@pytest.fixture(name="forker", scope="module")
def forker_fixture():
    with subprocess.Popen([sys.executable, PROGRAMS / "forking.py"], stdin=subprocess.PIPE, text=True,
                          env={**os.environ, "PYTHONPATH": str(ROOT)}, start_new_session=True) as process:
        yield process
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(name="start")
def start_fixture(forker, tmp_path):
    def start(words, script=None, arguments=(), entry="distributed.run", **variables):
        launcher = Launcher(tmp_path)
        words = words.split() + ["--no-python", "sh", "-c", script, "sh", *arguments] * bool(script)
        print(json.dumps([entry, words, variables, str(tmp_path), launcher.stem.name]), file=forker.stdin, flush=True)
        return launcher

    return start


def test_every_option_of_pytorchs_is_known():
    ours, theirs = ({(flag, action.dest, action.nargs) for action in parser._actions for flag in action.option_strings}
                    for parser in (torchrun.get_args_parser(), their_parser()))
    assert {dest for _, dest, _ in ours - theirs} == {"virtual_gpus", "check_replicas"} and not theirs - ours


def test_pytorchs_defaults_are_taken_from_other_launchers():
    found = options.settle(torchrun.get_args_parser(), their_parser().parse_args([__file__]))
    assert (found.nnodes, found.nproc_per_node, found.max_restarts, found.tee) == (1, 1, 0, {None: 0})


def test_the_parsers_leave_the_programs_options_alone():
    words = ["--nproc", "2", "-r", "1", __file__, "--n", "--use-env", "-t"]
    for found in (torchrun.parse_args(words), launch.parse_args(["--use_env", *words])):
        assert (found.nproc_per_node, found.redirects, found.training_script_args) == ("2", "1", words[5:])


def test_the_variables_of_a_rank(start):
    script = f'{PLACE} $ROLE_NAME $ROLE_RANK $ROLE_WORLD_SIZE $TORCHELASTIC_RUN_ID $MASTER_ADDR $MASTER_PORT "$@"'
    job = start("--nnode=1:1 --nproc 2 --role worker --rdzv_id job --rdzv_endpoint localhost:1234 --start-method fork "
                "--monitor-interval 5 --rdzv-conf timeout=5,read_timeout=9", script, ["--n", "at-${local_rank}"])
    assert job.lines() == [f"{rank} 2 {rank} 2 0 1 worker {rank} 2 job localhost 1234 --n at-{rank}" for rank in (0, 1)]


def test_one_host_under_c10d_takes_any_port(start):
    (first, second) = start("--nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint localhost:0",
                            "echo $MASTER_ADDR $MASTER_PORT").lines()
    assert first == second and first.startswith("127.0.0.1 ") and int(first.split()[1]) > 0


def test_virtual_local_ranks(start):
    script = "echo $RANK $LOCAL_RANK $CUDA_VISIBLE_DEVICES"
    assert start("--nproc-per-node 2 --virtual-local-rank", script, CUDA_VISIBLE_DEVICES="5,3,1").lines() == [
        "0 0 5", "1 0 3"]
    job = start("--nproc-per-node 2 --virtual-local-rank", script, CUDA_VISIBLE_DEVICES="5")
    assert job.lines(status=1) == [] and "needs a GPU for each of 2 ranks" in job.read("err")


@pytest.mark.parametrize("entry, words", [("distributed.run", ""), ("cli", "run")])
def test_variables_stand_in_for_options(start, entry, words):
    variables = {"PET_NPROC_PER_NODE": "2", "PET_TEE": "1", "PET_LOG_DIR": "logs", "PET_STANDALONE": "0"}
    assert start(words, "echo $RANK", entry=entry, **variables).lines() == ["[default0]:0", "[default1]:1"]
    assert start(f"{words} --nproc-per-node 1", "echo $RANK", entry=entry, **variables).lines() == ["[default0]:0"]


def test_variables_start_no_ranks_within_a_rank(start, monkeypatch, capsys):
    assert start("run --no-launch", "echo -$RANK-", entry="cli", PET_NPROC_PER_NODE="2").lines() == ["--"]
    monkeypatch.setenv("PET_NPROC_PER_NODE", "2")
    parser = options.add_to(argparse.ArgumentParser())
    parser.set_defaults(no_launch=False)
    asked = [options.asks_for_ranks(parser.parse_args(words.split()))
             for words in ("train.py", "-m torch.distributed.run train.py", "--no-python torchrun train.py")]
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "outer")
    assert asked + [options.asks_for_ranks(parser.parse_args(["train.py"]))] == [True, False, False, False]
    with pytest.raises(SystemExit, match="2"):
        torchrun.main([__file__])
    assert "has already used PET_NPROC_PER_NODE" in capsys.readouterr().err


def test_a_shell_script_that_calls_torchrun_gets_ours(start, tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, torch\nos.write(1, f\"{os.environ['RANK']} {torch.__spec__.name}\\n\".encode())")
    job = start("run --no-launch", "torchrun train.py", entry="cli", PET_NPROC_PER_NODE="2")
    assert job.lines() == ["0 torchshim", "1 torchshim"]


def logs_in(folder):
    """The lines of each log of the one job in a folder."""
    (job,) = folder.iterdir()
    return {str(path.relative_to(job)): sorted(path.read_text().splitlines()) for path in job.rglob("*.log")}


@pytest.mark.parametrize("words, out, err, logged", [
    ("--tee 3 --role r", ["[r0]:out 0", "[r1]:out 1"], ["[r0]:err 0", "[r1]:err 1"], "out 0,out 1,err 0,err 1"),
    ("-t 1 --local-ranks-filter 1", ["[default1]:out 1"], ["err 1"], "out 0,out 1"),
    ("-r 0:1,1:2", ["out 1"], ["err 0"], "out 0,err 1"),
    ("-r 3 -t 0:1", ["[default0]:out 0"], [], "out 0,out 1,err 0,err 1"),
    ("--local-ranks-filter 0", ["out 0"], ["err 0"], ""),
    ("-r 3 --log-dir /dev/null", ["out 0", "out 1"], ["err 0", "err 1"], "")])
def test_where_output_goes(start, words, out, err, logged, tmp_path):
    job = start(f"--nproc-per-node 2 --log-dir a/logs {words}", CHATTER)
    assert (job.lines("out"), job.lines("err")) == (out, err)
    expected = {f"attempt_0/{line[-1]}/std{line[:3]}.log": [line] for line in logged.split(",") if line}
    assert logs_in(tmp_path / "a" / "logs") == expected if logged else not (tmp_path / "a").exists()


def test_filtered_copies_and_a_prefix_of_ones_own(start, tmp_path):
    job = start("--nproc-per-node 2 --log-dir logs --tee 1 --duplicate-stdout-filters loss,a,,b",
                r"printf 'loss %s\nother\na\n\377\nlast a,b' $RANK >log$RANK; tr -d '\377' <log$RANK",
                TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE="${rank}/${local_rank} ")
    assert len(job.lines()) == 10
    assert logs_in(tmp_path / "logs")["attempt_0/filtered_stdout.log"] == [
        "0/0 last a,b", "0/0 loss 0", "1/1 last a,b", "1/1 loss 1"]


def test_the_errors_of_a_hidden_rank_are_shown_when_it_fails(start):
    job = start("--nproc-per-node 2 --local-ranks-filter 0", '[ $RANK = 0 ] || { echo no such data >&2; exit 3; }')
    assert job.lines("err", status=3) == ["no such data"] and "rank 1 exited with status 3" in job.read("err")


def test_each_attempt_has_logs_of_its_own(start, tmp_path):
    job = start("--max-restarts 2 --log-dir logs -r 1", "n=$TORCHELASTIC_RESTART_COUNT; echo $n; [ $n = 1 ]")
    assert job.lines() == [] and logs_in(tmp_path / "logs") == {f"attempt_{n}/0/stdout.log": [str(n)] for n in (0, 1)}


@pytest.mark.parametrize("words, name", [("--signals-to-handle SIGTERM,SIGUSR1", "USR1"), ("", "QUIT")])
def test_a_signal_is_passed_on_and_a_rank_that_stays_is_killed(start, words, name, tmp_path):
    job = start(f"{words} --shutdown-timeout 1", f"trap 'echo saved' {name}; : >ready; while :; do sleep 0.05; done")
    appeared(tmp_path / "ready")
    os.kill(int(job.read("pid")), number := signal.Signals[f"SIG{name}"])
    assert job.lines(status=128 + number) == ["saved"]


@pytest.mark.parametrize("entry, words", [("distributed.run", ""), ("cli", "run")])
def test_a_command_that_does_not_exist(start, entry, words):
    job = start(f"{words} --no-python no-such-command", entry=entry)
    assert job.lines(status=1) == [] and "no-such-command" in job.read("err") and "Traceback" not in job.read("err")


def meeting(backend, nodes=2):
    """The options of a job whose hosts are all this one."""
    return f"--nnodes {nodes} --rdzv-backend {backend} --rdzv-endpoint 127.0.0.1:{free_port()}"


def test_c10d_numbers_hosts_of_any_size(start):
    words = meeting("c10d", 3) + " --node-rank 0"  # the same on all, as when a batch script expands it once
    jobs = [start(f"{words} --nproc-per-node {count}", f"{PLACE} $MASTER_PORT$TORCHELASTIC_RUN_ID")
            for count in (1, 2, 3)]
    rows = sorted(line.split() for job in jobs for line in job.lines())
    assert [row[:2] for row in rows] == [[str(rank), "6"] for rank in range(6)] and len({row[-1] for row in rows}) == 1
    assert [row[4] for row in rows] == sorted(row[4] for row in rows) and {row[4] for row in rows} == {"0", "1", "2"}


@pytest.mark.parametrize("backend", ["static", "c10d"])
def test_given_numbers_are_kept(start, backend):
    words = meeting(backend, 3)
    jobs = {node: start(f"{words} --node-rank {node} --rdzv-conf is_host={int(not node)}", PLACE) for node in (2, 1, 0)}
    assert [jobs[node].lines() for node in range(3)] == [[f"{node} 3 0 1 {node} 3"] for node in range(3)]


def test_a_failure_on_one_host_restarts_all(start):
    words = meeting("static", 3) + " --max-restarts 1"
    scripts = ["exit 0", "exec sleep 600", "exit 4"]
    jobs = [start(f"{words} --node-rank {node}", f"[ $TORCHELASTIC_RESTART_COUNT = 1 ] || {script}; echo done $RANK")
            for node, script in enumerate(scripts)]
    assert [job.lines() for job in jobs] == [[f"done {rank}"] for rank in range(3)]


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_launcher_ends_the_job(start, victim, tmp_path):
    words = meeting("static", 3) + " --max-restarts 5"
    jobs = [start(f"{words} --node-rank {node}", ": >ready$RANK; exec sleep 600") for node in range(3)]
    for rank in range(3):
        appeared(tmp_path / f"ready{rank}")
    os.kill(int(jobs.pop(victim).read("pid")), signal.SIGKILL)
    assert all(job.lines(status=75) == [] and "has gone" in job.read("err") for job in jobs)


@pytest.mark.parametrize("others, message", [(["--node-rank 1 --nnodes 2"], "has --nnodes 3"),
                                             (["--node-rank 1"] * 2, "two hosts have --node-rank 1")])
def test_hosts_that_disagree(start, others, message):
    words = meeting("static", 3)
    jobs = [start(f"{words} {own}", PLACE) for own in ["", *others]]
    assert all(job.lines(status=1) == [] and message in job.read("err") for job in jobs)


@pytest.mark.parametrize("words, message", [("", "1 of 2 have come"), ("--node-rank 1", "host 0 does not answer")])
def test_a_host_that_does_not_come(start, words, message):
    job = start(f"{meeting('static')} --rdzv-conf join_timeout=0.2 {words}", PLACE)
    assert job.lines(status=1) == [] and message in job.read("err")


def test_other_jobs_and_stray_clients_are_turned_away(start):
    words = meeting("c10d")
    first = start(f"{words} --rdzv-id a --rdzv-conf is_host=1", PLACE)
    with contextlib.ExitStack() as stack:
        for text in (b"GET / HTTP/1.0\r\n\r\n", b"[1]\n", b"half"):
            while (stray := stack.enter_context(socket.socket())).connect_ex(("127.0.0.1", int(words.split(":")[1]))):
                time.sleep(0.01)
            stray.sendall(text)
        other = start(f"{words} --rdzv-id b --rdzv-conf join_timeout=0.3", PLACE)
        assert other.lines(status=1) == [] and "did not meet" in other.read("err")
        assert start(f"{words} --rdzv-id a", PLACE).lines() + first.lines() == ["1 2 0 1 1 2", "0 2 0 1 0 2"]


@pytest.mark.parametrize("words, message", [
    ("--nnodes 1:4", "--nnodes: torchshim does not support an elastic range"), ("--rdzv-backend etcd", "'etcd'"),
    ("--numa-binding node", "--numa-binding: torchshim does not support"), ("--logs-specs mine", "no plug-ins"),
    ("--event-log-handler console", "no events"), ("--rdzv-conf protocol=https", "support 'protocol'"),
    ("--rdzv-conf store_type=file", "support 'file'"), ("--nproc-per-node xpu", "support 'xpu'"),
    ("--tee 4", "below 4"), ("-r 0:1,2", "--redirects: expected"), ("--signals-to-handle SIGKILL", "no signal"),
    ("--nproc-per-node=", "is empty"), ("--rdzv-endpoint ::1:29400", "in brackets"),
    ("--master-port 65536", "below 65536"), ("-m --no-python", "only one"), ("--no-launch --nnodes 1", "not go with"),
    ("--nnodes 2 --rdzv-backend c10d --rdzv-endpoint a:0", "fixed port")])
def test_what_is_refused(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["run", *words.split(), __file__])
    assert message in capsys.readouterr().err


def test_a_bad_variable_is_named(monkeypatch, capsys):
    monkeypatch.setenv("PET_NNODES", "1:2")
    with pytest.raises(SystemExit, match="2"):
        cli.main(["run", __file__])
    assert "PET_NNODES: torchshim does not support" in capsys.readouterr().err
