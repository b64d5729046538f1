"""Every use of JAX's private API, so that a new release breaks one module and its test."""

# pylint: disable=c-extension-no-member

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from jax._src import config, hardware_utils, lib, mesh, sharding_impls, xla_bridge
from jax._src.interpreters import pxla
from jax._src.lib import _jax, xla_client

_NEVER = 10 ** 8  # seconds. A missed heartbeat would abort the other processes, which may want to save their work.


def has_started() -> bool:
    """Whether JAX has made its clients, and with them its threads."""
    return xla_bridge.backends_are_initialized()


@contextlib.contextmanager
def without_mesh() -> Iterator[None]:
    """Leave the mesh that the user has set, which our own devices need not match. `set_mesh` cannot within a trace."""
    with (sharding_impls._internal_use_concrete_mesh(mesh.empty_concrete_mesh),
          mesh.use_abstract_mesh(mesh.empty_abstract_mesh)):
        yield


def forget_lowerings() -> None:
    """From JAX 0.11 on, `keep_unused` makes a weak cache hold its own keys, and with them every executable."""
    pxla._dce_jaxpr.cache_clear()


def leave_collections() -> None:
    """Each of Python's collections takes a lock of JAX, which after a fork a thread that is gone may hold."""
    gc.callbacks[:] = [item for item in gc.callbacks if item is not lib._xla_gc_callback]


def cpu_devices(count: int, asynchronous: bool) -> list[Any]:
    """The devices of a new CPU client."""
    client: Any = xla_client.make_cpu_client(asynchronous=asynchronous, num_devices=count)
    return client.devices()


def cuda_device_count() -> int:
    """How many GPUs JAX's client for CUDA would have, if it is to be the default one. This opens none."""
    xla_bridge._discover_and_register_pjrt_plugins()
    first = (config.jax_platforms.value or "cuda").partition(",")[0]
    usable = first in ("cuda", "gpu") and "cuda" in xla_bridge._backend_factories
    if not (usable and lib.cuda_versions and hardware_utils.has_visible_nvidia_gpu()):
        return 0
    try:
        return lib.cuda_versions.cuda_device_count()
    except RuntimeError:  # JAX says why when it starts
        return 0


def cuda_device(index: int) -> Any:
    """One GPU, in a new client that opens no other."""
    options = {**xla_client.generate_pjrt_gpu_plugin_options(), "visible_devices": [index]}
    return xla_client.make_c_api_client("cuda", options).devices()[0]


def coordinator(address: str, size: int) -> Any:
    """The service through which so many processes connect. It listens on `address` alone."""
    return _jax.get_distributed_runtime_service(address, size, heartbeat_timeout=_NEVER)


def link_to(address: str, index: int, seconds: int) -> Any:
    """A process's link to a coordinator, once all have connected. It aborts the process if its connection ever ends."""
    link = _jax.get_distributed_runtime_client(address, index, init_timeout=seconds, heartbeat_timeout=_NEVER,
                                               shutdown_on_destruction=False)
    link.connect()
    return link


def joined_cpu_client(link: Any, index: int, size: int, host: str) -> Any:
    """A client with one CPU device for each process of a coordinator. Gloo listens on `host`."""
    return xla_client.make_cpu_client(asynchronous=False, distributed_client=link, node_id=index, num_nodes=size,
                                      num_devices=1, collectives=_jax.make_gloo_tcp_collectives(link, hostname=host))


def joined_gpu_client(link: Any, index: int, size: int, device: Any) -> Any:
    """A client with one GPU for each process of a coordinator. It opens only `device`."""
    plugin = next((name for name, client in xla_bridge.backends().items() if client is device.client), "cuda")
    options = {**xla_client.generate_pjrt_gpu_plugin_options(), "node_id": index, "num_nodes": size,
               "visible_devices": [device.local_hardware_id], **({"platform_name": "ROCM"} if plugin == "rocm" else {})}
    return xla_client.make_c_api_client(plugin, options, link)


def run_own_part(compiled: Any, arrays: list[Any]) -> list[Any]:
    """Run a program of a mesh on this process's arrays, without making a global array of each argument and result."""
    results = compiled.runtime_executable().execute_sharded(arrays).disassemble_into_single_device_arrays()
    return [shards[0] for shards in results]
