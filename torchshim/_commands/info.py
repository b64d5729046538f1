"""`torchshim info`: what this installation would run on."""

from __future__ import annotations

import argparse
import importlib.metadata
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import torchshim
from torchshim import _engine
from torchshim._ranks import cores
from torchshim.distributed._c10d import backends

_PACKAGES = ("torchshim", "jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "mpi4py", "tensorboard", "torch")
# In another process, since loading an MPI library cannot be undone.
_MPI_PROBE = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.Get_library_version())"


def _version(package: str) -> str | None:
    found = (item.version for item in importlib.metadata.distributions(name=package))
    return next((version for version in found if version != torchshim.__version__), None)  # not the alias's record


def _devices() -> dict[str, str]:
    found = {"cpu": f"{platform.machine()}, {len(cores.usable())} usable cores"}
    try:
        for name in (f"cuda:{index}" for index in range(_engine.accelerator_count())):
            found[name] = _engine.accelerator(name).label
    except (RuntimeError, ValueError) as error:  # a broken installation is when this command is needed most
        found["error"] = str(error)
    return found


def _mpi() -> dict[str, str | None]:
    try:
        probe = subprocess.run([sys.executable, "-c", _MPI_PROBE], capture_output=True, text=True, errors="replace",
                               check=False, timeout=60)
        library = None if probe.returncode else " ".join(probe.stdout.strip("\0\n ").partition("\n")[0].split())
    except subprocess.TimeoutExpired:
        library = None
    return {"library": library,
            "mpirun": shutil.which("mpirun") or shutil.which("mpirun", path=Path(sys.executable).parent)}


def _transports(has_library: bool) -> dict[str, dict[str, dict[str, str] | None]]:
    """For each backend name and launcher, the transport by device type; None where several ranks cannot use it."""
    backend_of = {"none": backends.UNNAMED, **dict(zip(backends._NAMES, backends._NAMES))}
    return {name: {"mpirun": backends.transport_names(backend, has_library) if has_library or name != "mpi" else None,
                   "other launchers": backends.transport_names(backend, False) if name != "mpi" else None}
            for name, backend in backend_of.items()}


def _meanings(devices: dict[str, str], library: str | None) -> dict[str, str]:
    """What each transport is on this machine."""
    xla = "no accelerator"
    if "cuda:0" in devices:
        xla = f"XLA's collectives on the devices, over {_engine.accelerator('cuda:0').interconnect}"
    return {"xla": xla, "mpi": f"host memory, over {library}" if library else "not available",
            "tcp": "host memory, over a connection between each pair of ranks"}


def _described(by_device: dict[str, str] | None) -> str:
    if by_device is None:
        return "not available"
    if len(set(by_device.values())) == 1:
        return by_device["cpu"]
    return ", ".join(f"{transport} for {kind} tensors" for kind, transport in by_device.items())


def main(options: argparse.Namespace) -> int:
    """Print the facts."""
    settings = {name: text for name, text in sorted(os.environ.items())  # before starting JAX adds to them
                if name.startswith(("TORCHSHIM_", "JAX_", "XLA_"))}
    mpi, devices = _mpi(), _devices()
    facts: dict[str, dict[str, Any]] = {
        "versions": {"python": platform.python_version(), "system": platform.platform(),
                     "pytorch api": torchshim.__version__.partition("+")[0],
                     **{package: _version(package) for package in _PACKAGES}},
        "devices": devices, "mpi": mpi, "transports": _transports(mpi["library"] is not None),
        "meanings": _meanings(devices, mpi["library"]), "settings": settings}
    if options.json:
        print(json.dumps(facts, indent=2))
        return 0
    facts["transports"] = {name: f"under mpirun: {_described(ways['mpirun'])}; "
                                 f"else: {_described(ways['other launchers'])}"
                           for name, ways in facts["transports"].items()}
    for title, rows in facts.items():
        if rows:
            print(title, *(f"  {name:<12} {'not installed' if text is None else text}" for name, text in rows.items()),
                  sep="\n")
    return 0
