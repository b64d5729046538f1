"""Lending an optimizer to other parameters."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.optim.optimizer import Optimizer


@contextlib.contextmanager
def swap_in_optimizer_params_and_state(optimizer: Optimizer, swapin_parameters: dict[str, Tensor],
                                       swapin_optim_state: dict[str, Any]) -> Iterator[None]:
    """In this block an optimizer works on other parameters, given in the order of its own, and on another state.

    That has the form of a `state_dict()`. Its tensors are updated in place, and its dictionaries stay as they are.
    """
    if not optimizer.state:
        raise RuntimeError("the optimizer has no state to swap yet. Take a step with it first.")
    if not {"state", "param_groups"} <= swapin_optim_state.keys():
        raise RuntimeError('the state to swap in needs "state" and "param_groups", as from optimizer.state_dict()')
    given, params = swapin_optim_state["param_groups"], list(swapin_parameters.values())
    sizes = [[len(group["params"]) for group in groups] for groups in (optimizer.param_groups, given)]
    if sizes[0] != sizes[1] or len(params) != sum(sizes[0]):
        raise RuntimeError(f"the optimizer has groups of {sizes[0]} parameters, but got {len(params)} parameters and "
                           f"a state for groups of {sizes[1]}")
    by_key = dict(zip((key for group in given for key in group["params"]), params))
    if len(by_key) != len(params) or not swapin_optim_state["state"].keys() <= by_key.keys():
        raise RuntimeError('the groups of the state to swap in must name each key of its "state", and each only once')
    if any(own.keys() != other.keys() for own, other in zip(optimizer.param_groups, given)):
        raise RuntimeError("the groups of the state to swap in must have the same options as the optimizer's")
    state, groups = optimizer.state, [(group, dict(group)) for group in optimizer.param_groups]
    try:
        optimizer.state = collections.defaultdict(dict, {
            by_key[key]: dict(entries) for key, entries in swapin_optim_state["state"].items()})
        for group, other in zip(optimizer.param_groups, given):
            group.update(other, params=[by_key[key] for key in other["params"]])
        yield
    finally:
        optimizer.state = state
        for group, kept in groups:
            group.clear()
            group.update(kept)
