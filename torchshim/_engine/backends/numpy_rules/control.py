"""Calls, loops and conditionals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends.numpy_rules.registry import Site, rule, translate
from torchshim._engine.ir.program import EXPANDED_CALL, from_jaxpr, scan_counts, trace

Function = Callable[..., Any]


def _body(jaxpr: Any) -> Callable[..., Sequence[Any]]:
    return translate(from_jaxpr(jaxpr))


@rule("custom_jvp_call", "custom_vjp_call")
def _custom_call(_: Site, call_jaxpr: Any, **__: Any) -> Function:
    """Its other parameters describe the derivative, whatever their names: both executors run just the body."""
    return _body(call_jaxpr)


@rule(EXPANDED_CALL)
def _expanded(site: Site, _prim: Any) -> Function:
    return translate(trace(lambda *arrays: jax.tree.leaves(_prim.expand(*_prim.in_tree.unflatten(arrays))),
                           site.inputs))


@rule("remat2", "checkpoint", ignores="differentiated policy prevent_cse")
def _remat(_: Site, jaxpr: Any) -> Function:
    return _body(jaxpr)


@rule("scan", ignores="unroll ft_out")
def _scan(site: Site, *, jaxpr: Any, length: int, reverse: bool, ft_in: Any = None, num_consts: int = 0,
          num_carry: int = 0) -> Function:
    body = _body(jaxpr)
    if ft_in is not None:
        num_consts, num_carry = scan_counts({"ft_in": ft_in})

    def scan(*operands: Any) -> list[Any]:
        consts, sequences = operands[:num_consts], operands[num_consts + num_carry:]
        carry: Sequence[Any] = operands[num_consts:num_consts + num_carry]
        stacked = [np.empty(aval.shape, aval.dtype) for aval in site.outputs[num_carry:]]
        for step in reversed(range(length)) if reverse else range(length):
            results = body(*consts, *carry, *[sequence[step] for sequence in sequences])
            carry = results[:num_carry]
            for target, item in zip(stacked, results[num_carry:]):
                target[step] = item
        return [*carry, *stacked]

    return scan


@rule("while")
def _while(_: Site, *, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int) -> Function | None:
    if cond_jaxpr.out_avals[0].shape:
        return None
    condition, body = _body(cond_jaxpr), _body(body_jaxpr)

    def loop(*operands: Any) -> Sequence[Any]:
        carry: Sequence[Any] = operands[cond_nconsts + body_nconsts:]
        while condition(*operands[:cond_nconsts], *carry)[0]:
            carry = body(*operands[cond_nconsts:cond_nconsts + body_nconsts], *carry)
        return carry

    return loop


@rule("cond", ignores="branches_platforms")
def _cond(_: Site, branches: Sequence[Any]) -> Function:
    bodies = [_body(branch) for branch in branches]
    return lambda index, *operands: bodies[min(max(int(index), 0), len(bodies) - 1)](*operands)


@rule("platform_index")
def _platform_index(site: Site, platforms: Sequence[Any]) -> Function:
    index = next(place for place, names in enumerate(platforms) if names is None or "cpu" in names)
    return lambda: site.dtype.type(index)


@rule("empty2", ignores="dtype memory_space")
def _unused_residual(site: Site) -> Function:
    """What the derivative of a conditional keeps for the branches that did not run."""
    return lambda: np.zeros(site.shape, site.dtype)
