"""Downloading weights, from file URLs."""

import hashlib

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, submodule


def test_weights_are_checked_cached_and_loaded(tmp_path, monkeypatch):
    pytorch.save({"weight": pytorch.arange(3.0)}, tmp_path / "saved")
    digest = hashlib.sha256((tmp_path / "saved").read_bytes()).hexdigest()
    url = (tmp_path / "saved").rename(tmp_path / f"net-{digest[:8]}.pth").as_uri()
    monkeypatch.setattr(pytorch.hub, "_hub_dir", None)
    monkeypatch.setattr(torchshim.hub._Settings, "folder", None)

    def program(torch):
        default, folder = torch.hub.get_dir(), tmp_path / torch.__name__
        torch.hub.set_dir(folder)
        first = torch.hub.load_state_dict_from_url(url, check_hash=True)
        cached = submodule(torch, "utils.model_zoo").load_url(url.replace(tmp_path.name, "gone"))
        return default, first, cached, [path.name for path in (folder / "checkpoints").iterdir()]

    agree(program)


def test_wrong_hash_leaves_the_previous_file(tmp_path):
    (tmp_path / "source").write_text("new")
    (tmp_path / "target").write_text("old")
    with pytest.raises(RuntimeError, match="invalid hash"):
        torchshim.hub.download_url_to_file((tmp_path / "source").as_uri(), str(tmp_path / "target"), "00")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"source": "new", "target": "old"}
