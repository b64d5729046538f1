"""`activation_checkpointing`: a checkpoint whose second run leaves no trace outside the module."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor import _transfers
from torchshim.nn.graph._modules import settings
from torchshim.nn.modules.module import Module
from torchshim.utils.checkpoint import checkpoint


class _SecondRun(contextlib.ExitStack):
    """Within it the module works on copies of its buffers, and its moves bring what they brought in the first run.

    A stage usually begins with `to_global`. Asking the stage before for that again would keep the two in lockstep.
    """

    def __init__(self, module: Module, arrivals: Sequence[Sequence[Tensor]]) -> None:
        super().__init__()
        self._module, self._arrivals = module, arrivals

    def __enter__(self) -> _SecondRun:
        for table in (item._buffers for item in self._module.modules()):
            self.callback(table.update, dict(table))
            table.update({name: item.clone() for name, item in table.items() if item is not None})
        if self._arrivals:
            arrivals = iter(self._arrivals)
            self.enter_context(_transfers.carried_by(lambda *_: next(arrivals)))
        return self


def _checkpointed(module: Module, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    carry: Any = _transfers._carrier.carry
    arrivals: list[Sequence[Tensor]] = []

    def carry_and_keep(*move: Any) -> Sequence[Tensor]:
        arrivals.append(carry(*move))
        return arrivals[-1]

    first = contextlib.nullcontext() if carry is None else _transfers.carried_by(carry_and_keep)
    return checkpoint(lambda given, named: forward(*given, **named), args, kwargs, use_reentrant=False,
                      context_fn=lambda: (first, _SecondRun(module, arrivals)))


def recomputing(modules: Iterable[Module]) -> dict[Module, Callable[..., Any]]:
    """For `calling_through`: a checkpoint around each module that asks for one."""
    return {module: functools.partial(_checkpointed, module) for module in modules
            if module in settings and settings[module].activation_checkpointing}
