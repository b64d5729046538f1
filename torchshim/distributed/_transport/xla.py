"""The `xla` transport: `psum` and its kin under `shard_map`, on a mesh with one device per rank.

Each mesh has a CPU client of its own. `jax.distributed.initialize` would have to run before any computation, could
not run twice, and its coordinator would abort a rank that outlives the others. Ours stops once the ranks are connected.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from torchshim import _engine
from torchshim._ranks.environment import free_port
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed._transport.base import BYTE, Transport, aligned

_AXIS = "ranks"
_SETUP_SECONDS = 300
_WORD = np.dtype(np.int32)
_SMALLEST, _LARGEST_PADDED = 1 << 8, 1 << 16
_BODIES: dict[str, Callable[[Any], Any]] = {
    "SUM": lambda block: lax.psum(block, _AXIS),
    "MIN": lambda block: lax.pmin(block, _AXIS),
    "MAX": lambda block: lax.pmax(block, _AXIS),
    "sum and scatter": lambda block: lax.psum_scatter(block, _AXIS, tiled=True),
    "gather": lambda block: lax.all_gather(block, _AXIS, tiled=True),
    "exchange": lambda block: lax.all_to_all(block, _AXIS, 0, 0, tiled=True),
}
_FOLDS: dict[str, np.ufunc] = {"PRODUCT": np.multiply, "BAND": np.bitwise_and, "BOR": np.bitwise_or,
                               "BXOR": np.bitwise_xor}

# Never freed: XLA keeps a client's connections for the life of the process. A group that is made again finds its mesh.
_meshes: dict[tuple[str, ...], NamedSharding] = {}


@functools.lru_cache(maxsize=512)
def _program(sharding: NamedSharding, body: str, count: int, dtype: np.dtype) -> Any:
    function = jax.shard_map(_BODIES[body], mesh=sharding.mesh, in_specs=sharding.spec, out_specs=sharding.spec,
                             check_vma=False)
    whole = jax.ShapeDtypeStruct((sharding.mesh.size * count,), dtype, sharding=sharding)
    return jax.jit(function).lower(whole).compile()


def _padded(rows: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Rows of up to `count` elements, end to end. Small ones grow to a power of 4, so that few programs serve all."""
    width = count if count > _LARGEST_PADDED else max(_SMALLEST, 4 ** (((count - 1).bit_length() + 1) // 2))
    if len(rows) == 1 and rows[0].size == width:
        return rows[0]
    result = aligned(len(rows) * width, rows[0].dtype)
    for target, row in zip(result.reshape(len(rows), width), rows):
        target[:row.size], target[row.size:] = row, 0
    return result


class XlaTransport(Transport):
    """XLA's collectives between processes."""

    @property  # not cached_property, whose lock in Python 3.11 would make all groups wait for one that is connecting
    def _sharding(self) -> NamedSharding:
        key = (self.name, *(self.job.cards[rank].process for rank in self.ranks))
        if key not in _meshes:
            _meshes[key] = self._connect()
        return _meshes[key]

    def _connect(self) -> NamedSharding:
        _engine.require_xla("The xla backend")
        host, topic, service = self.job.cards[self.job.rank].address, f"mesh {self.name}", None
        address = f"{f'[{host}]' if ':' in host else host}:{free_port(host)}"
        if self.index == 0:
            service = _engine.coordinator(address, self.size, _SETUP_SECONDS)
        meet = functools.partial(self.job.exchange, self.ranks, topic, what="connecting", seconds=_SETUP_SECONDS)
        address = meet(address)[0]
        # gRPC would send even this connection to a web proxy.
        os.environ["no_grpc_proxy"] = ",".join(filter(None, [
            address.rpartition(":")[0].strip("[]"), os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")]))
        members, link = _engine.joined_cpu_devices(address, self.index, self.size, host, _SETUP_SECONDS)
        mesh = Mesh(np.array(members), (_AXIS,))
        sharding = NamedSharding(mesh, PartitionSpec(_AXIS))
        self._launch(sharding, "SUM", np.zeros(_SMALLEST, _WORD))  # the first collective makes the connections
        link.shutdown()
        meet(None)
        if service is not None:
            service.shutdown()
        return sharding

    def _launch(self, sharding: NamedSharding, body: str, array: np.ndarray) -> np.ndarray:
        with jax.enable_x64(True):
            program = _program(sharding, body, array.size, array.dtype)
            local = jax.device_put(array, sharding.mesh.devices[self.index])
            whole = jax.make_array_from_single_device_arrays((self.size * array.size,), sharding, [local])
            try:
                return np.asarray(program(whole).addressable_data(0))
            except (jax.errors.JaxRuntimeError, ValueError) as error:
                text = str(error)
        time.sleep(1.2)  # if a rank has died, the news of that gives a better message
        self.job.check_failures("a collective")
        raise DistBackendError(f"an XLA collective failed on rank {self.job.rank}: {text}")

    def _run(self, body: str, rows: Sequence[np.ndarray], count: int) -> np.ndarray:
        return self._launch(self._sharding, body, _padded(rows, count))

    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        if op in _BODIES:
            return self._run(op, [array], array.size)[:array.size]
        rows = np.ascontiguousarray(self.all_gather(array.view(BYTE))).view(array.dtype)
        with np.errstate(all="ignore"):
            return _FOLDS[op].reduce(rows, dtype=array.dtype)

    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        count = array.size // self.size
        if op == "SUM":
            return self._run("sum and scatter", list(array.reshape(self.size, count)), count)[:count]
        return self.all_reduce(array, op)[self.index * count:][:count].copy()

    def broadcast(self, data: np.ndarray, root: int) -> np.ndarray:
        words = np.zeros(-(-data.size // _WORD.itemsize), _WORD)  # a sum of integers keeps every bit
        if root == self.index:
            words.view(BYTE)[:data.size] = data
        return self.all_reduce(words, "SUM").view(BYTE)[:data.size]

    def all_gather(self, data: np.ndarray) -> np.ndarray:
        return self._run("gather", [data], data.size).reshape(self.size, -1)[:, :data.size]

    def all_to_all(self, parts: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        count = int(sizes.max())
        if (sizes[sizes > 0] < count).any():  # uneven parts keep changing, and each new width is a compilation
            count += -count % (1 << max(0, count.bit_length() - 3))
        rows = self._run("exchange", parts, count).reshape(self.size, -1)
        return [row[:size].copy() for row, size in zip(rows, sizes[:, self.index])]
