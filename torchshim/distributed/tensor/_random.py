"""Random numbers for global tensors: each rank draws for the whole tensor, from the stream of the first rank."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from torchshim._tensor import devices
from torchshim._tensor.generator import Generator, stream_for
from torchshim._tensor.tensor import host_array, wrap_host
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor._calls import Call

_RATES = ("p", "dropout", "dropout_p")
_ALSO_RANDOM = ("dropout", "rrelu", "gumbel_softmax", "fractional_max_pool", "_lowrank", "lstm", "gru", "rnn_")


@contextlib.contextmanager
def first_stream(group: ProcessGroup, what: str, generator: Generator) -> Iterator[None]:
    """Within the block every rank draws what the group's first does. A rank seeded otherwise then gets its own back."""
    own = generator.get_state()
    words = host_array(own)
    first = group._compute(f"drawing random numbers for {what}", lambda transport: transport.broadcast(words, 0))
    if (first == words).all():
        yield
        return
    generator.set_state(wrap_host(first))
    try:
        yield
    finally:
        generator.set_state(own)


def manual_seed(seed: int, device_mesh: DeviceMesh) -> None:
    """Seed the stream from which DTensors on a mesh draw. Its ranks should all give one seed."""
    if device_mesh.get_coordinate() is None:
        raise RuntimeError(f"rank {device_mesh.get_rank()} is not in the mesh, so it has no stream of that to seed")
    stream_for(devices.resolve(device_mesh.device_type), None).manual_seed(seed)


@functools.cache
def _may_draw(function: Callable[..., Any]) -> bool:
    return bool({"generator", "dropout", "dropout_p"} & inspect.signature(function).parameters.keys()) or any(
        word in function.__name__ for word in _ALSO_RANDOM)


def draws(call: Call) -> bool:
    """Whether a call draws random numbers."""
    if not _may_draw(call.function) or not call.get("training", call.get("train", True)):
        return False
    return "generator" in call.parameters or all(call[name] for name in _RATES if name in call.parameters)


def shared_stream(call: Call) -> contextlib.AbstractContextManager[None]:
    """The block in which a call on DTensors runs."""
    if not draws(call) or call.mesh._coordinate is None or call.tensors[0].is_meta:
        return contextlib.nullcontext()
    return first_stream(call.mesh._whole_group(), call.name,
                        stream_for(call.tensors[0]._layout.spec.device, call.get("generator")))
