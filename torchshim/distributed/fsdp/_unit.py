"""A unit: the parameters that are gathered together for a module's forward and backward, and reduced together."""

from __future__ import annotations

import collections
import dataclasses
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim import _engine
from torchshim._ops.shapes import views
from torchshim._ops.training import replicas
from torchshim._tensor import primitives
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, value_of, wrap, wrap_host
from torchshim.distributed._c10d import collectives
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.reductions import ReduceOp
from torchshim.distributed._ddp.replicas import into_buckets, zeros
from torchshim.distributed.fsdp import _backward, _movement, _on_devices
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


def _moved(tensor: Tensor, device: str) -> Tensor:
    """The contents of a tensor, on a storage of their own."""
    value = value_of(tensor)
    return wrap(value if value.spec.device == device else _engine.transfer(value, device))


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
        self._nearby: tuple[ProcessGroup, list[Tensor]] | None = None  # larger shards, among fewer ranks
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
        if not self.spread.on_devices:
            _engine.flush(_CUT)  # so that equal modules are equal graphs, whatever comes before them
        if self._must_gather():
            group, gathering = self._gathering()
            if group is not None and self.spread.on_devices:
                self._take(_on_devices.move(group, gathering)[0])
            elif group is not None:
                parts = _on_host([cast_floats(part, gathering.dtype) for part in gathering.parts])
                wholes = _movement.gather(group, gathering.what, gathering.cuts, parts)
                self._take([wrap_host(whole, self.spread.device) for whole in wholes])
            else:
                self._take([_moved(cast_floats(part, gathering.dtype), self.spread.device) for part in gathering.parts])
        _engine.flush(_CUT)
        for member in self.members:
            member.show_whole()

    def _must_gather(self) -> bool:
        if not self.gathered:
            for member in self.members:
                member.adopt()
        if [member.stamp() for member in self.members] != self._stamps:
            self.reshard()
        return not self.gathered and bool(self.members)

    def _gathering(self) -> tuple[ProcessGroup | None, _on_devices.Gathering]:
        if absent := [member.name for member in self.members if member.local.is_meta]:
            raise RuntimeError(f"these sharded parameters are still on the meta device: {absent}. Call "
                               "to_empty(device=...) on the model, and then initialise or load them.")
        group, parts = self._nearby or (self.spread.shards, [member.local for member in self.members])
        if self.spread.on_devices:
            parts = [_moved(part, self.spread.device) for part in parts]
        return group, _on_devices.Gathering(f"gathering {self.name}", [member.cut for member in self.members], parts,
                                            self.precision.param_dtype)

    def _take(self, wholes: Sequence[Tensor]) -> None:
        for member, whole in zip(self.members, wholes):
            member.fill(whole)
        self.gathered, self._stamps, self._nearby = True, [member.stamp() for member in self.members], None

    def reshard(self, among: int | None = None) -> None:
        """Free the whole parameters. With `among`, keep enough to gather them again from so many neighbours."""
        self._nearby = None
        if self.gathered:
            if among is not None:
                group = self.spread.neighbours(among)
                self._nearby = group, [self._part(member, among, group.rank()) for member in self.members]
            self.gathered = False
            for member in self.members:
                member.free()

    def _part(self, member: Member, count: int, index: int) -> Tensor:
        cut, whole = member.cut, wrap(value_of(member.whole))
        if not self.spread.on_devices:
            return wrap_host(cut.part(_on_host([whole])[0], count, index))
        return whole if cut.dim is None else wrap(value_of(views.narrow(whole, cut.dim, *cut.span(count, index))))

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
        if not self.spread.on_devices or self.root is self:  # else it runs while the next unit is gathered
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

    def after_backward(self, coming: Unit | None = None) -> None:
        """Called when a backward pass has left a call, perhaps for one of `coming`, and again at its end."""
        # A second derivative reads the weights too, and so does a forward pass that has taken a gradient on its way.
        if self.switches.reshard_after_backward and not mode.grad and not self._depth:
            self.reshard()
        with no_grad():
            fresh = [member.collect_gradient(self.precision.reduce_dtype) for member in self.members]
            if self.switches.gradient_sync:
                self._reduce(coming)
        if any(fresh):
            _engine.flush(_CUT)

    def _names(self, members: Sequence[Member]) -> str:
        absent = [member.name for member in self.members if member not in members and member.shard.requires_grad]
        return f"the gradients of {self.name}" + f" without {', '.join(absent)}" * bool(absent)

    def _reduce(self, coming: Unit | None) -> None:
        members = [member for member in self.members if member.unreduced is not None]
        if self.switches.unused_as_zeros and members:
            members = [member for member in self.members if member.shard.requires_grad]
        if members:
            self._reduce_among_shards(members, coming)
        members = [member for member in self.members if member.unreplicated is not None]
        if members and (self.switches.all_reduce or self.spread.replicas is None):
            self._reduce_among_replicas(members)

    def _scatter_sum(self, scattering: _on_devices.Scattering, coming: Unit | None) -> Sequence[Tensor]:
        """On the devices, the next unit is gathered while this one's gradients are computed."""
        group, (what, cuts, wholes, scale) = self.spread.shards, scattering
        if not self.spread.on_devices:
            return list(map(wrap_host, _movement.scatter_sum(group, what, cuts, _on_host(wholes), scale)))
        if group is None:
            return [(whole.float() if whole.dtype.itemsize < 4 else whole) * scale for whole in wholes]
        if (coming is not None and coming.switches.unshard_in_backward and coming.spread.device == self.spread.device
                and coming._must_gather() and (ahead := coming._gathering())[0] is group):
            gathered, parts = _on_devices.move(group, ahead[1], scattering)
            coming._take(gathered)
            return parts
        return _on_devices.move(group, scattering=scattering)[1]

    def _reduce_among_shards(self, members: Sequence[Member], coming: Unit | None) -> None:
        dtype = self.precision.reduce_dtype
        wholes = [cast_floats(zeros(item.cut.shape, item.whole), dtype) if item.unreduced is None else item.unreduced
                  for item in members]
        parts = self._scatter_sum(_on_devices.Scattering(f"reducing {self._names(members)}",
                                                         [member.cut for member in members], wholes,
                                                         1 / (self.switches.divisor or self.spread.size)), coming)
        for member, part in zip(members, parts):
            grad, earlier = _moved(part, member.local._layout.spec.device), member.unreplicated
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
