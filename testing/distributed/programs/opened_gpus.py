"""Prints the GPUs that a process opens, on a stand-in for a host with four. The argument is the program to run.

The devices compute nothing. JAX's own client has those that its setting allows.
"""

import functools
import json
import sys
import types

import jax

import torchshim as torch
from torchshim import distributed as dist
from torchshim._engine.backends import registry
from torchshim._engine.backends.xla import private

opened = []


def gpu(index):
    opened.append(index)
    return types.SimpleNamespace(platform="gpu", local_hardware_id=index)


@functools.cache
def jaxs_own():
    visible = jax.config.read("jax_cuda_visible_devices")
    return [gpu(int(index)) for index in (range(4) if visible == "all" else visible.split(","))]


def local_devices(backend=None, usual=jax.local_devices):
    gpus = jaxs_own()
    return usual(backend=backend) if backend else gpus


def used(index):
    """The number in the hardware, and the name, of the device behind an index."""
    device = registry.accelerator(f"cuda:{index}").native
    return [device.local_hardware_id, registry.name_of(device)]


jax.local_devices, private.cuda_device, private.cuda_device_count = local_devices, gpu, lambda: 4
# pylint: disable-next=eval-used
found = eval(sys.argv[1], {"torch": torch, "jax": jax, "dist": dist, "used": used})
print(json.dumps([found, opened]))
