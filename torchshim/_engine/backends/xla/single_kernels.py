"""Kernels that XLA compiles one by one: the cold path of an accelerator, and the interpreter's chunks on the host."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends import devices
from torchshim._engine.backends.xla import compilation, lowering, mappings
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.program import inlined
from torchshim._engine.runtime.switches import InForce, Switches

_KEPT = 4096
_compiled: collections.OrderedDict[tuple[Kernel, Switches], Any] = collections.OrderedDict()


def _emit(kernel: Kernel, target: lowering.Target, *arrays: Any) -> list[Any]:
    return list(map(lowering.plain, lowering.emit(inlined(kernel.program), arrays, target)))


def _compile(kernel: Kernel) -> compilation.Job:
    # On the host it runs between calls of NumPy, whose threads still spin on the other cores.
    device = devices.inline_device() if devices.on_host(kernel.device) else devices.jax_device(kernel.device)
    return compilation.Job(functools.partial(_emit, kernel, lowering.target_for(device)),
                        [(spec.shape, spec.dtype) for spec in kernel.inputs], device)


def prepare(kernels: Iterable[Kernel]) -> None:
    """Compile those of the kernels that are new, side by side."""
    switches = InForce.switches
    new = [kernel for kernel in dict.fromkeys(kernels) if (kernel, switches) not in _compiled]
    if new:
        mappings.make_room(sum(kernel.primitives for kernel in new), _compiled)
        for kernel, job in zip(new, compilation.finished(map(_compile, new))):
            if job.error is None:  # `run` raises it, so that it fails this kernel alone
                _compiled[kernel, switches] = job.compiled
        while len(_compiled) > max(_KEPT, len(new)):
            _compiled.popitem(last=False)


def run(kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
    """Run one kernel through XLA."""
    key = kernel, InForce.switches
    compiled = _compiled.pop(key, None) or compilation.finish(_compile(kernel)).compiled
    _compiled[key] = compiled
    with jax.enable_x64(True):
        return compiled(*(np.asarray(array) if devices.on_host(spec.device) else array
                          for spec, array in zip(kernel.inputs, arguments)))
