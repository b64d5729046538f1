"""A GPU or a TPU. Cold graphs run kernel by kernel on the device, and what crosses to or from the host is counted."""

from __future__ import annotations

import functools
import math
import os
import socket
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine.backends import interpreter
from torchshim._engine.backends.base import Backend, Limits, Properties
from torchshim._engine.backends.xla import clients, private
from torchshim._engine.backends.xla.compilation import Target
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.backends.xla.single_kernels import SingleKernels
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import Kernel, ProgramKernel
from torchshim._engine.ir.padded import Padded, resized_on_host
from torchshim._engine.ir.program import trace
from torchshim._engine.ir.values import (HOST_TYPES, Failure, Shape, Spec, Value, detached, in_pytorchs_terms,
                                         is_index_sized, on_host, spec_of)
from torchshim._engine.runtime import report
from torchshim._engine.runtime.switches import InForce
from torchshim._engine.transforms.padding.sizes import resized

_USUAL_MEMORY = 16 << 30  # for a device that does not say
_COPIES_OF_PARAMETERS = 4  # with their gradients and Adam's moments
_COPIES_OF_UPDATE = 3  # the first run of a program, and the two cold runs that it may be compared with at a time


class _Queued:
    """A launch that nobody has waited for. It holds no result, since that would keep it from being donated."""

    def __init__(self, results: Sequence[Any]) -> None:
        self.results = {id(array): weakref.ref(array) for array in results}

    def has(self, array: Any) -> bool:
        """Whether an array is one of the results."""
        return id(array) in self.results and self.results[id(array)]() is array

    def block_until_ready(self) -> None:
        """Wait for the results. One that was donated is waited for with the launch that took it."""
        for held in self.results.values():
            if (array := held()) is not None and not array.is_deleted():
                array.block_until_ready()


class _QueuedProgram(_Queued):
    """The results of a program are all ready at once."""

    def __init__(self, results: Sequence[Any]) -> None:
        super().__init__(results)
        self.last = results[-1]

    def block_until_ready(self) -> None:
        self.last.block_until_ready()


class _QueuedGraph(list[_Queued]):
    """The launches of a graph's segments."""

    def has(self, array: Any) -> bool:
        """Whether an array is one of the results."""
        return any(launch.has(array) for launch in self)

    def block_until_ready(self) -> None:
        """Wait for all of them."""
        for launch in self:
            launch.block_until_ready()


class Accelerator(Backend):
    """The back end of a device "cuda:N"."""

    provisional = saves_launches = cold_compiles = True
    fewest_sightings, members_before_padding = 2, 3
    free_padding = 256 * 4 * costs.LAUNCH

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._kernels = SingleKernels(self.target)
        self._joined: Any = None

    @property
    def device(self) -> Any:
        native = self.native
        return self._joined or native

    @property
    def native(self) -> Any:
        """The device in a client of this process alone. It is also `device`, until the process has joined others."""
        clients.require_xla(f"Computing on {self.name}")
        return clients.accelerator(int(self.name.partition(":")[2]))

    @property
    def interconnect(self) -> str:
        """What carries collectives between such devices, for people."""
        return {"gpu": "NCCL", "tpu": "the TPUs' interconnect"}.get(self.native.platform, "Gloo")

    @property
    def hardware(self) -> str | None:
        """A name that no other process of a team may share. None if `joined_client` cannot be used."""
        if self.native.platform != "gpu":
            return None
        index, visible = self.native.local_hardware_id, os.environ.get("CUDA_VISIBLE_DEVICES")
        return f"GPU {visible.split(',')[index].strip() if visible else index} of {socket.gethostname()}"

    def joined_client(self, link: Any, index: int, size: int, host: str) -> Any:
        """A client of JAX with this device, and that of every other process of a coordinator."""
        del host
        return private.joined_gpu_client(link, index, size, self.native)

    def move_to(self, device: Any) -> None:
        """Compute on a device of a `joined_client` from now on."""
        self._joined, self._kernels = device, SingleKernels(self.target)

    @property
    def label(self) -> str:
        """What the device is, for people."""
        return f"{self.device.device_kind} ({self.device.platform})"

    def memory_figures(self) -> dict[str, int]:
        """What JAX's allocator reports."""
        return self.device.memory_stats() or {}

    @functools.cached_property
    def properties(self) -> Properties:
        """The device's description. Its memory is what JAX may use."""
        major, _, minor = str(getattr(self.device, "compute_capability", "")).partition(".")
        capability = (int(major), int(minor)) if major.isdecimal() and minor.isdecimal() else (0, 0)
        return Properties(self.device.device_kind, *capability, self.memory_figures().get("bytes_limit", 0),
                          getattr(self.device, "core_count", 1))

    @functools.cached_property
    def limits(self) -> Limits:  # pylint: disable=invalid-overridden-method
        # Inputs and results that somebody holds take their memory wherever the graph is cut.
        return Limits(2048, 16384, math.inf, math.inf, (self.properties.total_memory or _USUAL_MEMORY) // 16)

    def update_bytes(self, parameter_bytes: int) -> int:
        memory = self.properties.total_memory or _USUAL_MEMORY
        return max(memory // 64, (memory - _COPIES_OF_PARAMETERS * parameter_bytes) // _COPIES_OF_UPDATE)

    def target(self) -> Target:
        deterministic = InForce.switches.deterministic and self.device.platform == "gpu"
        return Target(self.device, lowering_in_force(), {"xla_gpu_deterministic_ops": True} if deterministic else {})

    def cold_cost(self, kernels: Sequence[Kernel]) -> int:
        return sum(kernel.cost + costs.LAUNCH for kernel in kernels)

    def compiled_cost(self, kernel: Kernel) -> float:
        return kernel.cost / 256  # costs are those of one CPU core

    def interpret(self, graph: Graph, slots: Collection[int], assisted: bool = False,
                  around: Callable[[interpreter.Call], interpreter.Call] = lambda call: call) -> interpreter.Outcome:
        self.wait(1)
        self._prepare([*(node[0] for node, _ in graph.needed(slots)), *(guard.check.kernel for guard in graph.guards)])
        report.current.waits += len(graph.guards)
        arrays, error = interpreter.evaluate(graph, slots, around(self._call), list(map(self.exact, graph.arrays)))
        made = [item for item in arrays.values() if not isinstance(item, (Failure, *HOST_TYPES))]
        self._in_flight.append(_Queued(made))
        return arrays, error

    def _prepare(self, kernels: Iterable[Kernel]) -> None:
        self._kernels.prepare(kernels)

    def _call(self, kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
        arguments = [np.asarray(array) if on_host(spec.device) else array
                     for spec, array in zip(kernel.inputs, arguments)]
        count_launch(arguments)
        return self._run(kernel, arguments)

    def _run(self, kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
        return self._kernels.run(kernel, arguments)

    def compile(self, request: Request, target: Target, persist: bool) -> Executable:
        return DeviceExecutable(request, target, persist)

    def copy(self, array: Any, target: Target) -> Any:
        if isinstance(array, HOST_TYPES):
            report.current.bytes_to_device += array.nbytes
        else:
            report.current.bytes_copied += array.nbytes
        return self._duplicate(array, target)

    def _duplicate(self, array: Any, target: Target) -> Any:
        return super().copy(array, target)

    def adopt(self, value: Value, target: Target) -> Any:
        if not is_index_sized(value.spec):  # such a one stays where checks can read it
            value.data = self.upload(value.data)
        return value.data

    def resized(self, array: Any, spec: Spec, shape: Shape) -> Any:
        if isinstance(array, HOST_TYPES):
            return resized_on_host(array, shape)
        (result,) = self._call(_resizing(spec_of(array.shape, spec.dtype, self.name), shape), [array])
        self._in_flight.append(_Queued([result]))
        return result

    def compute(self, function: Callable[..., Any], *arrays: Any) -> Any:
        with jax.enable_x64(True), jax.default_device(self.device):
            return _jitted(function)(*arrays)

    def trace_of(self, results: Sequence[Any]) -> Any:
        return _QueuedProgram(results)

    def launched(self, traces: Sequence[Any]) -> None:
        self._in_flight.append(_QueuedGraph(traces))

    def upload(self, array: Any) -> Any:
        """An array of the host or of another accelerator, on this device. The host does not wait for it."""
        report.current.bytes_to_device += array.nbytes * isinstance(array, HOST_TYPES)
        try:
            return self._put(array)
        except jax.errors.JaxRuntimeError as error:
            raise in_pytorchs_terms(error) from None

    def _put(self, array: Any) -> Any:
        with jax.enable_x64(True):
            return jax.device_put(array, self.device)

    def download(self, array: Any) -> np.ndarray:
        if array.__class__ is Padded:
            return detached(resized_on_host(self.download(array.array), array.shape))
        if not isinstance(array, HOST_TYPES):
            report.current.bytes_to_host += array.nbytes
            for later, launch in enumerate(reversed(list(self._in_flight))):
                if launch.has(array):
                    report.current.waits += 1
                    self.wait(later)
                    break
        return np.asarray(array)

    def to_jax(self, array: Any) -> Any:
        # Another object on the same buffer would not count as holding it.
        array = self.upload(array) if isinstance(array, HOST_TYPES) else self.exact(array)
        with jax.enable_x64(True):
            return array if self.device is self.native else jax.device_put(array, self.native)

    def from_jax(self, array: Any) -> Any:
        """An array on `native`, as one that programs can take."""
        return array if self.device is self.native else self.upload(array)


def lowering_in_force() -> Lowering:
    """The lowering for an accelerator, with TF32 where the user's switches allow it."""
    switches = InForce.switches
    allowed = {"dot_general": switches.tf32_products, "conv_general_dilated": switches.tf32_convolutions}
    return Lowering([name for name, flag in allowed.items() if flag])


@functools.lru_cache(maxsize=1024)
def _resizing(spec: Spec, shape: Shape) -> Kernel:
    return ProgramKernel("resize", trace(lambda array: [resized(array, shape)], [spec]), [spec], spec.device)


@functools.cache
def _jitted(function: Callable[..., Any]) -> Any:
    return jax.jit(functools.partial(function, jnp))


def count_launch(arguments: Sequence[Any]) -> None:
    """Count a launch, and the arguments that it takes from the host."""
    report.current.launches += 1
    report.current.bytes_to_device += sum(array.nbytes for array in arguments if isinstance(array, HOST_TYPES))


class DeviceExecutable(Executable):
    """A program of an accelerator."""

    def launch(self, arguments: Sequence[Any]) -> Sequence[Any]:
        count_launch(arguments)
        return super().launch(arguments)
