"""From each launcher's own variables to those that PyTorch scripts read."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from torchshim._ranks import cores, ending

LOOPBACK = "127.0.0.1"
# The pid of the process that took the launcher's place. Its children inherit the variables, and are no ranks.
OWNER = "TORCHSHIM_RANK_OWNER"
_NAMES = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_MPI_NAMES = (("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
               "OMPI_COMM_WORLD_LOCAL_SIZE"), ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"))
_PORTS = range(15000, 29000)  # below those that the system hands out by itself

adopted: set[str] = set()  # the variables that we set, as opposed to the user


class Place(NamedTuple):
    """Where a launcher has put this process."""

    rank: int
    size: int
    local_rank: int
    local_size: int


def _mpi_names() -> tuple[str, ...]:
    return next((names for names in _MPI_NAMES if all(name in os.environ for name in names)), ())


def mpi_place() -> Place | None:
    """This process's place under `mpirun`. None also in a rank's child, for which starting MPI is fatal."""
    names = _mpi_names()
    if not names or os.environ.get(OWNER) != str(os.getpid()):
        return None
    return Place(*(int(os.environ[name]) for name in names))


def under_open_mpi() -> bool:
    """Whether the `mpirun` that started this rank is Open MPI's."""
    return _mpi_names() == _MPI_NAMES[0]


def slurm_place() -> Place | None:
    """This process's place under `srun`."""
    env = os.environ
    size = env.get("SLURM_STEP_NUM_TASKS") or env.get("SLURM_NTASKS")
    # A batch script and an interactive shell have these variables too, and no fellow ranks.
    if "SLURM_PROCID" not in env or not size or "SLURM_STEP_ID" not in env or "SLURM_PTY_PORT" in env:
        return None
    counts = [int(count) for count, times in re.findall(r"(\d+)(?:\(x(\d+)\))?", env.get(
        "SLURM_STEP_TASKS_PER_NODE") or env.get("SLURM_TASKS_PER_NODE") or size) for _ in range(int(times or 1))]
    return Place(int(env["SLURM_PROCID"]), int(size), int(env.get("SLURM_LOCALID", env["SLURM_PROCID"])),
                 counts[min(int(env.get("SLURM_NODEID", 0)), len(counts) - 1)])


def first_host(nodes: str) -> str:
    """The first name in a Slurm host list such as "gpu[03-05,09],login"."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).partition(",")[0]


def free_port(address: str = LOOPBACK) -> int:
    """A port that nothing listens on at the moment."""
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        probe.bind((address, 0))
        return probe.getsockname()[1]


def is_loopback(address: str) -> bool:
    """Whether a numeric address leads only to this host."""
    return ipaddress.ip_address(address).is_loopback


def serving_address(host: str) -> str:
    """Where to listen, so that other hosts reach this one as `host`. Here its own name may mean loopback."""
    own = socket.gethostname()
    if own == "localhost" or host.partition(".")[0] != own.partition(".")[0]:
        return host
    return "0.0.0.0" if is_loopback(socket.gethostbyname(host)) else host


def _launcher_pid(variable: str) -> int:
    """The nearest ancestor that lacks a rank's variable, so that shell wrappers in between do not count."""
    pid = os.getppid()
    with contextlib.suppress(OSError):
        while pid > 1 and f"\0{variable}=".encode() in b"\0" + Path(f"/proc/{pid}/environ").read_bytes():
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return pid


def _mpi_master(place: Place, launcher: int) -> tuple[str, int]:
    if place.size == place.local_size:
        return LOOPBACK, _PORTS[launcher % len(_PORTS)]
    try:
        from mpi4py import MPI  # pylint: disable=import-outside-toplevel  # importing it starts MPI
    except ImportError as error:
        raise ImportError("ranks on several hosts find each other through mpi4py. Run `pip install mpi4py`, "
                          "or set MASTER_ADDR and MASTER_PORT.") from error
    return MPI.COMM_WORLD.bcast((socket.gethostname(), free_port()))


def _slurm_master(place: Place) -> tuple[str, int]:
    env = os.environ
    nodes = env.get("SLURM_STEP_NODELIST") or env.get("SLURM_JOB_NODELIST")
    step = int(env.get("SLURM_JOB_ID", 0)) * 101 + int(env["SLURM_STEP_ID"])
    return first_host(nodes) if nodes and place.size != place.local_size else LOOPBACK, _PORTS[step % len(_PORTS)]


def adopt() -> None:
    """Under `mpirun` or `srun`: set PyTorch's variables, take a share of the cores, and make failures end the job."""
    names = _mpi_names()
    if OWNER in os.environ or not (names or slurm_place()):
        return
    os.environ[OWNER] = str(os.getpid())
    place = mpi_place() or slurm_place()
    assert place is not None
    launcher = _launcher_pid(names[0] if names else "SLURM_PROCID")
    cores.claim(place.local_rank, place.local_size, launcher)
    if place.size == place.local_size:  # else MPI listens on every interface, though it only uses shared memory
        os.environ.setdefault("UCX_TLS", "self,sm")
        os.environ.setdefault("OMPI_MCA_btl", "^tcp")
    variables: dict[str, object] = dict(zip(_NAMES, place))
    ending.watch(place.rank, under_mpirun=bool(names))
    if not {"MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
        variables.update(zip(("MASTER_ADDR", "MASTER_PORT"),
                             _mpi_master(place, launcher) if names else _slurm_master(place)))
    adopted.update(variables.keys() - os.environ.keys())
    os.environ.update({name: str(variables[name]) for name in adopted})


def child_variables(place: Place, address: str, port: int) -> dict[str, str]:
    """The variables of a rank that this process starts."""
    return {**dict(zip(_NAMES, map(str, place))), "MASTER_ADDR": address, "MASTER_PORT": str(port),
            OWNER: str(os.getpid()), **cores.thread_counts(place.local_size)}
