"""Sparse tensors in files, pickles and copies."""

import copy
import io
import pickle

import pytest
import torch as pytorch

import torchshim
from testing.oracle import assert_same
from testing.sparse.samples import make, opened

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def contents(torch):
    marked = make(torch, "c")
    marked.note = "kept"
    return [*(make(torch, kind) for kind in "ucrshb"), torch.nn.Parameter(make(torch, "c")), marked,
            make(torch, "r").detach().requires_grad_(), make(torch, "u").to(torch.bfloat16), make(torch, "c").bool(),
            torch.zeros(2, 3, layout=torch.sparse_coo)]


def described(items):
    return opened(items), [item.is_coalesced() for item in items if item.is_sparse], items[7].note, [
        type(item).__name__ for item in items]


def saved(torch, item, **options):
    file = io.BytesIO()
    torch.save(item, file, **options)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("weights_only", [True, False])
def test_files_go_both_ways(weights_only, zipped):
    def passed(writer, reader):
        file = saved(writer, contents(writer), _use_new_zipfile_serialization=zipped)
        return described(reader.load(file, weights_only=weights_only))

    for ours, theirs in ((passed(pytorch, torchshim), passed(torchshim, pytorch)),
                         (passed(torchshim, torchshim), described(contents(pytorch)))):
        assert_same(ours, theirs)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_shares_nothing(duplicate):
    original = contents(torchshim)
    copied = duplicate(original)
    original[0]._values().zero_()
    original[2].col_indices().zero_()
    assert_same(described(copied), described(contents(pytorch)))


def test_map_location_moves_every_part(gpu):
    for kind in "ur":
        loaded = torchshim.load(saved(pytorch, make(pytorch, kind)), map_location=gpu)
        back = torchshim.load(saved(torchshim, loaded), map_location="cpu")
        assert (loaded.device.type, back.device.type) == ("cuda", "cpu")
        assert_same([loaded, back], [make(pytorch, kind)] * 2)
        assert torchshim.load(saved(torchshim, loaded), map_location="meta").layout is loaded.layout


@pytest.mark.parametrize("weights_only", [True, False])
@pytest.mark.parametrize("kind, part, value, message", [
    ("u", "_indices", 3, "index 3"), ("c", "_indices", -1, "index -1"), ("r", "col_indices", 1 << 40, "index 1099"),
    ("s", "ccol_indices", 9, "ccol_indices must start at 0")])
def test_a_bad_index_in_a_file_is_named(kind, part, value, message, weights_only):
    sparse = make(pytorch, kind)
    getattr(sparse, part)()[..., 1] = value
    with pytest.raises((RuntimeError, pickle.UnpicklingError), match=message):
        torchshim.load(saved(pytorch, sparse), weights_only=weights_only)
