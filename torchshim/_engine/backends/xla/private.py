"""Every use of JAX's private API, so that a new release breaks one module and its test."""

# pylint: disable=c-extension-no-member

from __future__ import annotations

from typing import Any

from jax._src import xla_bridge
from jax._src.interpreters import pxla
from jax._src.lib import _jax, xla_client


def has_started() -> bool:
    """Whether JAX has made its clients, and with them its threads."""
    return xla_bridge.backends_are_initialized()


def forget_lowerings() -> None:
    """From JAX 0.11 on, `keep_unused` makes a weak cache hold its own keys, and with them every executable."""
    pxla._dce_jaxpr.cache_clear()


def cpu_devices(count: int, asynchronous: bool) -> list[Any]:
    """The devices of a new CPU client."""
    client: Any = xla_client.make_cpu_client(asynchronous=asynchronous, num_devices=count)
    return client.devices()


def coordinator(address: str, size: int, seconds: int) -> Any:
    """The service through which so many processes connect. It listens on `address` alone, until its `shutdown`."""
    return _jax.get_distributed_runtime_service(address, size, heartbeat_timeout=seconds)


def joined_cpu_devices(address: str, index: int, size: int, host: str, seconds: int) -> tuple[list[Any], Any]:
    """One CPU device for each process of a coordinator, in order, and this process's link to the coordinator."""
    link = _jax.get_distributed_runtime_client(address, index, init_timeout=seconds, heartbeat_timeout=seconds,
                                               shutdown_on_destruction=False)
    link.connect()
    client: Any = xla_client.make_cpu_client(
        asynchronous=False, distributed_client=link, node_id=index, num_nodes=size, num_devices=1,
        collectives=_jax.make_gloo_tcp_collectives(link, hostname=host))
    return sorted(client.devices(), key=lambda device: device.process_index), link
