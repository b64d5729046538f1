"""torchvision's native operators and two-stage detectors, against plain definitions and against a native build."""

import re

import numpy as np
import pytest

import torchshim
from testing.libraries.native_torchvision import NATIVE, start_native  # pylint: disable=unused-import
from testing.libraries.sides import BARE_RUN, Side
from testing.oracle import TOLERANCES, assert_same

POOLINGS = [("roi_align", {"sampling_ratio": 2}), ("roi_align", {"aligned": True}), ("roi_pool", {}),
            ("ps_roi_align", {"sampling_ratio": 1}), ("ps_roi_align", {}), ("ps_roi_pool", {})]
DEFORMATIONS = [((2, 4, 7, 6), (6, 2, 3, 2), 1, True, 3, {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}),
                ((1, 6, 5, 5), (4, 3, 3, 3), 3, False, 0, {"padding": 1})]


@pytest.fixture(name="agree", params=["definitions", NATIVE])
def agree_fixture(request, sides, native):
    def agree(case, *arguments, dtype="float64", run=None, **keywords):
        keywords.update({} if dtype == "float64" else {"dtype": dtype})
        expected = (native if request.param == "native" else sides.pytorch)(
            f"image_operators.{case}", *arguments, **keywords)
        actual = sides.ours(f"image_operators.{case}", *arguments, **keywords, **({"run": run} if run else {}))
        assert_same(actual, expected, TOLERANCES["float32" if case in ("rotated", "degenerate_regions") else dtype])
        return expected

    return agree


@pytest.mark.parametrize("name, options, run", [
    pytest.param(name, options, run, marks=pytest.mark.thorough if run == "compile" and "ps" in name else ())
    for name, options in POOLINGS for run in ("interpret", "compile")])
def test_pooling_of_regions(agree, name, options, run):
    agree("pooled", name, (2, 12, 11, 14), 13, {"output_size": (3, 2), "spatial_scale": 0.5, **options}, run=run)


@pytest.mark.parametrize("name", ["roi_align", "roi_pool", "ps_roi_align", "ps_roi_pool"])
@pytest.mark.parametrize("shape, count", [((1, 4, 5, 5), 0), ((1, 1024, 20, 24), 50)])
def test_pooling_of_no_regions_and_of_more_than_go_at_once(agree, name, shape, count):
    agree("pooled", name, shape, count, {"output_size": 2, "spatial_scale": 1.0}, dtype="float32")


def test_regions_that_are_empty_inverted_or_outside(agree):
    agree("degenerate_regions")


@pytest.mark.parametrize("count, threshold", [(0, 0.5), (1, 0.5), (700, 0.3), (1100, 0.7), (200, 0.0), (200, -1.0)])
def test_suppression(agree, count, threshold):
    agree("suppressed", count, threshold)


def test_an_overlap_of_just_the_threshold(agree):
    agree("at_the_threshold")


@pytest.mark.parametrize("run", ["interpret", pytest.param("compile", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("arguments", DEFORMATIONS)
def test_deformable_convolution(agree, arguments, run):
    agree("deformed", *arguments, run=run)


def test_rotated_boxes(agree):
    agree("rotated", 30)


@pytest.mark.thorough
@pytest.mark.usefixtures("sides", "gpu")
def test_a_gpu_gives_what_the_cpu_does():
    side = Side(torchshim, BARE_RUN)
    try:
        assert all(item < 1e-5 for item in side("image_operators.on_a_gpu"))
    finally:
        side.stop()


def test_autocast(sides):
    assert all(sides.ours("image_operators.under_autocast"))


@pytest.mark.parametrize("kind", ["MaskRCNN", pytest.param("FasterRCNN", marks=pytest.mark.thorough),
                                  pytest.param("maskrcnn_resnet50_fpn", marks=pytest.mark.thorough)])
def test_a_detector_trains_and_predicts(agree, kind):
    losses, _, predictions = agree("detector", kind, 2)
    assert all(item > 0 for item in losses[-1].values()) and all(len(item["boxes"]) for item in predictions)


@pytest.mark.parametrize("oracle", [NATIVE])
@pytest.mark.parametrize("run", ["interpret", "compile"])
@pytest.mark.parametrize("case, arguments", [
    *(("pooled", (name, (2, 245 if "ps" in name else 256, 100, 168), 1000,
                  {"output_size": 7, "spatial_scale": 0.125, **options}, "float32")) for name, options in POOLINGS),
    ("deformed", ((2, 128, 50, 84), (128, 128, 3, 3), 2, True, 2, {"padding": 1}, "float32"))])
def test_real_sizes(request, sides, oracle, case, arguments, run):
    expected = request.getfixturevalue(oracle)(f"image_operators.{case}", *arguments)
    for ours, theirs in zip(sides.ours(f"image_operators.{case}", *arguments, run), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, 1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("oracle", [NATIVE])
def test_suppression_among_30000_boxes(request, sides, oracle):
    assert_same(*(side("image_operators.suppressed", 30000, 0.7)
                  for side in (sides.ours, request.getfixturevalue(oracle))))


@pytest.mark.parametrize("source, message", [
    ("ops.roi_align(images, rois + 1, 2)", "IndexError.*image 1"),
    ("ops.roi_pool(images, rois / 0, 2)", "IndexError|finite"),
    ("ops.roi_align(images, rois * 1e4, 2)", "RuntimeError.*spatial_scale"),
    ("ops.roi_align(images, rois.double(), 2)", "RuntimeError.*same dtype"),
    ("ops.ps_roi_pool(images, rois, 3)", "RuntimeError.*multiple of 9"),
    ("ops.nms(rois, torch.ones(1), 0.5)", r"RuntimeError.*\(N, 4\)"),
    ("ops.nms(rois[:, 1:], torch.ones(1).double(), 0.5)", "RuntimeError.*one dtype"),
    ("ops.deform_conv2d(images, torch.ones(1, 2, 7, 7), torch.ones(1, 4, 1, 1))", r"RuntimeError.*\[1, 2, 8, 8\]"),
    ("io.read_file('/no/such/file.png')", "RuntimeError.*/no/such/file.png"),
    ("io.decode_image(torch.ones(3))", "RuntimeError.*uint8"),
    ("io.decode_image(torch.ones(0).byte())", "RuntimeError.*0 bytes"),
    ("io.decode_jpeg(io.encode_png(images[0, :3].byte()))", "RuntimeError.*no JPEG"),
    ("io.encode_png(images[0].byte())", r"RuntimeError.*\(3, H, W\)"),
    ("io.encode_png(images[0, :3].byte(), 10)", "RuntimeError.*0 to 9"),
])
def test_bad_input_is_named(sides, source, message):
    assert re.match(message, sides.ours("image_operators.failure", source))
