"""From programs to XLA, with the spellings that every device needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

from jax import lax

from torchshim._engine.backends.numpy_rules import is_known
from torchshim._engine.backends.xla import numerics
from torchshim._engine.ir.graph import Node
from torchshim._engine.ir.program import CUSTOM_CALLS, Equation, Program, from_jaxpr, scan_counts, subprograms

Order = tuple[int, ...]  # the logical axis that each axis of an array holds


class Lowering:
    """How programs are handed to one of XLA's compilers. The primitives in `tf32` may round their float32 operands."""

    rules: ClassVar[dict[str, numerics.Rule]] = numerics.RULES

    def __init__(self, tf32: Collection[str] = ()) -> None:
        self.tf32 = tf32

    def worth_storing(self, nodes: Sequence[Node], outputs: Collection[int]) -> Collection[int]:
        """The results of a graph at which a fused loop should end."""
        del nodes, outputs
        return ()

    def unpacked(self, pack: Any, varied: bool) -> list[Any]:
        """The scalars that a launch passes as one array. They are `varied` if uses of one kernel read other ones."""
        del varied
        return [lax.index_in_dim(pack, place, keepdims=False) for place in range(len(pack))]

    def emit(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        """Apply a program to traced arrays."""
        return list(map(self.plain, self.emit_held(program, arguments)))

    def emit_held(self, program: Program, arguments: Sequence[Any]) -> list[Any]:
        """As `emit`, on values whose axes may be held in another order."""
        return program.evaluate(arguments, self.apply)

    def held(self, array: Any, order: Order | None) -> Any:
        """The value that `parts` took apart."""
        assert order is None
        return array

    def parts(self, value: Any) -> tuple[Any, Order | None]:
        """A value's array, and the order of its axes unless that is the logical one."""
        return value, None

    def plain(self, value: Any) -> Any:
        """A value as an array in its logical order."""
        return value

    def apply(self, equation: Equation, *operands: Any) -> Sequence[Any]:
        """Apply one primitive."""
        name = equation.primitive.name
        if name in CUSTOM_CALLS:
            return subprograms(equation)[0].evaluate(operands, self.apply)
        if name in _CONTROL and is_known(equation):
            return _CONTROL[name](self._body, equation.params, operands)
        if name in self.tf32:
            equation = with_params(equation, precision=(lax.Precision.HIGH,) * 2)
        return self.rules.get(name, Equation.bind)(equation, *operands)

    def stacking(self, body: Program, results: Sequence[int]) -> Program:
        """The body of a scan, which stacks these results."""
        del results
        return body

    def _body(self, jaxpr: Any, carried: int | None = None) -> Callable[..., list[Any]]:
        program = from_jaxpr(jaxpr)
        if carried is not None:
            program = self.stacking(program, program.outputs[carried:])
        return lambda *arguments: self.emit(program, arguments)


def with_params(equation: Equation, **params: Any) -> Equation:
    """An equation with some parameters changed."""
    return equation._replace(params={**equation.params, **params})


Lower = Callable[..., Callable[..., list[Any]]]


def _scan(lower: Lower, params: dict[str, Any], operands: Sequence[Any]) -> Sequence[Any]:
    consts, carried = scan_counts(params)
    body = lower(params["jaxpr"], carried)

    def step(carry: Sequence[Any], items: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        results = body(*operands[:consts], *carry, *items)
        return results[:carried], results[carried:]

    carry, stacked = lax.scan(step, list(operands[consts:consts + carried]), list(operands[consts + carried:]),
                              params["length"], params["reverse"], params["unroll"])
    return [*carry, *stacked]


def _while(lower: Lower, params: dict[str, Any], operands: Sequence[Any]) -> Sequence[Any]:
    if params["cond_jaxpr"].out_avals[0].shape:  # a batch of loops, which only the primitive itself can express
        return lax.while_p.bind(*operands, **params)
    condition, body = lower(params["cond_jaxpr"]), lower(params["body_jaxpr"])
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    return lax.while_loop(lambda carry: condition(*operands[:first], *carry)[0],
                          lambda carry: body(*operands[first:second], *carry), list(operands[second:]))


def _cond(lower: Lower, params: dict[str, Any], operands: Sequence[Any]) -> Sequence[Any]:
    if "branches_platforms" in params:  # the branches for other platforms may not compile here
        return lax.cond_p.bind(*operands, **params)
    return lax.switch(operands[0], list(map(lower, params["branches"])), *operands[1:])


# Control flow is built again, so that the rules reach its bodies too.
_CONTROL = {"scan": _scan, "while": _while, "cond": _cond}
