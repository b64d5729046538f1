"""safetensors files, in both directions."""

import pytest

from testing.oracle import assert_same


def test_we_write_the_same_bytes_as_pytorch(sides, tmp_path):
    assert sides.ours("tensor_files.save", tmp_path / "ours") == sides.pytorch("tensor_files.save", tmp_path / "theirs")


@pytest.mark.parametrize("case", ["load", "change_after_loading"])
def test_we_read_what_pytorch_wrote(sides, tmp_path, case):
    written = sides.pytorch("tensor_files.save", tmp_path / "file")[0]
    sides.agree(f"tensor_files.{case}", tmp_path / "file", tolerance=(0, 0))
    assert (tmp_path / "file").read_bytes() == written


def test_trained_model_with_tied_weights_goes_both_ways(sides, tmp_path):
    path = str(tmp_path / "model.safetensors")
    ours = sides.ours("tensor_files.save_trained", path)
    assert_same(ours, sides.pytorch("tensor_files.load_trained", path))
    theirs = sides.pytorch("tensor_files.save_trained", path)
    assert_same(sides.ours("tensor_files.load_trained", path), theirs)


def test_shared_and_strided_tensors_are_refused(sides):
    assert sides.agree("tensor_files.refusals") == ["RuntimeError", "ValueError"]
