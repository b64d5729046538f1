"""A unit: the parameters that are gathered together for a module's forward and backward, and reduced together."""

from __future__ import annotations

import collections
import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim import _engine
from torchshim._ops.training import replicas
from torchshim._tensor import primitives
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, value_of, wrap_host
from torchshim.distributed._c10d import collectives
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.reductions import ReduceOp
from torchshim.distributed._ddp.replicas import into_buckets, zeros
from torchshim.distributed.fsdp import _backward, _movement
from torchshim.distributed.fsdp._parameter import Member
from torchshim.distributed.fsdp._policies import MixedPrecisionPolicy, cast_floats
from torchshim.distributed.fsdp._spread import Spread
from torchshim.nn.modules.module import Module

_CUT = "the edge of a sharded module"
_made: collections.Counter[Any] = collections.Counter()  # the number of units so far, by group


@dataclasses.dataclass
class Switches:
    """What a program may change between steps."""

    # False keeps the wholes, and a number keeps them divided among so many ranks. None keeps them only for a
    # backward pass, and only those of the root or with `keep_for_backward`.
    reshard_after_forward: bool | int | None = None
    keep_for_backward: bool = False
    reshard_after_backward: bool = True
    unshard_in_backward: bool = True
    gradient_sync: bool = True
    all_reduce: bool = True
    unused_as_zeros: bool = False
    divisor: float | None = None
    reduced_hook: Callable[[Tensor], None] | None = None


def _on_host(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    return [_engine.to_host(value, _CUT) for value in list(map(value_of, tensors))]  # all are recorded, then read


def _note_gradient(reference: weakref.ref[Unit]) -> None:
    if (unit := reference()) is not None:
        _backward.current().note(unit)


class Unit:
    """The sharded parameters of some modules. `family` has the units within its modules, and itself."""

    def __init__(self, modules: Sequence[Module], members: Sequence[Member], spread: Spread,
                 precision: MixedPrecisionPolicy, inner: Sequence[Unit]) -> None:
        self.modules, self.members, self.spread, self.precision = list(modules), list(members), spread, precision
        self.switches = Switches()
        self.root, self.family = self, [*inner, self]
        for unit in inner:
            unit.root = self
        # Equal blocks make equal calls, so only the number tells that two ranks are in different ones.
        self.name = f"sharded module {_made[spread.key]} ({type(modules[0]).__name__})"
        _made[spread.key] += 1
        self.gathered = False
        self._stamps: list[Any] = []  # of the shards, when they were last gathered
        self._nearby: tuple[ProcessGroup, list[np.ndarray]] | None = None  # larger shards, among fewer ranks
        self._yet_to_run: set[Module] = set()
        self._depth = 0  # the number of calls under way
        reference = weakref.ref(self)
        for member in members:
            member.on_gradient = lambda _: _note_gradient(reference)

    def __reduce_ex__(self, _: Any) -> Any:
        raise TypeError("a sharded model cannot be copied or pickled; save its state dict instead")

    def adopt(self) -> None:
        """Go back to shards, and take over those that something has put in the place of ours."""
        self.reshard()
        for member in self.members:
            member.adopt()

    @no_grad()
    def unshard(self) -> None:
        """Give the modules their whole parameters."""
        _engine.flush(_CUT)  # so that equal modules are equal graphs, whatever comes before them
        if not self.gathered:
            for member in self.members:
                member.adopt()
        if (stamps := [member.stamp() for member in self.members]) != self._stamps:
            self.reshard()
        if not self.gathered and self.members:
            if absent := [member.name for member in self.members if member.local.is_meta]:
                raise RuntimeError(f"these sharded parameters are still on the meta device: {absent}. Call "
                                   "to_empty(device=...) on the model, and then initialise or load them.")
            group, parts = self._nearby or (self.spread.shards, _on_host(
                [cast_floats(member.local, self.precision.param_dtype) for member in self.members]))
            wholes = _movement.gather(group, f"gathering {self.name}", [item.cut for item in self.members], parts)
            for member, whole in zip(self.members, wholes):
                member.fill(wrap_host(whole, self.spread.device))
            self.gathered, self._stamps, self._nearby = True, stamps, None
        for member in self.members:
            member.show_whole()

    def reshard(self, among: int | None = None) -> None:
        """Free the whole parameters. With `among`, keep enough to gather them again from so many neighbours."""
        self._nearby = None
        if self.gathered:
            if among is not None:
                group = self.spread.neighbours(among)
                self._nearby = group, [member.cut.part(whole, among, group.rank()) for member, whole
                                       in zip(self.members, _on_host([item.whole for item in self.members]))]
            self.gathered = False
            for member in self.members:
                member.free()

    def reset(self) -> None:
        """Go back to shards, and drop the gradients that were not yet reduced."""
        self.reshard()
        self._yet_to_run = set()
        for member in self.members:
            member.take_gradient()
            member.unreduced = member.unreplicated = None

    def call(self, module: Module, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call a method of one of the modules, with the whole parameters in place."""
        if any(member.summoned is not None for member in self.members):
            if mode.grad:
                raise RuntimeError("within summon_full_params, a forward pass must run under torch.no_grad()")
            return method(*args, **kwargs)
        _backward.forget_failed()
        if _backward.under_way():  # a checkpoint runs the module again
            _backward.current().note(self)
            with no_grad():
                _backward.current().leave()
        if module not in self._yet_to_run:
            self._yet_to_run = set(self.modules)
        start, awaited = _backward.now(), False
        if self.precision.cast_forward_inputs:
            args, kwargs = cast_floats((args, kwargs), self.precision.param_dtype)
        self.unshard()
        self._depth += 1
        try:
            output = method(*args, **kwargs)
            awaited = _backward.watch(self, start, output)
        finally:
            self._depth -= 1
            self._yet_to_run.discard(module)
            self._after_forward(awaited)
        _engine.flush(_CUT)
        return cast_floats(output, self.precision.output_dtype)

    def _after_forward(self, awaited: bool) -> None:
        choice = self.switches.reshard_after_forward
        if choice is None:  # the backward pass begins with the root
            choice = not (awaited and (self.root is self or self.switches.keep_for_backward))
        in_use = _backward.current().is_in(self) if _backward.under_way() else self._yet_to_run
        if choice and not in_use and not self._depth:
            self.reshard(None if choice is True or not awaited else choice)

    def before_backward(self) -> None:
        """Called when a backward pass reaches a call."""
        if self.switches.unshard_in_backward:
            self.unshard()

    def after_backward(self) -> None:
        """Called when a backward pass has left a call, and again at its end."""
        # A second derivative reads the weights too, and so does a forward pass that has taken a gradient on its way.
        if self.switches.reshard_after_backward and not mode.grad and not self._depth:
            self.reshard()
        with no_grad():
            fresh = [member.collect_gradient(self.precision.reduce_dtype) for member in self.members]
            if self.switches.gradient_sync:
                self._reduce()
        if any(fresh):
            _engine.flush(_CUT)

    def _names(self, members: Sequence[Member]) -> str:
        absent = [member.name for member in self.members if member not in members and member.shard.requires_grad]
        return f"the gradients of {self.name}" + f" without {', '.join(absent)}" * bool(absent)

    def _reduce(self) -> None:
        members = [member for member in self.members if member.unreduced is not None]
        if self.switches.unused_as_zeros and members:
            members = [member for member in self.members if member.shard.requires_grad]
        if members:
            self._reduce_among_shards(members)
        members = [member for member in self.members if member.unreplicated is not None]
        if members and (self.switches.all_reduce or self.spread.replicas is None):
            self._reduce_among_replicas(members)

    def _reduce_among_shards(self, members: Sequence[Member]) -> None:
        dtype = self.precision.reduce_dtype
        wholes = _on_host([cast_floats(zeros(item.cut.shape, item.whole), dtype) if item.unreduced is None
                           else item.unreduced for item in members])
        parts = _movement.scatter_sum(self.spread.shards, f"reducing {self._names(members)}",
                                      [member.cut for member in members], wholes,
                                      1 / (self.switches.divisor or self.spread.size))
        for member, part in zip(members, parts):
            grad, earlier = wrap_host(part, member.local._layout.spec.device), member.unreplicated
            member.unreduced, member.unreplicated = None, grad if earlier is None else primitives.add(earlier, grad)

    def _reduce_among_replicas(self, members: Sequence[Member]) -> None:
        grads: list[Any] = [member.unreplicated for member in members]
        for bucket in into_buckets(grads, [float("inf")]):
            if self.spread.replicas is not None:
                collectives._reduce(self.spread.replicas, f"averaging {self._names(members)}", bucket, bucket,
                                     ReduceOp.SUM, False)
            if self.switches.reduced_hook is not None:
                self.switches.reduced_hook(flat := replicas.pack(bucket, bucket[0].dtype))
                pieces = replicas.unpack(flat, None, [item.shape for item in bucket], flat.dtype)
                for grad, piece in zip(bucket, pieces):
                    primitives.assign(grad, piece)
        for member, grad in zip(members, grads):
            member.unreplicated = None
            member.deliver(grad)
