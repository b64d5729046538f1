"""Pickling and copying tensors."""
# pylint: disable=missing-function-docstring

import copy
import pickle

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, assert_same, fail_alike
from torchshim._api.pickling import dumps_compactly


class Slotted(torchshim.Tensor):
    """A subclass with both kinds of attribute."""

    __slots__ = ("unit",)


def pickled(item):
    return pickle.loads(pickle.dumps(item))


@pytest.mark.parametrize("duplicate", [pickled, copy.copy, copy.deepcopy])
def test_what_a_copy_keeps_and_shares(duplicate, executor):  # pylint: disable=unused-argument
    def program(torch):
        leaf = torch.arange(12.0).reshape(3, 4).t()[1:].requires_grad_()
        leaf.grad, leaf.note = torch.ones(3, 3), ["kept"]
        parameter = torch.nn.Parameter(torch.ones(2) * 3, requires_grad=False)
        copies = [duplicate(item) for item in (leaf, parameter, torch.ones(0, 2), torch.ones(2).bfloat16().expand(2, 2),
                                               torch.tensor(True))]
        leaf.detach().mul_(2)
        meta = duplicate(torch.ones(4, 4, device="meta")[:, ::2])
        return (copies, [(type(item).__name__, item.stride(), item.storage_offset(), item.grad) for item in copies],
                copies[0].note, copies[0].note is leaf.note, meta.device, meta.shape)

    agree(program)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_views_of_one_storage_stay_so(duplicate):
    base = torchshim.arange(6.0).reshape(2, 3)
    column, whole, raw = duplicate([base[:, 1], base, base.view(torchshim.uint32)])
    column.zero_()
    assert whole.tolist() == [[0, 0, 2], [3, 0, 5]] and raw.tolist()[1][1] == 0 and base[1, 1] == 4


@pytest.mark.parametrize("duplicate", [pickled, copy.copy, copy.deepcopy])
def test_a_subclass_keeps_its_class_and_attributes(duplicate):
    original = Slotted([1.0, 2.0])
    original.unit, original.note = "m", 3  # pylint: disable=attribute-defined-outside-init
    result = duplicate(original)
    assert (type(result), result.unit, result.note, result.tolist()) == (Slotted, "m", 3, [1, 2])


def test_a_copy_does_not_follow_the_array_behind_the_original():
    array = np.arange(6.0).reshape(2, 3)
    tensor, buffers = torchshim.from_numpy(array[:, ::2]), []
    data = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
    copies = [copy.deepcopy(tensor), pickle.loads(data, buffers=buffers)]
    array[:] = 0
    assert [item.tolist() for item in copies] == [[[0, 2], [3, 5]]] * 2


def test_a_batch_cut_from_a_data_set_travels_alone():
    rows = torchshim.arange(100000.0).reshape(-1, 2)
    data = dumps_compactly([rows[7], rows[:3, 1]])
    assert len(data) < 2000 and [item.tolist() for item in pickle.loads(data)] == [[14, 15], [1, 3, 5]]


def test_only_leaves_are_deep_copied():
    fail_alike(lambda torch: copy.deepcopy(torch.ones(1, requires_grad=True) * 2), "takes leaf tensors")
    agree(lambda torch: pickled(torch.ones(1, requires_grad=True) * 2).is_leaf)


def test_an_unpickled_tensor_is_read_without_an_operation():
    result = pickled(torchshim.ones(3, 4).t())
    assert result._storage.direct is result._layout


def test_a_plain_pickle_from_pytorch_loads_under_the_alias():
    data = pickle.dumps(pytorch.arange(4.0)[1:], 2).replace(b"ctorch._utils", b"ctorchshim._utils")
    assert_same(pickle.loads(data.replace(b"ctorch.storage", b"ctorchshim.storage")), pytorch.arange(4.0)[1:])


def test_small_objects():
    agree(lambda torch: [repr(pickled(item)) for item in (torch.float16, torch.device("cuda", 1), torch.Size([2, 3]),
                                                          torch.strided, torch.ones(2).max(0))])
