"""Moving an accelerator to a client of JAX that also has the devices of other processes.

Only such a client can run a collective. It cannot be the first one: a program may well compute before it joins a job.
"""

from __future__ import annotations

import gc
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends import registry
from torchshim._engine.ir.padded import Padded
from torchshim._engine.ir.values import Value
from torchshim._engine.runtime import collectives, programs
from torchshim._engine.runtime.journal import journal_of
from torchshim._engine.runtime.recorder import flush_graph, lock, synchronize

_REASON = "joining a job"


def move_accelerator(name: str, device: Any) -> None:
    """Have an accelerator compute on `device` from now on, and take its values there."""
    synchronize(_REASON)
    with lock:
        backend = registry.accelerator(name)
        moving = {item.name: item for item in registry.accelerators_in_use() if item.device is backend.device}
        for item in moving.values():
            for graph in [graph for graph in journal_of(item).pending if graph.nodes]:
                flush_graph(graph, _REASON)
            journal_of(item).confirm()
        for item in moving.values():
            item.move_to(device)
        for kept in (programs.schedules, programs.waiting):
            for key in [key for key, schedule in kept.items() if schedule.backend.name in moving]:
                del kept[key]
        collectives.forget()
        # Searching once spares every launch a look at where its arrays lie.
        for value in [item for item in gc.get_objects() if type(item) is Value]:  # pylint: disable=unidiomatic-typecheck
            if isinstance(getattr(value, "data", None), (jax.Array, Padded)) and value.spec.device in moving:
                value.data = backend.upload(np.asarray(value.data))
