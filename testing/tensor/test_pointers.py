"""`data_ptr()`: what a pointer shows, for how long, and that a model which was saved trains as if it had not been."""

import ctypes
import pickle
import struct
import threading
import types

import numpy as np
import pytest

import torchshim
from testing.oracle import agree


def training(torch):
    """A model, the tensors that a checkpoint holds, and a function that makes a step."""
    model = torch.nn.Sequential(torch.nn.Linear(4, 3, bias=False), torch.nn.BatchNorm1d(3))
    optimizer, inputs = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), torch.randn(5, 4)

    def step():
        optimizer.zero_grad()
        model(inputs).sin().sum().backward()
        optimizer.step()

    step()
    state = [entries["momentum_buffer"] for entries in optimizer.state.values()]
    return model, [*model.state_dict().values(), *state], step


def floats(address, count=12):
    return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), (count,))


def borrowed(tensor):
    """A pointer that a library asked for."""
    return types.FunctionType((lambda item: item.data_ptr()).__code__, {"__name__": "safetensors.torch"})(tensor)


def cuts_of(step):
    torchshim.report(reset=True)
    step()
    return torchshim.report().cuts


def test_a_pointer_shows_live_memory(executor):  # pylint: disable=unused-argument
    def program(torch):
        base = torch.arange(4.0) * 2
        memory = (ctypes.c_float * 4).from_address(base.data_ptr())
        base.add_(1)
        memory[0] = -5
        return (list(memory), base * 1, base[1:].data_ptr() - base.untyped_storage().data_ptr(),
                base.const_data_ptr() == base.data_ptr(), base.clone().data_ptr() == base.data_ptr(),
                torch.ones(0).data_ptr(), torch.ones(2, device="meta").data_ptr())

    agree(program)


def test_a_step_after_a_save_is_cut_as_before(executor):  # pylint: disable=unused-argument
    _, tensors, step = training(torchshim)
    before = cuts_of(step)
    for _ in range(2):
        assert all(floats(borrowed(tensor), 1).size for tensor in tensors)
        assert cuts_of(step) == before
        assert all(tensor._storage.host is None for tensor in tensors)


def test_an_address_outlasts_training_and_each_new_pointer_is_live(executor):  # pylint: disable=unused-argument
    def program(torch):
        model, tensors, step = training(torch)
        addresses, seen = list(map(borrowed, tensors)), []
        for _ in range(2):
            step()
            copy = tensors[0].clone()
            seen += [floats(borrowed(tensors[0])).copy(), copy]
            floats(borrowed(tensors[0]))[1] = 7
        step()
        return (seen, model.state_dict(), addresses == [tensor.data_ptr() for tensor in tensors],
                tensors[0].numpy().ctypes.data == addresses[0])

    agree(program)


class Descriptor(ctypes.Structure):
    _fields_ = [("count", ctypes.c_int), ("data", ctypes.c_void_p)]


@pytest.mark.parametrize("hold, read", [
    (lambda address: address, floats), (lambda address: address + 8, lambda held: floats(held - 8)),
    (floats, lambda held: held), (ctypes.c_void_p, floats), ((ctypes.c_float * 12).from_address, np.ctypeslib.as_array),
    (int, floats), (lambda address: struct.pack("P", address), lambda held: floats(*struct.unpack("P", held))),
    (lambda address: Descriptor(12, address), lambda held: floats(held.data))])
def test_a_pointer_stays_live_through_training_wherever_it_is_kept(hold, read):
    def program(torch):
        model, tensors, step = training(torch)
        borrowed(tensors[0])
        held = hold(tensors[0].data_ptr())
        borrowed(tensors[0])
        step()
        read(held)[0] = 3
        step()
        return read(held).copy(), model.state_dict()

    agree(program)


def test_a_loan_lasts_for_the_thread_that_asked_for_it():
    _, tensors, step = training(torchshim)
    asked, stepped, seen = threading.Event(), threading.Event(), []

    def save():
        address = borrowed(tensors[0])
        asked.set()
        stepped.wait()
        seen.extend(floats(address))

    thread = threading.Thread(target=save)
    thread.start()
    asked.wait()
    try:
        step()
    finally:
        stepped.set()
        thread.join()
    assert seen == tensors[0].flatten().tolist()


def test_a_layer_that_asks_for_a_pointer_keeps_it():
    model, tensors, step = training(torchshim)
    addresses = []
    with model.register_forward_pre_hook(lambda *_: addresses.append(int(tensors[0].data_ptr()))):
        step()
    step()
    assert floats(addresses[0]).tolist() == tensors[0].flatten().tolist()


def test_a_pointer_agrees_with_a_numpy_view_and_pickles_as_a_number():
    tensor = torchshim.ones(3)
    view = tensor.numpy()
    assert view.ctypes.data == tensor.data_ptr() == pickle.loads(pickle.dumps(tensor.data_ptr()))


def test_a_storage_can_grow_and_be_shared_after_a_pointer():
    def program(torch):
        grown, shared = torch.arange(3.0), torch.arange(3.0)
        assert grown.data_ptr() != shared.data_ptr()
        grown.resize_(5000).fill_(2)
        return floats(grown.data_ptr(), 5000).copy(), shared.share_memory_().add_(1), shared.is_shared()

    agree(program)


def test_a_pointer_outlives_a_call():
    def program(torch):
        layer = torch.nn.Linear(4, 3)
        pointer = int(layer.weight.data_ptr())
        layer(torch.ones(4))
        return floats(pointer).copy()

    agree(program)
