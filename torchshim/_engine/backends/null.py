"""An accelerator that computes nothing and holds nothing, for counting what a model of any size would make one do."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.backends.accelerator import Accelerator, DeviceExecutable, lowering_in_force
from torchshim._engine.backends.base import Properties
from torchshim._engine.backends.xla import teams
from torchshim._engine.backends.xla.compilation import Signature, Target
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.ir.kernels import Kernel


class Nothing:
    """An array without memory. Its elements read as zeros, so every check passes."""

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.nbytes = math.prod(shape) * self.dtype.itemsize
        self.donated = False

    def is_deleted(self) -> bool:
        """Whether a program has overwritten it."""
        return self.donated

    def block_until_ready(self) -> None:
        """Raise if it was donated, as JAX's arrays do."""
        if self.donated:
            raise RuntimeError("this array was donated to a program")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        self.block_until_ready()
        return np.broadcast_to(np.zeros((), self.dtype), self.shape)


class Unbuilt(NamedTuple):
    """A program in the state in which XLA would get it. It can be lowered for any platform."""

    function: Callable[..., Sequence[Any]]
    signature: Signature
    donated: int  # how many of the first arguments
    outputs: Signature
    from_disk: bool = False
    digest: bytes = b""

    def compiled(self, *arguments: Any) -> list[Nothing]:
        """Stand in for a launch."""
        for place, array in enumerate(arguments):
            if isinstance(array, Nothing):
                array.block_until_ready()
                array.donated = place < self.donated
        return [Nothing(*item) for item in self.outputs]

    def finish(self) -> None:
        """There is nothing to wait for."""

    def store(self) -> None:
        """There is no machine code to keep."""


class NullDevice(Accelerator):
    """It claims the memory of a large card. `programs` has what it was asked to compile."""

    verifiable = False
    device = native = None
    label = "null"
    properties = Properties("torchshim null device", 0, 0, 80 * 10 ** 9, 1)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.programs: list[Unbuilt] = []

    def memory_figures(self) -> dict[str, int]:
        return {}

    def target(self) -> Target:
        return Target(None, lowering_in_force(), {})

    def _prepare(self, kernels: Iterable[Kernel]) -> None:
        pass

    def _run(self, kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
        outputs = [(spec.shape, spec.dtype) for spec in kernel.outputs]
        return Unbuilt(kernel.function, (), 0, outputs).compiled(*arguments)

    def _put(self, array: Any) -> Any:
        return Nothing(array.shape, array.dtype)

    def _duplicate(self, array: Any, target: Target) -> Any:
        return Nothing(array.shape, array.dtype)

    def compile(self, request: Request, target: Target, persist: bool) -> Executable:
        return _NullExecutable(request, target, persist)


class _NullExecutable(DeviceExecutable):
    def _compile(self, step: Any, signature: Signature, persist: bool) -> Any:
        request = self.request
        outputs = [(self.specs[slot].shape, self.specs[slot].dtype) for slot in request.outputs]
        if request.ending is not None:
            outputs += [(aval.shape, aval.dtype) for aval in teams.outputs_of(request.ending.exchange) if aval.size]
        request.backend.programs.append(Unbuilt(step, signature, len(request.donated), [*outputs, ((), np.bool_)]))
        return request.backend.programs[-1]

    def _launch_together(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return self.job.compiled(*arguments)
