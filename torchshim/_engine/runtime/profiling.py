"""A session of JAX's profiler, with spans for the engine's work, and what timing needs of the engine."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from torchshim._engine.backends import interpreter, registry
from torchshim._engine.backends.xla import clients
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.values import Value
from torchshim._engine.runtime import programs, recorder
from torchshim._ranks.forking import in_each_child

USER, CALL, ENGINE, NUMPY, XLA, DEVICE, PYTHON = "user_annotation", "call", "engine", "numpy", "xla", "kernel", "python"
HOST_MEMORY, DEVICE_MEMORY, FLOPS = "cpu_memory", "device_memory", "flops"  # marks, which take no time
_MARK = "torchshim"


class Label(NamedTuple):
    """What a span is about. JAX only gets its number, since it would parse a name with "#" in it."""

    name: str
    kind: str
    shapes: tuple[tuple[int, ...], ...] = ()
    line: str = ""
    note: str | None = None
    amount: int = 0  # of a mark: bytes that were taken, or given back, or operations


class Span(NamedTuple):
    """A stretch of time on one thread, in microseconds from the start of the session."""

    label: Label
    thread: int
    start: float
    end: float


class Session:
    """JAX's profiler, from its making until `finish`. A process has one at a time."""

    current: Session | None = None

    def __init__(self, stacks: bool) -> None:
        if Session.current is not None:
            raise RuntimeError("A profiler is already running in this process. Stop it before you start another.")
        clients.require_xla("The profiler")
        recorder.synchronize("the start of a profile")
        clients.start()  # else the profiler would start the backend, without our settings
        self._numbers: dict[Label, int] = {}
        self._count = itertools.count()
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = int(stacks), False
        with contextlib.ExitStack() as stack:
            self._folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="torchshim-profile-"))
            jax.profiler.start_trace(self._folder, profiler_options=options)
            self._files = stack.pop_all()
        self._hooks = contextlib.ExitStack()
        # The engine is wrapped only for the length of a session, so that other runs pay nothing.
        self._wrap(recorder, "execute", lambda _, reason: Label(f"engine::run at {reason}", ENGINE))
        for name in ("_compile", "_finish"):
            self._wrap(programs, name, lambda *_: Label("engine::compile", ENGINE))
        for owner, name in ((interpreter, "call_numpy"), (registry.HOST, "_call_numpy"),
                            (registry.HOST, "_call_either")):
            self._wrap(owner, name, lambda kernel, _: Label(f"numpy::{kernel.name}", NUMPY))
        Session.current = self

    def span(self, label: Label) -> Any:
        """A context manager that puts its block in the trace."""
        return jax.profiler.TraceAnnotation(_MARK, label=self._numbers.setdefault(label, next(self._count)))

    def _wrap(self, module: Any, name: str, describe: Callable[..., Label]) -> None:
        plain = getattr(module, name)

        def timed(*args: Any) -> Any:
            with self.span(describe(*args)):
                result = plain(*args)
                registry.wait()  # or XLA's time would show under whatever happens to come next
                return result

        setattr(module, name, timed)
        self._hooks.callback(setattr, module, name, plain)

    def finish(self) -> list[Span]:
        """Run what is still pending, stop, and return every span."""
        with self._files:
            try:
                recorder.synchronize("the end of a profile")
            finally:
                self._detach()
                jax.profiler.stop_trace()
            (path,) = glob.glob(os.path.join(glob.escape(self._folder), "**", "*.xplane.pb"), recursive=True)
            return list(self._spans(jax.profiler.ProfileData.from_file(path).planes))

    def _detach(self) -> None:
        Session.current = None
        self._hooks.close()

    def _spans(self, planes: Sequence[Any]) -> Iterator[Span]:
        labels = {number: label for label, number in list(self._numbers.items())}
        lines = ((plane.name.startswith("/device:"), line) for plane in planes for line in plane.lines)
        for thread, (on_device, line) in enumerate(lines):
            for event in line.events:
                stats = dict(event.stats)
                if event.name == _MARK:
                    label = labels[int(stats["label"])]
                elif "hlo_op" in stats:
                    label = Label(f"xla::{event.name}", DEVICE if on_device else XLA)
                elif event.name.startswith("$"):
                    label = Label(event.name[1:], PYTHON)
                else:  # XLA's own bookkeeping
                    continue
                yield Span(label, thread, event.start_ns / 1000, event.end_ns / 1000)


def _revive_unused(graph: Graph) -> list[Value]:
    """New values for the results of the nodes that nothing reads and nobody holds."""
    used, revived = {*graph.alive(), *(slot for node in graph.nodes for slot in node[1])}, []
    for kernel, _, first in graph.nodes:
        if used.isdisjoint(range(first, first + len(kernel.outputs))):
            for slot, spec in enumerate(kernel.outputs, first):
                revived.append(Value(spec, None, graph, slot))
                graph.results[slot] = weakref.ref(revived[-1])
    return revived


@contextlib.contextmanager
def computing_unused_results() -> Iterator[None]:
    """Have graphs compute all that was called for a while, or timing a statement like `x @ y` would time nothing."""
    plain = recorder.execute

    def execute(graph: Graph, reason: str) -> None:
        held = _revive_unused(graph)
        plain(graph, reason)
        held.clear()

    setattr(recorder, "execute", execute)
    try:
        yield
    finally:
        setattr(recorder, "execute", plain)


def _leave_to_the_parent() -> None:
    if Session.current is not None:
        Session.current._detach()


in_each_child(_leave_to_the_parent)
