"""The parts of JAX's private API that the engine uses."""

import jax
import numpy as np

from torchshim._engine.backends.xla import clients, private
from torchshim._ranks.environment import free_port


def test_a_new_client_has_devices_of_its_own():
    own, devices = clients.cpu_device(), private.cpu_devices(3, False)
    assert private.has_started() and len({own, *devices}) == 4
    assert (jax.device_put(np.ones(2), devices[2]) + 1).devices() == {devices[2]}


def test_a_process_joins_a_coordinator(monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    address = f"127.0.0.1:{free_port('127.0.0.1')}"
    service = private.coordinator(address, 1)
    link = private.link_to(address, 0, 30)
    (device,) = private.joined_cpu_client(link, 0, 1, "127.0.0.1").devices()
    link.shutdown()
    service.shutdown()
    array = jax.device_put(np.ones(2), device)
    assert private.run_own_part(jax.jit(lambda item: item.sum()).lower(array).compile(), [array]) == [2]
