"""The host: cold graphs on NumPy, and hot ones through XLA's CPU compiler."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends import interpreter
from torchshim._engine.backends.base import Backend, Limits, Pace
from torchshim._engine.backends.cpu import allocator, chunks, narrow_products, numerics, parts, threads
from torchshim._engine.backends.cpu.layout import CpuLowering, OwnCpuLowering
from torchshim._engine.backends.xla import clients
from torchshim._engine.backends.xla.compilation import Target, known_options
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.backends.xla.single_kernels import SingleKernels
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import ElementwiseKernel, Kernel
from torchshim._engine.ir.values import NUMBER, WORTH_ALIGNING, Spec, aligned, as_host

_KEPT_FOR_INTERPRETING = 256 << 20
# A large scratch space seldom fits a free block until the heap has settled, which takes the first few launches.
_LARGE_SCRATCH = 64 << 20
_SETTLING_LAUNCHES = 3
_LARGE_STEP = 32 << 20  # of inputs and results; its scratch space is about two fifths of that
_LONG_COMPILATION = 300_000_000
_COPIED_AT_ONCE = 100 << 10  # bytes, below which XLA copies an argument on the calling thread
_FEW_SCALARS = 8
_VERY_LARGE = 4 * parts.LEAST_COST
# Of the cold time, once padded and compiled. A loop with masks is little faster than NumPy's passes within the cache.
_LARGE_SHARE, _PRODUCTS_SHARE, _CONVOLUTIONS_SHARE, _MASKED_SHARE, _FUSED_SHARE = 1.05, 0.8, 0.55, 0.75, 0.27
_WORTH_A_CALL = 20_000  # elements, up to which one of NumPy's passes is mostly its call
_cost_of = operator.attrgetter("cost")


def target_on(device: Any) -> Target:
    """What to compile for one of the CPU's devices."""
    lowering = CpuLowering if numerics.simplifies(known_options(device, **numerics.OPTIONS)) else OwnCpuLowering
    return Target(device, lowering(), numerics.OPTIONS, threads.threads_of(device))


def _is_light(graph: Graph) -> bool:
    """Whether recording a graph takes as long as computing it on one core. Compiled, it widens no 16-bit operand."""
    widened = sum(spec.size for kernel, _, _ in graph.nodes for spec in kernel.inputs if spec.dtype.itemsize == 2)
    return graph.cost() - widened <= costs.RECORDING * len(graph.nodes)


def _needs_callers_heap(graph: Graph) -> bool:
    """Whether a graph takes much memory, and gains little from running while the next calls are recorded."""
    return graph.step_bytes >= _LARGE_STEP if graph.trains else graph.is_heavy()


class Host(Backend):
    """The back end of the device "cpu"."""

    provisional = False
    limits = Limits(nodes=2048, step_nodes=16384, input_bytes=1 << 30, result_bytes=8 << 30, abandoned_bytes=64 << 20)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._chunks = SingleKernels(lambda: target_on(threads.inline_device()))
        self._products = SingleKernels(lambda: target_on(threads.waiting_device()))

    @property
    def device(self) -> Any:
        clients.require_xla("Computing on the CPU")
        return clients.cpu_device()

    def update_bytes(self, parameter_bytes: int) -> int:
        return 64 << 20

    def target(self) -> Target:
        return target_on(threads.usual_device())

    def target_for(self, graph: Graph) -> Target:
        """Handing parts of a short step from thread to thread takes longer than computing them.

        A long graph of light kernels runs while it is recorded, and a thread for each core would slow the recording.
        """
        if graph.in_short_step and (graph.cost() <= costs.SHORT_GRAPH or graph.is_fine()):
            device = threads.solo_device()
        elif not graph.trains and len(graph.nodes) >= costs.MANY_NODES and _is_light(graph):
            device = threads.sparing_device()
        else:
            return target_on(threads.waiting_device()) if _needs_callers_heap(graph) else self.target()
        stays = threads.foreign(graph.arrays, device) and not threads.foreign(graph.arrays, threads.usual_device())
        return self.target() if stays else target_on(device)

    def packable(self, graph: Graph, inputs: dict[int, Spec]) -> list[int]:
        scalars = super().packable(graph, inputs)
        numbers = [slot for slot in scalars if inputs[slot].device == NUMBER]
        # Packing a result of a short step's forward pass would wait for that pass.
        return numbers if graph.in_short_step and len(scalars) - len(numbers) <= _FEW_SCALARS else scalars

    def cold_cost(self, kernels: Sequence[Kernel]) -> int:
        return sum(map(_cost_of, kernels))

    def compiled_cost(self, kernel: Kernel) -> float:
        """The larger a kernel, the better the cold path uses all cores. BLAS then multiplies faster than XLA."""
        dots, convolutions = (0 if isinstance(kernel, ElementwiseKernel) else costs.multiplying(kernel.program, name)
                              for name in ("dot_general", "conv_general_dilated"))
        # Not so for one row, which only waits for memory, or for 16 bits, which NumPy converts at every step.
        wide = all(spec.dtype.itemsize >= 4 for spec in kernel.outputs)
        large = wide and kernel.cost >= max(parts.LEAST_COST, sum(spec.size for spec in kernel.inputs))
        if large and kernel.cost >= _VERY_LARGE and (dots or chunks.suits(kernel)):
            return _LARGE_SHARE * kernel.cost
        rest = kernel.cost - dots - convolutions
        passes = max(0, rest - _WORTH_A_CALL * kernel.primitives) if wide else 0
        return ((_LARGE_SHARE if large else _PRODUCTS_SHARE) * dots + _CONVOLUTIONS_SHARE * convolutions
                + _MASKED_SHARE * passes + _FUSED_SHARE * (rest - passes))

    def interpret(self, graph: Graph, slots: Collection[int], assisted: bool = False,
                  around: Callable[[interpreter.Call], interpreter.Call] = lambda call: call) -> interpreter.Outcome:
        allocator.keep(0, min(graph.result_bytes, _KEPT_FOR_INTERPRETING))
        if assisted and graph.sources and graph.input_bytes >= WORTH_ALIGNING:
            narrow_products.align_weights(graph)
        return interpreter.on_numpy(graph, slots, around(self._call_either if assisted else self._call_numpy))

    _call_numpy = staticmethod(parts.run)

    def _call_either(self, kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
        if kernel.cost <= costs.AT_ONCE:
            return kernel.run(*arguments)
        if narrow_products.suits(kernel):
            return narrow_products.run(kernel, arguments, self._products)
        return chunks.run(kernel, arguments, self._chunks) if chunks.suits(kernel) else parts.run(kernel, arguments)

    def compile(self, request: Request, target: Target, persist: bool) -> Executable:
        return CpuExecutable(request, target, persist)

    def pace(self, programs: Sequence[Executable], result_bytes: int) -> Pace:
        return _HeapPace(self, programs, result_bytes)

    def strangers(self, arrays: Sequence[Any], target: Target) -> Collection[int]:
        return threads.foreign(arrays, target.device)

    def compute(self, function: Callable[..., Any], *arrays: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(np, *map(np.asarray, arrays))

    def to_jax(self, array: Any) -> Any:
        if isinstance(array, jax.Array) and not threads.threads_of(array.device):
            return array  # another object on the same buffer would not count as holding it
        with jax.enable_x64(True):
            return jax.device_put(as_host(array), self.device)


def _ready(array: Any) -> Any:
    """An argument that XLA need neither wait for nor copy. For either, it would hand the launch to another thread."""
    if array.__class__ is np.ndarray:
        return aligned(array) if array.nbytes >= _COPIED_AT_ONCE and array.flags.c_contiguous else array
    return array if isinstance(array, np.generic) else array.block_until_ready()


class CpuExecutable(Executable):
    """A program for the host."""

    def packed(self, scalars: Sequence[Any]) -> list[np.ndarray] | None:
        """XLA on the CPU takes a subnormal number for zero, so a run that is given one is not left to it."""
        packs = super().packed(scalars)
        return None if numerics.flushes(packs or ()) else packs

    def launch(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return super().launch(list(map(_ready, arguments)) if threads.waits(self.target.device) else arguments)

    def finish(self) -> None:
        """The compiler's threads cannot use what the cold path has freed."""
        if not self.job.done.is_set() and self.request.segment.compiling >= _LONG_COMPILATION:
            allocator.return_freed_memory()
        super().finish()


class _HeapPace(Pace):
    """It also looks after the heap, which holds the programs' scratch space."""

    def __init__(self, backend: Host, programs: Sequence[Executable], result_bytes: int) -> None:
        super().__init__(backend)
        scratches = {item: getattr(item.job.compiled.memory_analysis(), "temp_size_in_bytes", 0)
                     for item in dict.fromkeys(programs)}
        scratch = max(scratches.values(), default=0)
        donated = sum(item.specs[slot].nbytes for item in programs for slot in item.request.donated)
        self.settling = _SETTLING_LAUNCHES if scratch >= _LARGE_SCRATCH else 0
        self.room = scratch + result_bytes
        # Running ahead of a large graph gains little, and holds its memory together with the next one's.
        self.awaited = self.room + donated >= _LARGE_SCRATCH
        # A launch takes its memory when it is queued. For each, so many of those before it must have finished.
        totals = [0, *itertools.accumulate(scratches[item] + sum(
            item.specs[slot].nbytes for slot in item.request.outputs[len(item.request.donated):]) for item in programs)]
        self.finished = [min(place, bisect.bisect_left(totals, total - _LARGE_SCRATCH))
                         for place, total in enumerate(totals[1:])]
        largest = max((item.specs[slot].nbytes for item in scratches for slot in item.request.outputs), default=0)
        allocator.keep(max(scratch, largest), self.room)
        # What the compiler and the cold path have left lies in other heaps, or has other sizes.
        compiled = sum(item.request.segment.compiling for item in scratches if not item.tried)
        if compiled >= _LONG_COMPILATION or compiled and self.awaited:
            allocator.return_freed_memory()

    def begin(self) -> bool:
        self.backend.wait(0 if self.awaited else 1)
        if self.settling:
            self.settling -= 1
            allocator.return_freed_memory()
        if self.awaited:
            try:  # XLA would find out only after it has taken the donated inputs
                np.empty(self.room, np.uint8)
            except MemoryError:
                return False
        return True

    def before(self, launches: Sequence[Any]) -> None:
        if count := self.finished[len(launches)]:
            launches[count - 1].block_until_ready()

    def end(self) -> None:
        if self.awaited:
            self.backend.wait()
