"""One call of a module or a function of tensors, on JAX's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import torchshim as torch
from torchshim._engine import CPU, Shape, Value, bridge, spec_of
from torchshim._ops.random.keyed import Keyed
from torchshim._tensor import dtypes
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, alias, value_of, wrap
from torchshim.func._derivatives import leaves_behind
from torchshim.interop._stages import Session, Stage
from torchshim.interop._state import Member
from torchshim.interop._twins import Twins


class Operand(NamedTuple):
    """An array, and the dtype and device of the tensor that torch code gets for it."""

    array: Any
    dtype: dtypes.dtype
    device: str = CPU


class Call(NamedTuple):
    """What to trace: `run(target, tensors)`, which gives a list of leaves and anything that describes their nesting."""

    target: Any
    run: Callable[[Any, list[Tensor]], tuple[list[Any], Any]]
    arguments: Sequence[Operand]
    members: dict[str, Member]
    state: dict[str, Operand]  # in place of those members
    returned: Sequence[str]  # the members that it may change
    key: Sequence[Any]  # two words, or none
    exporting: bool = False


class Outcome(NamedTuple):
    """What a call gives. `checks` has, for each of `alarms`, whether it has failed and an element to show."""

    leaves: list[Any]
    nesting: Any
    changed: dict[str, Any]
    alarms: Sequence[bridge.Alarm]
    checks: Sequence[Any]
    draws: bool


class _Plan(NamedTuple):
    """How the results of a stage make an outcome."""

    count: int  # type: ignore[assignment]
    fixed: dict[int, Any]  # the leaves that are no tensors
    nesting: Any
    changed: list[str]


def traced(call: Call) -> Outcome:
    """Run the Python code on stand-ins, and apply what it did to the arrays."""
    arrays = [*(item.array for item in (*call.arguments, *call.state.values())), *call.key]
    shapes, runs = [item.shape for item in arrays], list[_Run]()

    def build(real: Sequence[Shape], generic: bool = True) -> Stage:
        run = _Run(call, real, generic, frozenset())
        while run.carried - run.followed:
            run = _Run(call, real, generic, run.carried | run.followed)
        runs.append(run)
        return run.stage

    routine = bridge.Generic.of(shapes, build) if bridge.is_symbolic(shapes) else build(shapes, False)
    plan, alarms = runs[0].plan, runs[0].alarms
    if any(run.plan != plan for run in runs[1:]):
        raise bridge.SizeDependence("beside tensors, the function returns something that depends on a symbolic size, "
                                    "such as a number or a list of that length. Return it as a tensor.")
    results = iter(bridge.call(routine, arrays))
    leaves = [plan.fixed[place] if place in plan.fixed else next(results) for place in range(plan.count)]
    return Outcome(leaves, plan.nesting, dict(zip(plan.changed, results)), alarms, list(results),
                   runs[0].session.keyed.has_drawn)


class _Run:
    """One run at real shapes.

    A buffer needs no gradient, unless the run leaves one with a history, as a recurrent state has. Those are `carried`,
    and the run is made again with them `followed`.
    """

    def __init__(self, call: Call, shapes: Sequence[Shape], generic: bool, followed: frozenset[str]) -> None:
        self.call, self.followed, self.session = call, followed, Session(generic, call.exporting)
        session, operands = self.session, [*call.arguments, *call.state.values()]
        specs = [spec_of(shape, item.array.dtype, item.device) for shape, item in zip(shapes, operands)]
        given = list(map(session.argument, [*specs, *(spec_of((), word.dtype, CPU) for word in call.key)]))
        session.keyed, self.values = Keyed(given[len(operands):]), list(map(value_of, given))
        self.leaves: dict[int, Tensor] = {}
        with session.running(mode.autocast):
            arguments = [self._argument(place, given[place], item) for place, item in enumerate(call.arguments)]
            self.stand_ins = {name: self._member(place, given[place], name)
                              for place, name in enumerate(call.state, len(arguments))}
            self.stand_ins.update((name, self._constant(member.tensor)) for name, member in call.members.items()
                                  if name not in call.state)
            before = {name: value_of(item) for name, item in self.stand_ins.items()}
            twins = Twins(call.target, self._replacement({
                id(owner._parameters.get(key, owner._buffers.get(key))): self.stand_ins[name]
                for name, member in call.members.items() for owner, key in member.places}))
            leaves, nesting = call.run(twins.of(call.target), arguments)
            mode.autocast = {}
            changed = self._changed(twins, before)
            outputs = [*(item for item in leaves if isinstance(item, Tensor)), *changed.values()]
            self._check_reach(outputs)
            self.carried = frozenset(name for name, item in changed.items() if item.requires_grad and (
                self.stand_ins[name].dtype.is_floating_point and not call.members[name].is_parameter))
            outputs = session.spoilt_on_failure(list(map(self._narrowed, outputs)))
            self.alarms = list(session.capture.alarms)
            checks = [self._narrowed(wrap(value), False) for alarm in self.alarms for value in alarm[:2]]
            self.stage = Stage(session, self.values, self.leaves, list(map(value_of, (*outputs, *checks))),
                               lambda: outputs)
        fixed = {place: item for place, item in enumerate(leaves) if not isinstance(item, Tensor)}
        self.plan = _Plan(len(leaves), fixed, nesting, list(changed))

    def _argument(self, place: int, given: Tensor, operand: Operand, wanted: bool | None = None) -> Tensor:
        """A tensor that the function may write to."""
        if wanted is None:
            wanted = bridge.is_tracer(operand.array)
        if wanted and (given.dtype.is_floating_point or given.dtype.is_complex):
            self.leaves[place] = given.requires_grad_()
        return given.to(operand.dtype, copy=True)

    def _member(self, place: int, given: Tensor, name: str) -> Tensor:
        original = self.call.members[name].tensor
        inner = self._argument(place, given, self.call.state[name], name in self.followed)
        tensor = _of_class(inner, original)
        tensor._edge = inner._edge
        if original.requires_grad and name not in self.followed:
            self.leaves[place] = tensor.requires_grad_()
        return tensor

    def _constant(self, original: Tensor) -> Tensor:
        if original.is_meta or original.layout is not torch.strided:
            return original
        capture, value = self.session.capture, value_of(original)
        # A slice of a concrete table is cut out at once, and the next size could not be told from that.
        return _of_class(wrap(capture.moved(value, value.spec.device) if capture.generic else value), original)

    def _replacement(self, stand_ins: dict[int, Tensor]) -> Callable[[Tensor], Tensor]:
        return lambda tensor: stand_ins[id(tensor)] if id(tensor) in stand_ins else self._constant(tensor)

    def _changed(self, twins: Twins, before: dict[str, Value]) -> dict[str, Tensor]:
        """The members that the run has written to or replaced."""
        found = {}
        for name, member in self.call.members.items():
            for owner, key in member.places:
                twin = twins.of(owner)
                now = twin._parameters.get(key, twin._buffers.get(key))
                if now is not None and (value := value_of(now)) is before[name]:
                    continue
                if name not in self.call.state and now is not self.stand_ins[name] and (
                        now is None or not self.session.capture.is_traced(value)):
                    continue  # a table that the module keeps for later calls, and can make again
                if now is None:
                    raise RuntimeError(f"the module sets {name} to None, which cannot be returned as an array")
                if name not in self.call.returned:
                    raise RuntimeError(f"the module changes {name}, and apply() returns only its buffers, so that "
                                       f"would be lost. Pass it among them: buffers[{name!r}] = ...")
                found[name] = now
        return found

    def _check_reach(self, outputs: Sequence[Tensor]) -> None:
        """Raise if the module's own tensors took part, whose gradients and updates JAX would never see."""
        reached = {id(node.variable) for node in leaves_behind(outputs)}
        for name, member in self.call.members.items():
            if id(member.tensor) in reached or member.tensor._storage in self.session.capture.overwritten:
                raise RuntimeError(f"the module reaches {name} by way of a global variable or an extension, where it "
                                   "cannot be replaced by JAX's array. Reach it through `self`, or a hook's module.")

    def _narrowed(self, tensor: Tensor, checked: bool = True) -> Tensor:
        """A result in a dtype that the user's JAX has, and with a history that later writes leave alone."""
        dtype = tensor._layout.spec.dtype
        plain = tensor.as_subclass(Tensor) if tensor.__class__ is not Tensor else tensor
        if self.session.settings.x64 or dtype.itemsize < (16 if dtype.kind == "c" else 8):
            return plain.clone()
        narrow = plain.to(dtypes.from_numpy(np.dtype(f"{dtype.kind}{dtype.itemsize // 2}")))
        if checked and dtype.kind in "iu":
            self.session.capture.require(value_of(narrow.to(tensor.dtype) == plain), OverflowError,
                                         "a result holds integers beyond JAX's 32 bits. Set jax_enable_x64.")
        return narrow


def _of_class(tensor: Tensor, original: Tensor) -> Tensor:
    """A tensor with the class and the attributes of another."""
    result = alias(tensor, type(original))
    vars(result).update(vars(original))
    return result
