"""The parts of JAX's private API that the engine uses."""

import types

import jax
import numpy as np

from torchshim._engine.backends.xla import clients, private
from torchshim._ranks.environment import free_port


def test_a_new_client_has_devices_of_its_own():
    own, devices = clients.cpu_device(), private.cpu_devices(3, False)
    assert private.has_started() and len({own, *devices}) == 4
    assert (jax.device_put(np.ones(2), devices[2]) + 1).devices() == {devices[2]}


def test_gpus_are_counted_only_where_jax_would_use_them(monkeypatch):
    monkeypatch.setattr(private.lib, "cuda_versions", types.SimpleNamespace(cuda_device_count=lambda: 4))
    monkeypatch.setattr(private.hardware_utils, "has_visible_nvidia_gpu", lambda: True)
    with monkeypatch.context() as patch:
        patch.setitem(private.xla_bridge._backend_factories, "cuda", None)
        for platforms, count in ((None, 4), ("cuda,cpu", 4), ("cpu", 0)):
            setting = types.SimpleNamespace(value=platforms)
            patch.setattr(private, "config", types.SimpleNamespace(jax_platforms=setting))
            assert private.cuda_device_count() == count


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
