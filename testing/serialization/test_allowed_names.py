"""Files that `weights_only` must open: whole models with their classes allowed, and the tensors of other devices."""
# pylint: disable=missing-function-docstring

import collections
import pickle
from pathlib import Path

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, assert_same, pytorch
from testing.serialization.test_failures import Calls, with_pickle
from testing.serialization.test_round_trips import saved

RELEASED = Path(__file__).with_name("sample")  # `model` from the seed 0, as the first release saved it


def model(torch):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Embedding(5, 4), torch.nn.LSTM(4, 3))


def classes(torch):
    return [torch.nn.Sequential, torch.nn.Embedding, torch.nn.LSTM]


def assert_is_the_model(found):
    assert_same(found(torchshim.arange(5)), model(pytorch)(pytorch.arange(5)))


def test_a_whole_model_loads_with_its_classes_allowed():
    with torchshim.serialization.safe_globals(classes(torchshim)):
        assert_is_the_model(torchshim.load(saved(torchshim, model(torchshim))))
    with pytorch.serialization.safe_globals(classes(pytorch)):
        assert pytorch.load(saved(torchshim, model(torchshim)))[1].hidden_size == 3


@pytest.mark.parametrize("name", ["zip.pt", "stream.pt", "protocol4.pt"])
def test_a_released_whole_model_loads(name):
    assert_is_the_model(torchshim.load(RELEASED / name, weights_only=False))
    with torchshim.serialization.safe_globals(classes(torchshim)):
        found = torchshim.load(RELEASED / name)
    assert_is_the_model(found)
    assert not vars(found._forward_hooks)
    assert torchshim.serialization.get_unsafe_globals_in_checkpoint(RELEASED / name) == sorted(
        f"{kind.__module__}.{kind.__name__}" for kind in classes(pytorch))


def test_annotations_are_refused_elsewhere():
    for item in (list[int], [collections.OrderedDict[int, int](), list[int]], {"__orig_class__": list[int]}):
        with pytest.raises(pickle.UnpicklingError, match="Weights only"):
            torchshim.load(saved(torchshim, item))


def test_allowed_things_are_found_under_their_other_names():
    with torchshim.serialization.safe_globals([torchshim.nn.functional.gelu, int, range]):
        assert torchshim.load(saved(pytorch, [pytorch.nn.functional.gelu, int, range(2)])) == [
            torchshim.nn.functional.gelu, int, range(2)]


def saved_on_xla():
    return with_pickle(lambda data: data[:2] + b"ctorch._utils\n_rebuild_device_tensor_from_cpu_tensor\n(" + data[2:-1]
                       + b"ctorch\nfloat64\nX\x05\x00\x00\x00xla:0\x88tR.", torchshim.arange(4.0))


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("map_location", ["cpu", {"xla:0": "cpu"}])
def test_a_tensor_saved_on_xla_loads_where_it_is_mapped(map_location, weights_only):
    agree(lambda torch: torch.load(saved_on_xla(), map_location, weights_only=weights_only))


def test_other_ways_to_load_a_tensor_saved_on_xla():
    assert torchshim.load(saved_on_xla(), lambda storage, _: storage).tolist() == [0, 1, 2, 3]
    with pytest.raises(RuntimeError, match="^Attempting .* 'xla:0', which is not there. Pass map_location"):
        torchshim.load(saved_on_xla())
    older = Calls(pytorch._utils._rebuild_device_tensor_from_numpy, np.arange(3.0), pytorch.float32, "xla:0", False)
    agree(lambda torch: torch.load(saved(pytorch, older), "cpu", weights_only=False))


def test_a_released_file_that_names_private_modules_loads():
    dist = torchshim.distributed
    layer, scaled, report, kind, group = torchshim.load(RELEASED / "private.pt", weights_only=False)
    assert layer.op is dist.ReduceOp.AVG and scaled == dist.ReduceOp.PREMUL_SUM(2) and group is dist.group
    assert report.compiles == report.launches == 0 and kind is torchshim.utils.dlpack.DLDeviceType.kDLCPU
    with torchshim.serialization.safe_globals([dist.ReduceOp]):
        assert torchshim.load(RELEASED / "reduce_op.pt") == {"op": dist.ReduceOp.MAX}


def test_a_released_plain_pickle_loads():
    whole, halves, storage, generator, meta = pickle.loads((RELEASED / "plain.pickle").read_bytes())
    assert_is_the_model(whole)
    assert halves.dtype is torchshim.bfloat16 and halves.tolist() == [1, 1] and storage.tolist() == [0, 1, 2]
    assert_same(torchshim.rand(3, generator=generator), pytorch.rand(3, generator=pytorch.Generator().manual_seed(5)))
    assert meta.is_meta and meta.shape == (2,)
