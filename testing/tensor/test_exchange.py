"""Sharing memory with NumPy, JAX, DLPack and buffers."""
# pylint: disable=missing-function-docstring

import array
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, fail_alike, submodule
from torchshim._api import exchange
from torchshim._engine.runtime import policy


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64", "bool", "complex64", "float8_e5m2"])
@pytest.mark.parametrize("capsule", [False, True])
@pytest.mark.parametrize("giver, taker", [(pytorch, torchshim), (torchshim, pytorch), (torchshim, torchshim)])
def test_dlpack_shares_memory(giver, taker, capsule, dtype):
    source = giver.arange(12.0).to(getattr(giver, dtype)).reshape(3, 4).t()[1:]
    shared = submodule(taker, "utils.dlpack").from_dlpack(submodule(giver, "utils.dlpack").to_dlpack(source) if capsule
                                                          else source)
    assert (str(shared.dtype), shared.stride(), shared.tolist()) == (str(source.dtype), (1, 4), source.tolist())
    shared[0].zero_()
    source[1].zero_()
    expected = source.tolist()
    del source
    gc.collect(1)  # the oldest generation takes seconds, after the tests of the operators
    assert shared.tolist() == expected and expected[:2] == [[0] * 3] * 2


def test_dlpack_with_numpy_and_its_refusals():
    def program(torch):
        source, tensor = np.arange(3.0), torch.ones(2)
        shared, copied = torch.from_dlpack(source), torch.from_dlpack(source, copy=True)
        source[0] = 5
        seen = np.from_dlpack(tensor)
        tensor += 1
        kinds = submodule(torch, "utils.dlpack").DLDeviceType
        return shared, copied, seen, tensor.__dlpack_device__() == (kinds.kDLCPU, 0)

    def twice(torch):
        capsule = torch.to_dlpack(torch.ones(1))
        return torch.from_dlpack(capsule), torch.from_dlpack(capsule)

    agree(program)
    fail_alike(twice, "only once")
    fail_alike(lambda torch: np.from_dlpack(torch.ones(1, requires_grad=True)))


def test_jax_arrays_cross_without_a_copy_and_never_change():
    source = jnp.arange(64.0)
    tensor = torchshim.from_jax(source)
    assert torchshim.to_jax(tensor).unsafe_buffer_pointer() == source.unsafe_buffer_pointer()
    with policy.using_executor("compile"):
        seen = []
        for _ in range(3):
            seen.append(torchshim.to_jax(tensor.add_(1)))
        assert seen[-1].unsafe_buffer_pointer() == torchshim.to_jax(tensor).unsafe_buffer_pointer()
    assert [float(item[0]) for item in (source, *seen)] == [0, 1, 2, 3]
    assert torchshim.from_dlpack(source).zero_().sum() == 0 and source[1] == 1
    assert torchshim.to_jax(torchshim.tensor([[2 ** 40, 1]]).t()).tolist() == [[2 ** 40], [1]]
    assert jnp.from_dlpack(torchshim.ones(2, dtype=torchshim.bfloat16)).tolist() == [1, 1]
    with pytest.raises(TypeError, match="outside jit"):
        jax.make_jaxpr(torchshim.from_jax)(source)


def test_frombuffer():
    def program(torch):
        numbers = array.array("i", [1, 2, 3, 4])
        shared = torch.frombuffer(numbers, dtype=torch.int32, count=2, offset=4)
        shared[0], numbers[2] = -1, -2
        return shared, list(numbers), torch.frombuffer(b"\x01\x02", dtype=torch.uint8), torch.frombuffer(
            bytearray(8), dtype=torch.float32, requires_grad=True)

    agree(program)
    for data, options in ((b"", {}), (b"123", {}), (b"1234", {"count": 3}), (b"1234", {"offset": 4}), ([1], {}),
                          (b"1234", {"count": 0})):
        fail_alike(lambda torch, data=data, options=options: torch.frombuffer(data, dtype=torch.int16, **options))


def test_asarray():
    def program(torch):
        source, leaf = np.arange(3.0), torch.ones(2, requires_grad=True)
        results = [torch.asarray(source), torch.asarray(source, copy=True), torch.asarray(source, dtype=torch.float32)]
        source[0] = 7
        return (results, torch.asarray([[1, 2]]), torch.asarray(np.float64(2)), torch.asarray(3.0, requires_grad=True),
                torch.asarray(leaf) is leaf, torch.asarray(leaf, copy=True),
                torch.asarray(leaf * 2, dtype=torch.double),
                torch.asarray(bytearray(8)), torch.asarray(bytearray(8), dtype=torch.int16))

    agree(program)
    fail_alike(lambda torch: torch.asarray([1], copy=False))
    fail_alike(lambda torch: torch.asarray(torch.ones(1), dtype=torch.long, copy=False))


def test_numpy_functions_give_tensors():
    agree(lambda torch: (np.exp(torch.ones(2)), np.isnan(torch.ones(2)), np.sqrt(torch.tensor(4.0)),
                         np.asarray(torch.ones(2), np.int8), np.float32(2) * torch.ones(2)))


def test_python_functions_on_elements():
    def program(torch):
        grid = torch.arange(6.0).reshape(2, 3)
        grid.t()[1:].apply_(lambda item: item * item)
        return (grid, reversed(grid), reversed(grid[0, 0]), grid.clone().map_(torch.ones(3), max),
                grid.clone().map2_(torch.ones(3), torch.ones(2, 1), lambda *items: sum(items)))

    agree(program)
    fail_alike(lambda torch: torch.ones(1, requires_grad=True).apply_(abs))
    fail_alike(lambda torch: torch.ones(1).apply_(str))


def test_to_jax_refuses_to_drop_a_gradient():
    weight = torchshim.ones(2, requires_grad=True)
    for tensor in (weight, weight * 2, weight[:1]):
        with pytest.raises(RuntimeError, match="detach"):
            torchshim.to_jax(tensor)
    with torchshim.no_grad():
        assert torchshim.to_jax(weight).tolist() == torchshim.to_jax(weight.detach()).tolist() == [1, 1]


@pytest.mark.parametrize("packed", [lambda source: source, lambda source: source.__dlpack__(),
                                    lambda source: source.__dlpack__(max_version=(1, 0))])
def test_dlpack_from_an_accelerator_is_copied_whatever_its_version(monkeypatch, packed):
    monkeypatch.setattr(exchange, "_HOSTS", ())  # so that NumPy stands in for a library on a GPU
    memory = np.empty(16)
    source = memory[-memory.ctypes.data % 64 // 8:][:6].reshape(2, 3)  # aligned, so that JAX need not copy it
    source.flat = range(6)
    tensor = torchshim.from_dlpack(packed(source))
    source[:] = 0
    assert tensor.dtype is torchshim.float64 and tensor.tolist() == [[0, 1, 2], [3, 4, 5]]
