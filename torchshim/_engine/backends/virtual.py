"""Virtual GPUs: the accelerator's back end on JAX's CPU device, with the forms that the CPU's compiler needs."""

from __future__ import annotations

import functools
import os
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends import interpreter
from torchshim._engine.backends.accelerator import Accelerator, DeviceExecutable
from torchshim._engine.backends.base import Properties
from torchshim._engine.backends.cpu import numerics
from torchshim._engine.backends.cpu.backend import CpuExecutable, target_on
from torchshim._engine.backends.xla import clients, private
from torchshim._engine.backends.xla.compilation import Target
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.ir.graph import Graph


class VirtualGpu(Accelerator):
    """XLA on the CPU takes a subnormal number for zero, as a GPU does not. So NumPy runs a graph that is given one."""

    label = "virtual, on the CPU"
    _shared: Any = None  # the device of a joined client, on which all virtual GPUs compute

    @property
    def device(self) -> Any:
        native = self.native
        return VirtualGpu._shared or native

    @property
    def native(self) -> Any:
        clients.require_xla(f"Computing on {self.name}")
        return clients.cpu_device()

    @property
    def hardware(self) -> str:
        return uuid.uuid4().hex

    def joined_client(self, link: Any, index: int, size: int, host: str) -> Any:
        return private.joined_cpu_client(link, index, size, host)

    def move_to(self, device: Any) -> None:
        super().move_to(device)
        VirtualGpu._shared = device

    def memory_figures(self) -> dict[str, int]:
        return {}

    @functools.cached_property
    def properties(self) -> Properties:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 0
        return Properties("torchshim virtual GPU", 0, 0, memory, os.cpu_count() or 1)

    def target(self) -> Target:
        return target_on(self.device)

    def interpret(self, graph: Graph, slots: Collection[int], assisted: bool = False,
                  around: Callable[[interpreter.Call], interpreter.Call] = lambda call: call) -> interpreter.Outcome:
        if any(isinstance(item, np.inexact) and numerics.is_subnormal(item.item()) for item in graph.arrays):
            return interpreter.on_numpy(graph, slots, around(interpreter.call_numpy))
        return super().interpret(graph, slots, assisted, around)

    def compile(self, request: Request, target: Target, persist: bool) -> Executable:
        return _VirtualExecutable(request._replace(loose=frozenset()), target, persist)


class _VirtualExecutable(DeviceExecutable, CpuExecutable):
    """A program of a virtual GPU."""

    def _launch_together(self, arguments: Sequence[Any]) -> Sequence[Any]:
        results = super()._launch_together(arguments)
        results[-1].block_until_ready()  # unlike a stream, the CPU's client does not keep launches in order
        return results
