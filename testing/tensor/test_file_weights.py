"""Weights that are read from a mapped file, as safetensors reads them."""

import numpy as np

import torchshim


def test_a_weight_at_an_odd_place_in_a_file_is_aligned_and_held_in_its_own_shape(tmp_path):
    numbers = np.arange(12, dtype=np.float32)
    (tmp_path / "weights").write_bytes(b"x" + numbers.tobytes())
    part = torchshim.UntypedStorage.from_file(str(tmp_path / "weights"), False, 49)[1:]
    weight = torchshim.asarray(part, dtype=torchshim.uint8).view(torchshim.float32).reshape(3, 4)
    del part
    assert (weight * 2).flatten().tolist() == (numbers * 2).tolist()
    assert weight._storage.direct is weight._layout and weight._storage.value.data.flags.aligned
