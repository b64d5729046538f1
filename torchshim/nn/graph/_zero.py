"""ZeRO for the broadcast parameters of a graph. An optimizer's state lies as its parameter does during the update."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.distributed.tensor._geometry import REPLICATE, SHARDS, Placements
from torchshim.distributed.tensor.placement_types import Shard
from torchshim.nn.graph._config import Zero
from torchshim.nn.modules.module import Module
from torchshim.optim.optimizer import Optimizer

_WHOLE = "_placements_before_zero"  # on a parameter that stays divided between calls


def _divided(parameter: DTensor, least: int) -> Placements | None:
    """The placements with the first broadcast axis turned into a split; None if that gives no shards of this size."""
    placements, mesh = vars(parameter).get(_WHOLE, parameter._placements), parameter._mesh
    taken = {item.dim for item in placements if isinstance(item, SHARDS)}
    for axis, item in enumerate(placements):
        if item == REPLICATE and mesh.size(axis) > 1 and parameter.numel() >= least * mesh.size(axis):
            for dim, size in enumerate(parameter.shape):
                if dim not in taken and size >= mesh.size(axis):
                    return (*placements[:axis], Shard(dim), *placements[axis + 1:])
    return None


def _lay(parameter: DTensor, placements: Placements) -> None:
    if parameter._placements != placements:
        parameter.data = parameter.data.redistribute(placements=placements)


def _with_whole_parameters(module: Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    own: Any = {name: item for name, item in module._parameters.items() if hasattr(item, _WHOLE)}
    try:
        for name, item in own.items():
            module._parameters[name] = item.redistribute(placements=vars(item)[_WHOLE])
        return forward(*args, **kwargs)
    finally:
        module._parameters.update(own)


class Shards:
    """The parameters that ZeRO divides during one call."""

    def __init__(self, zero: Zero | None, parameters: Sequence[Tensor]) -> None:
        self._stage, self._restore = (zero.stage, zero.restore) if zero else (0, False)
        self._divided = {item: placements for item in parameters if zero and isinstance(item, DTensor)
                         and item.requires_grad and (placements := _divided(item, zero.shard_min_size))}
        self._gradients: dict[DTensor, Any] = {}
        for parameter, placements in self._divided.items() if self._stage == 3 else ():
            vars(parameter).setdefault(_WHOLE, parameter._placements)
            _lay(parameter, placements)

    def wrappers(self, modules: Iterable[Module]) -> dict[Module, Callable[..., Any]]:
        """For `calling_through`: what gathers the parameters that stay divided."""
        if self._stage != 3 or not self._restore:
            return {}
        return {module: functools.partial(_with_whole_parameters, module) for module in modules
                if any(item in self._divided for item in module.parameters(False))}

    @no_grad()
    def collect(self) -> None:
        """After a backward pass, keep only this rank's share of the gradients."""
        for parameter, placements in self._divided.items() if self._stage == 2 else ():
            if parameter.grad is not None:
                share, parameter.grad = parameter.grad.redistribute(placements=placements).clone(), None
                earlier = self._gradients.get(parameter)
                self._gradients[parameter] = share if earlier is None else earlier + share

    @contextlib.contextmanager
    def updating(self, optimizers: Sequence[Optimizer]) -> Iterator[None]:
        """Within it each parameter is divided, with its gradient and its state, which may have been loaded whole."""
        before = {parameter: parameter._placements for parameter in self._divided}
        for parameter, placements in self._divided.items():
            _lay(parameter, placements)
            if parameter in self._gradients:
                parameter.grad = self._gradients.pop(parameter)
            for state in (item.state[parameter] for item in optimizers if parameter in item.state):
                state.update({key: item.redistribute(placements=placements).clone() for key, item in state.items()
                              if isinstance(item, DTensor) and item.shape == parameter.shape
                              and item._placements != placements})
        try:
            yield
        finally:
            for parameter, placements in before.items():
                parameter.grad = None
                _lay(parameter, placements)
