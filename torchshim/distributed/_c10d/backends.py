"""Backend names, and the transport behind each."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from torchshim._catalog.records import common, constrained
from torchshim._ranks import environment
from torchshim._tensor import devices
from torchshim.distributed._control.job import Job
from torchshim.distributed._transport import mpi
from torchshim.distributed._transport.base import Alone, Transport
from torchshim.distributed._transport.tcp import TcpTransport

common("torch.distributed",
       "Backends are aliased by device. Under `nccl`, `hccl`, `xccl` and `xla`, or with no backend, collectives on an "
       "accelerator's tensors are XLA's. CPU tensors go over TCP, or over MPI under `mpi`, and under `mpirun` with "
       "`gloo` or no backend.",
       "`send` and `recv` move an accelerator's tensors through host memory, as `gloo` and `mpi` do in every call.",
       "Ranks compare the name, dtype and shape of each collective first, and all raise if they differ. Dimensions of "
       "size 1 do not count.",
       "When a rank raises or is killed, the others' collectives raise `DistBackendError`, and a rank that meets none "
       "gets `SystemExit`. They may catch either to save their work, but the job ends after 30 seconds.")

_XLA_NAMES = ("xla", "nccl", "hccl", "xccl")
_NAMES = (*_XLA_NAMES, "gloo", "mpi")
TRANSPORTS: dict[str, type[Transport]] = {"mpi": mpi.MpiTransport, "tcp": TcpTransport}
UNNAMED = "cpu:gloo,cuda:nccl"  # what no backend means


class Backend(str):
    """The names of the backends. `Backend("GLOO")` is `"gloo"`."""

    UNDEFINED, GLOO, NCCL, UCC, MPI, XCCL = "undefined", "gloo", "nccl", "ucc", "mpi", "xccl"
    backend_list = [UNDEFINED, *_NAMES]
    default_device_backend_map = {"cpu": GLOO, "cuda": NCCL, "xpu": XCCL, "mps": GLOO}

    def __new__(cls, name: str) -> Any:
        if not isinstance(name, str):
            raise ValueError(f"a backend's name must be a string, not {name!r}")
        return name.lower()


def by_device(backend: str) -> dict[str, str]:
    """The backend's name for each type of device, from "gloo" or from "cpu:gloo,cuda:nccl"."""
    pairs = [item.strip().rpartition(":") for item in (UNNAMED if backend == Backend.UNDEFINED else backend).split(",")]
    if any(name not in _NAMES or len(pairs) > 1 and not kind for kind, _, name in pairs):
        raise ValueError(f"Invalid backend {backend!r}. Give one of {', '.join(_NAMES)}, or one for each type of "
                         "device, as in 'cpu:gloo,cuda:nccl'.")
    named = {kind: name for kind, _, name in pairs}
    return {kind: named.get(kind, pairs[0][2]) for kind in ("cpu", "cuda")}


@constrained(differences="Every backend serves `cpu` and `cuda`, so it names both.")
class BackendConfig:
    """Which backend serves each type of device, under a name such as "gloo" or "cpu:gloo,cuda:nccl"."""

    def __init__(self, backend: str) -> None:
        self.device_backend_map = by_device(Backend(backend))

    def __repr__(self) -> str:
        return ",".join(f"{kind}:{name}" for kind, name in self.device_backend_map.items())

    def get_device_backend_map(self) -> dict[str, str]:
        """The backend's name by the type of device."""
        return self.device_backend_map


def transport_names(backend: str, has_mpi: bool) -> dict[str, str]:
    """The transport for each type of device. A group has one for host memory, and "xla" for accelerators or not."""
    names = by_device(backend)
    host = "mpi" if "mpi" in names.values() or names["cpu"] == "gloo" and has_mpi else "tcp"
    return {"cpu": host, "cuda": "xla" if names["cuda"] in _XLA_NAMES else host}


def open_transport(kind: str, job: Job, ranks: Sequence[int], name: str) -> Transport:
    """A transport among some of a job's ranks. Making one involves no other rank."""
    return (Alone if len(ranks) == 1 else TRANSPORTS[kind])(job, ranks, name)


def require_mpi() -> None:
    """Raise, saying what to do, unless MPI can start."""
    if obstacle := mpi.obstacle():
        raise RuntimeError(f"The backend 'mpi' {obstacle}")


def is_available() -> bool:
    """Always True."""
    return True


def is_backend_available(backend: str) -> bool:
    """Whether `init_process_group` can use this backend."""
    try:
        names = by_device(Backend(backend)).values()
    except ValueError:
        return False
    return "mpi" not in names or is_mpi_available()


def is_gloo_available() -> bool:
    """Always True, since "gloo" needs only TCP."""
    return True


@constrained(differences="True also without a GPU, since `nccl` means `xla`. Ask `torch.cuda.is_available()` for GPUs.")
def is_nccl_available() -> bool:
    """Always True, since "nccl" means XLA's collectives."""
    return True


@constrained(differences="Always True, since `xccl` means `xla`.")
def is_xccl_available() -> bool:
    """Always True, since "xccl" means XLA's collectives."""
    return True


@constrained(extension="Ascend's port of PyTorch adds it, and scripts written for that port call it to pick a backend.")
def is_hccl_available() -> bool:
    """Always True, since "hccl" means XLA's collectives."""
    return True


def is_ucc_available() -> bool:
    """Always False."""
    return False


@constrained(differences="True when mpi4py finds an MPI library; no special build is needed. False in the ranks of a "
             "job that neither `mpirun` nor `srun` started, so that code which prefers MPI falls back to `gloo`.")
def is_mpi_available() -> bool:
    """Whether this process can use MPI."""
    alone = os.environ.get("WORLD_SIZE", "1") == "1"
    return bool(alone or environment.mpi_place() or environment.slurm_place()) and not mpi.obstacle()


def get_default_backend_for_device(device: Any) -> str:
    """The backend that scripts normally choose for a device."""
    kind = devices.device(device).type
    if kind not in Backend.default_device_backend_map:
        raise ValueError(f"there is no default backend for the device {device!r}")
    return Backend.default_device_backend_map[kind]
