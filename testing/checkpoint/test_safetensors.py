"""Checkpoints in Hugging Face's format. The files are read and made here as the format's description has it."""

import json
import os
import struct

import pytest

import torchshim as torch
from torchshim.distributed import checkpoint as dcp
from torchshim.distributed.checkpoint import CheckpointException
from torchshim.distributed.checkpoint._consolidate_hf_safetensors import consolidate_safetensors_files
from torchshim.testing import assert_close

FILES = {"flags": 1, "block.weight": 2, "block.count": 2, "empty": 1}


def state_of(scale=1):
    grid = torch.arange(6.0).view(2, 3) * scale
    return {"flags": grid[0] > 0, "block": {"weight": grid.T.bfloat16(), "count": grid.sum().long()},
            "empty": torch.ones(0, 2)}


def loaded(folder):
    dcp.load(state := state_of(0), storage_reader=dcp.HuggingFaceStorageReader(folder))
    return state


def make_file(path, tensors, **notes):
    """`tensors` has each one's type, shape and bytes."""
    header, data = {"__metadata__": notes}, b""
    for name, (kind, shape, contents) in tensors.items():
        header[name] = {"dtype": kind, "shape": shape, "data_offsets": [len(data), len(data := data + contents)]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_the_files_have_hugging_faces_names_and_layout(tmp_path):
    dcp.save(state_of(), storage_writer=dcp.HuggingFaceStorageWriter(tmp_path, FILES))
    first, second, index = sorted(tmp_path.iterdir())
    assert (first.name, index.name) == ("model-00001-of-00002.safetensors", "model.safetensors.index.json")
    assert json.loads(index.read_text()) == {"metadata": {"total_size": 23}, "weight_map": {
        name: (first, second)[number - 1].name for name, number in FILES.items()}}
    (length,), data = struct.unpack_from("<Q", second.read_bytes()), second.read_bytes()[8:]
    header = json.loads(data[:length])
    assert not length % 8 and header.pop("__metadata__")["format"] == "pt"
    assert header == {"block.count": {"dtype": "I64", "shape": [], "data_offsets": [0, 8]},
                      "block.weight": {"dtype": "BF16", "shape": [3, 2], "data_offsets": [8, 20]}}
    assert data[length:] == struct.pack("<q6H", 15, 0, 0x4040, 0x3F80, 0x4080, 0x4000, 0x40A0)
    assert_close(loaded(tmp_path), state_of(), rtol=0, atol=0)


def test_a_new_save_replaces_the_files_of_the_old_and_no_others(tmp_path):
    dcp.save({"other": torch.ones(1)}, storage_writer=dcp.HuggingFaceStorageWriter(tmp_path, {"other": 3}))
    dcp.save(state_of(), storage_writer=dcp.HuggingFaceStorageWriter(tmp_path, FILES, save_distributed=True))
    dcp.async_save(state_of(2), storage_writer=dcp.HuggingFaceStorageWriter(tmp_path)).result()
    assert sorted(os.listdir(tmp_path)) == ["model-00001-of-00001.safetensors", "model-00003-of-00003.safetensors",
                                            "model.safetensors.index.json"]
    assert_close(loaded(tmp_path), state_of(2))


@pytest.mark.parametrize("state, files, message", [
    ({"step": 3}, None, "only tensors"), ({"new": torch.ones(1)}, FILES, "no file for new"),
    ({"waves": torch.ones(1, dtype=torch.complex128)}, None, "no type for 'waves'")])
def test_a_save_that_is_refused_leaves_the_last_one(state, files, message, tmp_path):
    dcp.save(state_of(), storage_writer=dcp.HuggingFaceStorageWriter(tmp_path))
    with pytest.raises(CheckpointException, match=message):
        dcp.save({**state_of(2), **state}, storage_writer=dcp.HuggingFaceStorageWriter(tmp_path, files))
    assert len(os.listdir(tmp_path)) == 2
    assert_close(loaded(tmp_path), state_of())


@pytest.mark.parametrize("damage, message", [
    (lambda path: os.truncate(path, path.stat().st_size - 1), "are missing"),
    (lambda path: path.write_text("version 1 of a pointer to a large file"), "shorter than its header"),
    (lambda path: path.with_stem("copy").write_bytes(path.read_bytes()), "both .* hold"),
    (lambda path: path.unlink(), "no .safetensors file")])
def test_a_damaged_folder_gets_a_clear_error(damage, message, tmp_path):
    dcp.save(state_of(), storage_writer=dcp.HuggingFaceStorageWriter(tmp_path))
    damage(next(tmp_path.glob("*.safetensors")))
    with pytest.raises(CheckpointException, match=message):
        loaded(tmp_path)


def test_boxes_are_joined_and_a_gap_between_them_raises(tmp_path):
    for column in range(3):
        make_file(tmp_path / f"{column}.safetensors", {"grid": ("I16", [2, 1], struct.pack("<2h", column, column + 3))},
                  DCP_SHARDING_INFO=json.dumps({"grid": {"saved_offsets": [0, column]}}))
    consolidate_safetensors_files(tmp_path, tmp_path / "whole", {"grid": 1})
    for folder in (tmp_path, tmp_path / "whole"):
        dcp.load(state := {"grid": torch.zeros(2, 3)}, storage_reader=dcp.HuggingFaceStorageReader(folder))
        assert state["grid"].tolist() == [[0, 1, 2], [3, 4, 5]]
    (tmp_path / "1.safetensors").unlink()
    with pytest.raises(CheckpointException, match="do not make up"):
        consolidate_safetensors_files(tmp_path, tmp_path / "whole", {"grid": 1})
    with pytest.raises(CheckpointException, match="do not make up"):
        dcp.load(state, storage_reader=dcp.HuggingFaceStorageReader(tmp_path))


def test_quantized_weights_are_scaled_block_by_block(tmp_path):
    one, two = b"\x38", b"\x40"  # in float8_e4m3fn
    make_file(tmp_path / "model.safetensors", {
        "a.weight": ("F8_E4M3", [3, 3], one * 8 + two), "a.bias": ("F32", [1], struct.pack("<f", 0.1)),
        "a.weight_scale_inv": ("F32", [2, 2], struct.pack("<4f", 0.5, 3, 5, 257))})
    state = {"a.weight": torch.zeros(3, 3), "a.bias": torch.zeros(1)}
    dcp.load(state, storage_reader=dcp.QuantizedHuggingFaceStorageReader(tmp_path, 1, torch.bfloat16, block_size=2))
    assert state["a.weight"].tolist() == [[0.5, 0.5, 3], [0.5, 0.5, 3], [5, 5, 512]] and state["a.bias"] == 0.1
    with pytest.raises(CheckpointException, match="block_size=128"):
        dcp.load(state, storage_reader=dcp.QuantizedHuggingFaceStorageReader(tmp_path))
