"""Loops and conditionals. Their bodies are given as functions of padded arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jax import lax

from torchshim._engine.transforms.padding.rules.registry import Site, rule
from torchshim._engine.transforms.padding.sizes import expect, room, rooms, true, varies


@rule("cond")
def _cond(site: Site, index: Any, *operands: Any) -> Sequence[Any]:
    expect("branches_platforms" not in site.params)
    return lax.switch(index, site.params["branches"], *operands)


@rule("scan", sized="length")
def _scan(site: Site, *operands: Any) -> Sequence[Any]:
    """The loop takes only the true steps."""
    params = site.params
    length, (consts, carried), (body,) = params["length"], params["counts"], params["jaxpr"]
    rows = operands[consts + carried:]

    def step(place: Any, state: tuple[list[Any], list[Any]]) -> tuple[list[Any], list[Any]]:
        place = true(length) - 1 - place if params["reverse"] else place
        results = body(*operands[:consts], *state[0], *(
            lax.dynamic_index_in_dim(item, place, keepdims=False, allow_negative_indices=False) for item in rows))
        return results[:carried], [lax.dynamic_update_index_in_dim(stack, item, place, 0, allow_negative_indices=False)
                                   for stack, item in zip(state[1], results[carried:])]

    stacks = [lax.full(rooms(dims), 0, dtype) for dims, dtype in zip(site.outputs[carried:], body.dtypes[carried:])]
    # A launch that is made ahead of its graph has only guessed the sizes, and must still end.
    steps = lax.min(true(length), true(room(length))) if room(length) and varies(length) else true(length)
    carry, stacks = lax.fori_loop(true(0), steps, step, (list(operands[consts:consts + carried]), stacks))
    return [*carry, *stacks]


@rule("while")
def _while(site: Site, *operands: Any) -> Sequence[Any]:
    """The condition is a scalar, which no padding has a part in."""
    params = site.params
    (condition,), (body,) = params["cond_jaxpr"], params["body_jaxpr"]
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    expect(condition.shapes == [()])
    return lax.while_loop(lambda carry: condition(*operands[:first], *carry)[0],
                          lambda carry: body(*operands[first:second], *carry), list(operands[second:]))
