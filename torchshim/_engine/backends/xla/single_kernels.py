"""Kernels that XLA compiles one by one: the cold path of an accelerator, and some of the interpreter's on the host."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax

from torchshim._engine.backends.xla import compilation, mappings
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.program import inlined
from torchshim._engine.runtime.switches import InForce, Switches

_KEPT = 4096


class SingleKernels:
    """The compiled kernels of one device. `target` gives what to compile for under the switches in force."""

    def __init__(self, target: Callable[[], compilation.Target]) -> None:
        self._target = target
        self._compiled: collections.OrderedDict[tuple[Kernel, Switches], Any] = collections.OrderedDict()

    def _compile(self, kernel: Kernel) -> compilation.Job:
        target = self._target()
        return compilation.Job(lambda *arrays: target.lowering.emit(inlined(kernel.program), arrays),
                               [(spec.shape, spec.dtype) for spec in kernel.inputs], target, brief=True)

    def prepare(self, kernels: Iterable[Kernel]) -> None:
        """Compile those of the kernels that are new, side by side."""
        switches = InForce.switches
        new = [kernel for kernel in dict.fromkeys(kernels) if (kernel, switches) not in self._compiled]
        if new:
            mappings.make_room(sum(kernel.primitives for kernel in new), self._compiled)
            for kernel, job in zip(new, compilation.finished(map(self._compile, new))):
                if job.error is None:  # `run` raises it, so that it fails this kernel alone
                    self._compiled[kernel, switches] = job.compiled
            while len(self._compiled) > max(_KEPT, len(new)):
                self._compiled.popitem(last=False)

    def compiled(self, kernel: Kernel) -> Callable[..., Sequence[Any]]:
        """A kernel's machine code, to be called with 64-bit types switched on."""
        key = kernel, InForce.switches
        if key not in self._compiled and len(self._compiled) >= _KEPT:
            self._compiled.popitem(last=False)
        found = self._compiled[key] = self._compiled.pop(key, None) or self._compile(kernel).finish().compiled
        return found

    def run(self, kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
        """Run one kernel."""
        compiled = self.compiled(kernel)
        with jax.enable_x64(True):
            return compiled(*arguments)
