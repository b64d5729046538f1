"""The Graph class, and one call of it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor import backward
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor
from torchshim.amp.grad_scaler import GradScaler
from torchshim.distributed._c10d.world import world
from torchshim.distributed.pipelining import _scheduler, microbatch
from torchshim.distributed.pipelining._link import Link
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.nn.graph import _stages, _update
from torchshim.nn.graph._config import GraphConfig
from torchshim.nn.graph._modules import Handle, calling_through, unwrapped
from torchshim.nn.graph._recomputing import recomputing
from torchshim.nn.graph._zero import Shards
from torchshim.nn.modules.module import Module
from torchshim.optim.optimizer import Optimizer
from torchshim.utils._pytree import tree_leaves, tree_map, tree_map_only


@constrained(
    extension="OneFlow's training step with accumulation and pipeline stages; see docs/pipelines.md.",
    differences=("`build` runs as Python for every micro-batch. It is not traced once, as in OneFlow.",
                 "`config.enable_zero` divides only global parameters with a broadcast axis. For others it has no "
                 "effect, and it never changes a result."))
class Graph:
    """Subclass it, assign modules to it and define `build`. A call runs `build` on each micro-batch.

    A graph with an optimizer trains: `build` calls `loss.backward()`, and the call ends with one update. Without one,
    `build` runs under `no_grad`. The outputs come back detached and joined along their first dimension.
    """

    def __init__(self) -> None:
        vars(self)["_modules"] = {}
        self._running = False
        self.config = GraphConfig()
        self._optimizers: list[Optimizer] = []
        self._schedulers: list[Any] = []
        self._scaler: GradScaler | None = None
        self._plan: _stages.Plan | None = None

    def build(self, *args: Any, **kwargs: Any) -> Any:
        """The work for one micro-batch."""
        raise NotImplementedError(f"{type(self).__name__} must define build()")

    def add_optimizer(self, optim: Optimizer, *, lr_sch: Any = None) -> None:
        """Have each call step an optimizer and its scheduler, and then clear the gradients."""
        if not isinstance(optim, Optimizer):
            raise TypeError(f"add_optimizer takes an Optimizer, not a {type(optim).__name__}")
        if optim in self._optimizers:
            raise ValueError("this optimizer has already been added, and would step twice")
        if lr_sch is not None and getattr(lr_sch, "optimizer", None) is not optim:
            raise ValueError("lr_sch must be a scheduler of the optimizer that it is added with")
        self._optimizers.append(optim)
        self._schedulers += [] if lr_sch is None else [lr_sch]

    def set_grad_scaler(self, grad_scaler: GradScaler | None = None) -> None:
        """Scale the loss by an `amp.GradScaler`. A call that overflows on any rank steps nothing."""
        if grad_scaler is not None and not isinstance(grad_scaler, GradScaler):
            raise TypeError(f"set_grad_scaler takes an amp.GradScaler, not a {type(grad_scaler).__name__}")
        self._scaler = grad_scaler

    @property
    def training(self) -> bool:
        """Whether the graph has an optimizer."""
        return bool(self._optimizers)

    def _own_modules(self) -> dict[str, Module]:
        if "_modules" not in vars(self):
            raise AttributeError(f"{type(self).__name__}.__init__ must begin with super().__init__()")
        return vars(self)["_modules"]

    def __setattr__(self, name: str, value: Any) -> None:
        self._own_modules().pop(name, None)
        if isinstance(value, Module):
            vars(self).pop(name, None)
            self._own_modules()[name] = unwrapped(value)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if name not in self._own_modules():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._modules[name] if self._running else Handle(self._modules[name])

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._running:
            raise RuntimeError("a graph cannot be called from its own build()")
        self._running = True
        try:
            return _Call(self, (args, kwargs)).run()
        finally:
            self._running = False


class _Call:
    """One batch through a graph."""

    batches: Sequence[Any]

    def __init__(self, graph: Graph, arguments: tuple[Any, Any]) -> None:
        self.graph, self.arguments, self.count = graph, arguments, graph.config._microbatches
        self.roots = list(graph._modules.values())
        self.modules = list(dict.fromkeys(item for root in self.roots for item in root.modules()))
        self.parameters = _update.parameters_of(graph._optimizers)
        self.shards = Shards(graph.config._zero, self.parameters)
        self.courier: _stages.Courier | None = None
        self.deferred: dict[int, list[Callable[[float], None]]] = {}  # each micro-batch's calls of `backward`
        self.outputs: list[Any] = []

    def run(self) -> Any:
        """Do the passes and the update, and return the outputs. After an error in a pass, nothing is updated."""
        graph = self.graph
        self._clear_gradients()
        try:
            if self._is_global():
                self._run_together()
            else:
                self._run_passes(0)
            if graph.training:
                with self.shards.updating(graph._optimizers):
                    _update.update(graph._optimizers, graph._schedulers, graph._scaler)
        finally:
            self._clear_gradients()
        if self.count == 1:
            return self.outputs[0]
        rows = tree_map_only(Tensor, lambda item: item if item.ndim else item.unsqueeze(0), self.outputs)
        return microbatch.merge_chunks(rows, None)

    def _clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def _is_global(self) -> bool:
        """Whether the whole job makes this call, as it makes every call on tensors with a `placement`."""
        held = (item for root in self.roots for item in (*root.parameters(), *root.buffers()))
        return any(isinstance(item, DTensor) and item._mesh._balanced
                   for item in (*tree_leaves(self.arguments), *self.parameters, *held))

    def _run_together(self) -> None:
        graph, everybody, leads = self.graph, world().default, _stages.leads_of(self.roots)
        staged = any(leads) and self.count > 1
        known = graph._plan if graph._plan and graph._plan.leads == leads else None
        known = known if known and (True in known.traffic) == graph.training else None
        plan = known if staged and known and known.overlaps else None
        with Link(everybody, f"nn.Graph {type(graph).__name__} of {self.count} micro-batches, "
                  f"{'with' if graph.training else 'without'} backward, stages after each rank {leads}, "
                  f"{'overlapping' if plan else 'in lockstep'}") as link:
            self.courier = _stages.Courier(link, plan)
            self._run_passes(leads[everybody.rank()] if plan else 0)
            if staged and known is None:
                known = self.courier.conclude(leads)
        graph._plan = known

    def _run_passes(self, ahead: int) -> None:
        self.batches = self._cut()
        with calling_through(self.shards.wrappers(self.modules)), calling_through(recomputing(self.modules)):
            _scheduler.run(_scheduler.order([0], self.count, ahead), self.roots, self._forward,
                           self._backward if self.graph.training else None)

    def _cut(self) -> Sequence[Any]:
        if self.count == 1:
            return [self.arguments]
        specs = tree_map(lambda item: microbatch.TensorChunkSpec(0) if isinstance(item, Tensor) and item.ndim else None,
                         self.arguments)
        for length in microbatch._lengths(self.arguments, specs):
            if length < self.count or length % self.count and self.graph.training:
                raise ValueError(f"an argument with {length} rows cannot be cut into {self.count} equal micro-batches")
        return microbatch._split(self.arguments, self.count, specs)

    @contextlib.contextmanager
    def _pass(self, back: bool, index: int) -> Iterator[None]:
        amp = None if back else self.graph.config._amp
        with contextlib.ExitStack() as stack:
            if self.courier is not None:
                stack.enter_context(self.courier.during(back, index))
            for kind in ("cpu", "cuda")[:1 + torch.cuda.is_available()] if amp else ():
                stack.enter_context(torch.autocast(kind, amp))
            yield

    def _forward(self, _: int, index: int) -> None:
        graph, (args, kwargs) = self.graph, self.batches[index]
        if graph._scaler is not None:
            graph._scaler._used = False
        with self._pass(False, index), grad_enabled(graph.training), backward.deferring() as self.deferred[index]:
            self.outputs.append(tree_map_only(Tensor, lambda item: item.detach(), graph.build(*args, **kwargs)))
        if bool(self.deferred[index]) != graph.training:
            raise RuntimeError("the graph has an optimizer, so build() must call loss.backward()" if graph.training else
                               "build() calls backward(), but the graph has no optimizer. Call add_optimizer first.")
        if graph._scaler is not None and graph._scaler._used:
            raise RuntimeError("the graph scales the loss itself, so build() must not use the scaler")

    def _backward(self, _: int, index: int) -> None:
        scaler = self.graph._scaler
        with self._pass(True, index):
            for start in self.deferred.pop(index):
                start((1.0 if scaler is None else scaler.get_scale()) / self.count)
        self.shards.collect()
