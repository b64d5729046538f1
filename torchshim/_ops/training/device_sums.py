"""Adding tensors that lie on different devices of one process, with `psum` under `shard_map`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from torchshim._engine.backends import registry
from torchshim._engine.backends.xla import clients, private
from torchshim._engine.ir.values import CPU, Value
from torchshim._engine.runtime import transfers
from torchshim._tensor.tensor import Tensor, value_of, wrap, wrap_host

_AXIS = "devices"
_REASON = "a sum over devices"


@functools.cache
def _stand_ins(count: int) -> list[Any]:
    """Distinct CPU devices for a mesh. Virtual GPUs all compute on one, and JAX's own client cannot grow."""
    clients.require_xla("A sum over devices")
    return private.cpu_devices(count, False)


@functools.cache
def _program(members: tuple[Any, ...]) -> tuple[NamedSharding, Any]:
    sharding = NamedSharding(Mesh(np.array(members), (_AXIS,)), PartitionSpec(_AXIS))
    return sharding, jax.jit(jax.shard_map(lambda block: lax.psum(block, _AXIS), mesh=sharding.mesh,
                                           in_specs=sharding.spec, out_specs=PartitionSpec()))


def sum_over_devices(flats: Sequence[Tensor]) -> Tensor:
    """The sum of vectors of one size and dtype, each on a device of its own. It lies with the first, off the tape."""
    spec, names = flats[0]._layout.spec, [item._layout.spec.device for item in flats]
    if len(flats) == 1 or not spec.size:
        return flats[0]
    members = [registry.HOST.device if name == CPU else registry.accelerator(name).native for name in names]
    on_host = any(registry.name_of(device) == CPU or device.client is not members[0].client for device in members)
    members = _stand_ins(len(names)) if on_host else members
    sharding, program = _program(tuple(members))
    read = transfers.to_host if on_host else transfers.to_jax
    arrays = [read(value_of(item), _REASON) for item in flats]
    with jax.enable_x64(True):
        whole = jax.make_array_from_single_device_arrays((len(flats) * spec.size,), sharding,
                                                         list(map(jax.device_put, arrays, members)))
        total = next(shard.data for shard in program(whole).addressable_shards if shard.device == members[0])
    if on_host:
        return wrap_host(np.asarray(total), spec.device)
    return wrap(Value(spec, registry.accelerator(spec.device).from_jax(total)))
