"""Transforms, data sets, drawing, operators and training aids of torchvision and timm."""

import numpy as np
import pytest

from testing.libraries.transform_table import CASES, ROUNDED
from testing.oracle import assert_same, to_numpy

OPTIMIZERS = """adamw lamb lars lion adabelief adafactor adafactorbv adamp sgdp adan adopt laprop madgrad mars nadamw
    novograd rmsproptf sgdw lookahead_adam cadamw muon kron""".split()


@pytest.fixture(name="folder")
def write_folder(sides, tmp_path):
    sides.pytorch("image_tools.write_folder", tmp_path)
    return str(tmp_path)


@pytest.mark.parametrize("version, source, kind", CASES)
def test_transform(sides, version, source, kind):
    sides.agree("image_transforms.apply", version, source, kind, 3)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("source", ROUNDED)
def test_policy_differs_only_where_the_last_bit_of_a_float_picks_the_level(sides, version, source):
    for ours, theirs in zip(*sides.both("image_transforms.apply", version, source, "uint8", 3), strict=True):
        distance = np.abs(to_numpy(ours[2]).astype(int) - to_numpy(theirs[2]))
        assert distance.max() <= 1 and distance.mean() < 0.005


def test_mixup_and_cutmix_keep_the_pixels_of_a_batch(sides):
    """Their Beta draws are not PyTorch's, so what is compared is what holds for every draw."""
    sides.agree("image_transforms.mixed_batches")


def test_tv_tensors_keep_their_class_where_they_do_on_pytorch(sides):
    sides.agree("image_transforms.subclass_rules")


@pytest.mark.parametrize("version, workers", [(1, 0), (1, 2), (2, 2)])
def test_image_folder_through_a_loader(sides, folder, version, workers):
    sides.agree("image_tools.folder_batches", folder, version, workers)


@pytest.mark.thorough
def test_image_folder_through_spawned_workers(sides, folder):
    """PyTorch's side forks, since torchvision does not import in a fresh process beside its CPU build."""
    assert_same(sides.ours("image_tools.folder_batches", folder, 2, 1, "spawn"),
                sides.pytorch("image_tools.folder_batches", folder, 2, 1))


def test_timms_loader(sides, folder):
    sides.agree("image_tools.timm_batches", folder)


def test_save_image(sides, tmp_path):
    assert_same(sides.ours("image_tools.saved_image", tmp_path / "ours.png"),
                sides.pytorch("image_tools.saved_image", tmp_path / "theirs.png"))


def test_drawing(sides):
    sides.agree("image_tools.drawings")


def test_box_operators(sides):
    sides.agree("image_tools.python_operators")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_with_timms_optimizers(sides, name):
    sides.agree("image_tools.timm_training", name)
