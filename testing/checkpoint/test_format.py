"""Checkpoints of one process: the format, both ways with PyTorch."""

import collections
import sys
from pathlib import Path

import pytest

import torchshim
from testing.checkpoint.sides import BOTH_WAYS, dcp_of, quietly, way
from testing.oracle import agree, assert_same, pytorch
from testing.processes import run
from torchshim.distributed import checkpoint as dcp
from torchshim.distributed.checkpoint import format_utils
from torchshim.distributed.checkpoint.stateful import Stateful, StatefulT

SAMPLE = Path(__file__).with_name("sample")


def varied(torch, scale=1):
    """Every kind of entry. With `scale=0`, the same structure with other values."""
    grid = torch.arange(24.0).reshape(4, 6) * scale
    return {"model": collections.OrderedDict(
                weight=grid, turned=grid.T, row=grid[1], empty=torch.ones(0, 2), flags=grid > 9,
                count=grid.sum().long(), narrow=grid.bfloat16(), waves=grid * 1j),
            "step": 7 * scale, "nothing": None, "sizes": [1, 2][:2 * scale], "pair": (grid[0].clone(), "text" * scale),
            "groups": [{"lr": 0.5 * scale, "betas": (0.9, scale)}], "mixed": [grid[2] + scale, scale],
            "numbered": {3: {"deep": [[{"flag": bool(scale)}]]}}}


@pytest.mark.parametrize("writer, reader", [*BOTH_WAYS, (torchshim, torchshim)], ids=way)
@pytest.mark.parametrize("single", [True, False])
def test_a_checkpoint_goes_both_ways(writer, reader, single, tmp_path):
    quietly(writer, "save", varied(writer), storage_writer=dcp_of(writer).FileSystemWriter(tmp_path, single))
    state = varied(reader, 0)
    weight = state["model"]["weight"]
    quietly(reader, "load", state, storage_reader=dcp_of(reader).FileSystemReader(tmp_path))
    state["numbered"] = {3: state["numbered"].get("3", state["numbered"][3])}  # PyTorch adds the key as text
    assert state["model"]["weight"] is weight and (len(list(tmp_path.iterdir())) == 2) == single
    assert_same(*((state, varied(pytorch)) if reader is torchshim else (varied(torchshim), state)))


@pytest.mark.parametrize("flatten", [True, False])
def test_the_index_is_pytorchs(flatten, tmp_path):
    def program(torch):
        folder, names = tmp_path / torch.__name__, dcp_of(torch, "metadata")
        quietly(torch, "save", varied(torch), checkpoint_id=folder, planner=dcp_of(torch).DefaultSavePlanner(flatten))
        index = dcp_of(torch).FileSystemReader(folder).read_metadata()
        assert isinstance(index, names.Metadata) and isinstance(index.storage_meta, names.StorageMeta)
        assert index.state_dict_metadata["step"] == names.BytesStorageMetadata()
        assert not flatten or index.state_dict_metadata["model.row"] == names.TensorStorageMetadata(
            names.TensorProperties(), (6,), [names.ChunkStorageMetadata((0,), (6,))])
        assert not flatten or names.MetadataIndex("model.row", [0]) in index.storage_data
        return (repr(index.state_dict_metadata), flatten and index.planner_data, index.version,
                sorted(map(repr, index.storage_data)))

    agree(program)


def test_the_sample_checkpoint_opens(tmp_path):
    """Two ranks of torchshim 0.1 wrote it. Never write it again: it stands for what users have stored."""
    format_utils.dcp_to_torch_save(SAMPLE, tmp_path / "whole.pt")
    grid = pytorch.arange(15.0).reshape(5, 3)
    assert_same(torchshim.load(tmp_path / "whole.pt"), {
        "model": {"rows": grid, "columns": grid.bfloat16(), "copied": pytorch.arange(3)},
        "optimizer": {"state": {"rows": {"step": pytorch.tensor(4.0)}},
                      "param_groups": [{"lr": 0.5, "betas": (0.9, 0.99), "params": ["rows"]}]}, "epoch": 2})


def test_stateful_objects_partial_loads_and_other_dtypes(tmp_path):
    def program(torch):
        model, fresh = torch.nn.BatchNorm1d(2), torch.nn.BatchNorm1d(2).double()
        model(torch.randn(4, 2))
        folder = tmp_path / torch.__name__
        quietly(torch, "save", {"model": model, "extra": torch.ones(2), "unread": 1}, checkpoint_id=folder)
        state = {"model": fresh, "extra": torch.nn.Parameter(torch.zeros(2)), "new": torch.zeros(1)}
        quietly(torch, "load", state, checkpoint_id=folder,
                planner=dcp_of(torch).DefaultLoadPlanner(allow_partial_load=True))
        return state["model"] is fresh, dict(fresh.state_dict()), state["extra"], state["new"]

    agree(program, (1e-6, 1e-6))
    assert isinstance(torchshim.nn.ReLU(), Stateful) and repr(StatefulT) == repr(
        dcp_of(pytorch, "stateful").StatefulT)


def test_meta_tensors_are_replaced_and_state_that_would_be_skipped_is_reported(tmp_path):
    dcp.save({"weight": torchshim.ones(2), "optimizer": {"state": {0: torchshim.ones(1)}}}, checkpoint_id=tmp_path)
    state = {"weight": torchshim.empty(2, device="meta"), "optimizer": {"state": {}}}
    with pytest.warns(UserWarning, match="entries under 'optimizer.state', which are not loaded"):
        dcp.load(state, checkpoint_id=tmp_path)
    assert state["weight"].tolist() == [1, 1]


def test_async_save_takes_the_state_as_it_was_at_the_call(tmp_path):
    state = {"weight": torchshim.zeros(3), "log": []}
    for step in range(3):
        future = dcp.async_save(state, checkpoint_id=tmp_path)
        state["weight"].numpy()[:] += 1
        state["log"].append(step)
    assert list(future.result().state_dict_metadata) == ["weight", "log"]
    dcp.load(state, checkpoint_id=tmp_path)
    assert (state["weight"].tolist(), state["log"]) == ([2, 2, 2], [0, 1])


def test_the_deprecated_spellings(tmp_path):
    with pytest.warns(FutureWarning):
        dcp.save_state_dict({"step": 1}, dcp.FileSystemWriter(tmp_path), no_dist=True)
        dcp.load_state_dict(state := {"step": 0}, dcp.FileSystemReader(tmp_path), no_dist=True)
    assert state == {"step": 1}


def test_conversions_from_and_to_single_files(tmp_path):
    def program(torch):
        utils, stem = dcp_of(torch, "format_utils"), str(tmp_path / torch.__name__)
        torch.save(varied(torch), f"{stem}.pt")
        utils.torch_save_to_dcp(f"{stem}.pt", stem)
        utils.dcp_to_torch_save(stem, f"{stem}.back")
        return dict(sorted(torch.load(f"{stem}.back").items()))

    agree(program)


@pytest.mark.thorough
def test_the_conversion_as_a_command(tmp_path):
    run(sys.executable, "-m", format_utils.__name__, "dcp_to_torch", SAMPLE, tmp_path / "whole.pt")
    assert pytorch.load(tmp_path / "whole.pt")["epoch"] == 2
