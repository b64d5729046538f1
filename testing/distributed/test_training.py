"""Whole jobs that must end with the model that one PyTorch process gets on the joined batches."""

import os
import shutil
import subprocess
import uuid

import pytest

import torchshim
from testing.distributed.jobs import PROGRAMS, RUN, Job, launcher
from testing.distributed.programs import training
from testing.oracle import assert_same, pytorch

TRAINING = PROGRAMS / "training.py"


def assert_trained(folder, model, tolerance=None):
    """Compare the job's model with PyTorch's."""
    try:
        training.main(folder / "expected", None, "cpu", model)
    finally:
        pytorch.set_default_dtype(pytorch.float32)
    assert_same(torchshim.load(folder / "model"), pytorch.load(folder / "expected"), tolerance)


def test_resnet20_with_sync_batch_norm(tmp_path):
    Job(*launcher("mpi"), TRAINING, tmp_path / "model", "gloo", "cpu", "resnet20").succeed()
    assert_trained(tmp_path, "resnet20", (0, 1e-6))


def test_a_script_for_gpus_on_virtual_ones(tmp_path):
    Job(*launcher("xla"), "--virtual-gpus", 2, "--check-replicas", 3, TRAINING, tmp_path / "model", "nccl", "cuda",
        "linear").succeed()
    assert_trained(tmp_path, "linear")


@pytest.fixture(name="hosts")
def two_hosts():
    """Two network namespaces, at 10.77.0.1 and 10.77.0.2 on a cable of their own. Gives the prefix to run in each."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("making network namespaces needs root and the ip command")
    names = [f"torchshim-{uuid.uuid4().hex[:8]}-{index}" for index in range(2)]
    commands = [f"netns add {name}" for name in names]
    commands.append(f"-n {names[0]} link add name cable0 type veth peer name cable1 netns {names[1]}")
    for index, name in enumerate(names):
        commands += [f"-n {name} address add 10.77.0.{index + 1}/24 dev cable{index}",
                     f"-n {name} link set cable{index} up", f"-n {name} link set lo up"]
    try:
        for command in commands:
            done = subprocess.run(["ip", *command.split()], capture_output=True, text=True, check=False)
            if done.returncode:
                pytest.skip(f"this machine cannot join two network namespaces: ip {command}: {done.stderr}")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True, check=False)


@pytest.mark.parametrize("options", [
    "--rdzv-backend c10d --rdzv-endpoint 10.77.0.2",
    pytest.param("--node-rank {} --master-addr 10.77.0.1 --master-port 29500", marks=pytest.mark.thorough)])
def test_training_across_two_hosts(hosts, options, tmp_path):
    jobs = [Job(*host, *RUN, "--nnodes", 2, *options.format(index).split(),
                TRAINING, tmp_path / "model", "gloo", "cpu", "linear") for index, host in enumerate(hosts)]
    assert [job.finish() for job in jobs] == [0, 0], [job.output for job in jobs]
    assert_trained(tmp_path, "linear")
