"""`torchshim info`."""

import json

import jax
import torch as pytorch

from torchshim import cli
from torchshim._commands import info


def test_versions_devices_and_transports(capsys, monkeypatch):
    monkeypatch.setenv("TORCHSHIM_VIRTUAL_GPUS", "0")
    assert cli.main(["info", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["versions"]["jax"], facts["versions"]["torch"]) == (jax.__version__, pytorch.__version__)
    assert "cores" in facts["devices"]["cpu"] and "MPI" in facts["mpi"]["library"]
    assert facts["transports"]["none"] == {"mpirun": {"cpu": "mpi", "cuda": "xla"},
                                           "other launchers": {"cpu": "tcp", "cuda": "xla"}}
    assert facts["transports"]["gloo"]["other launchers"] == {"cpu": "tcp", "cuda": "tcp"}
    assert facts["transports"]["nccl"]["mpirun"] == {"cpu": "tcp", "cuda": "xla"}
    assert facts["meanings"]["xla"] == "no accelerator"
    assert facts["settings"]["TORCHSHIM_VIRTUAL_GPUS"] == "0"


def test_a_broken_installation_is_described(capsys, monkeypatch):
    monkeypatch.setattr(info, "_MPI_PROBE", "raise ImportError")
    monkeypatch.setenv("TORCHSHIM_VIRTUAL_GPUS", "two")
    assert cli.main(["info"]) == 0
    lines = {" ".join(line.split()) for line in capsys.readouterr().out.splitlines()}
    assert {"library not installed", "gloo under mpirun: tcp; else: tcp",
            "mpi under mpirun: not available; else: not available",
            "error TORCHSHIM_VIRTUAL_GPUS must be a whole number, but is 'two'"} <= lines
