"""Reading and decoding records in one process."""

import copy
import io
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image

import torchshim as flow
from testing.ofrecord import IDS, SAMPLE
from torchshim import nn


def ids(reader, batches):
    """The ids of the next records."""
    return [item for _ in range(batches) for item in nn.OfrecordRawDecoder("id", (), flow.int32)(reader()).tolist()]


def first_two():
    return nn.OFRecordReader(SAMPLE, 2, 4)()


def pictures():
    return nn.OFRecordImageDecoder("encoded", "RGB")(first_two())


def write_picture(folder, content):
    """A part with one record, whose feature "p" is a picture file."""

    def field(number, body):
        return bytes([number << 3 | 2, len(body) & 127 | 128, len(body) >> 7]) + body

    record = field(1, field(1, b"p") + field(2, field(1, field(1, content))))
    (folder / "part-0").write_bytes(len(record).to_bytes(8, "little") + record)


def test_the_parts_come_in_order_without_end():
    assert ids(nn.OfrecordReader(str(SAMPLE), 3, 4), 8) == IDS * 3
    assert ids(nn.OFRecordReader(SAMPLE, 7), 1) == [0, 1, 2, 0, 1, 2, 0]


def test_each_epoch_has_every_record_once():
    epochs = np.reshape(ids(nn.OFRecordReader(SAMPLE, 4, 4, shuffle_after_epoch=True), 10), (5, 8)).tolist()
    assert epochs[0] == IDS and all(sorted(item) == IDS for item in epochs) and len(set(map(tuple, epochs))) > 2


def test_shuffling_loses_nothing_and_follows_the_seed():
    def shuffled(seed, **options):
        flow.manual_seed(seed)
        return ids(nn.OFRecordReader(SAMPLE, 8, 4, random_shuffle=True, shuffle_buffer_size=3, **options), 20)

    assert shuffled(0) == shuffled(0) != shuffled(1) and shuffled(0, random_seed=5) == shuffled(1, random_seed=5)
    assert shuffled(0) != IDS * 20 and {shuffled(0).count(item) for item in IDS} <= {19, 20, 21}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda reader: pickle.loads(pickle.dumps(reader))])
def test_a_copy_goes_on_where_the_reader_is(duplicate):
    ids(reader := nn.OFRecordReader(SAMPLE, 3, 4, random_shuffle=True, shuffle_after_epoch=True), 2)
    assert ids(duplicate(reader), 5) == ids(reader, 5) and not reader.state_dict()


@pytest.mark.parametrize("name, shape, dtype, options, row", [
    ("f", (2, 2), flow.int32, {}, [[1, -2], [3, 4]]), ("f", (1,), flow.bfloat16, {"truncate": True}, [1.5]),
    ("f", (6,), flow.int8, {"auto_zero_padding": True}, [1, -2, 3, 4, 0, 0]), ("d", (), flow.float64, {}, 0.1),
    ("l", (3,), flow.int64, {"dim1_varying_length": True}, [-1, 2 ** 40, 0]), ("b", (3,), flow.int32, {}, [97, 98, -1]),
    ("b", (3,), flow.uint8, {}, [97, 98, 255])])
def test_numbers(name, shape, dtype, options, row):
    found = nn.OFRecordRawDecoder(name, shape, dtype, **options)(first_two())
    assert (found.tolist(), found.dtype) == ([row, row], dtype)


def test_bytes_and_colours():
    found = nn.OFRecordBytesDecoder("b")(first_two())
    assert found.shape == (2,) and [item.tobytes() for item in found.numpy()] == [b"ab\xff"] * 2
    rgb, bgr, gray = (nn.OFRecordImageDecoder("encoded", name)(first_two()).numpy()[0]
                      for name in ("RGB", "BGR", "GRAY"))
    np.testing.assert_array_equal([rgb, bgr[..., ::-1]], [np.load(SAMPLE / "oneflow.npz")["decoded"]] * 2)
    np.testing.assert_allclose(gray, rgb @ [[0.299], [0.587], [0.114]], atol=0.51)


@pytest.mark.parametrize("mode, kind, colour", [("L", "JPEG", 128), ("RGBA", "PNG", (128, 128, 128, 9)),
                                                ("I;16", "PNG", 128 * 256 + 5), ("CMYK", "TIFF", (0, 0, 0, 127))])
def test_pictures_as_data_sets_hold_them(mode, kind, colour, tmp_path):
    Image.new(mode, (3, 2), colour).save(file := io.BytesIO(), kind)
    write_picture(tmp_path, file.getvalue())
    assert nn.OFRecordImageDecoder("p")(nn.OFRecordReader(tmp_path)()).numpy()[0].tolist() == [[[128] * 3] * 3] * 2


KEEP, LONGER = {"keep_aspect_ratio": True}, {"keep_aspect_ratio": True, "resize_side": "longer"}


@pytest.mark.parametrize("number, case", list(enumerate([
    ([5, 4], {}), ([20, 30], {}), ([20, 5], {}), ([5, 4], {"interpolation_type": "bilinear"}),
    ([5, 4], {"interpolation_type": "nearest_neighbor"}), ([20, 30], {"interpolation_type": "bicubic"}),
    ([5, 4], {"interpolation_type": "area"}), ([5, 4], {"dtype": flow.float}), (6, KEEP), (7, LONGER),
    (20, {**KEEP, "max_size": 25}), (7, {**LONGER, "min_size": 6}), (21, LONGER),
    ([20, 5], {"interpolation_type": "area"})])))
def test_resizing_agrees_with_oneflow(number, case):
    found, scales, sizes = nn.image.Resize(case[0], **case[1])(pictures())
    found, expected = found.numpy()[0], np.load(SAMPLE / "oneflow.npz")[str(number)]
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert np.abs(found.astype(int) - expected).max() <= 1  # OpenCV rounds its weights to 11 bits
    np.testing.assert_allclose(scales[0].numpy() * [14, 9], expected.shape[1::-1], rtol=1e-6)
    assert sizes is None if "keep_aspect_ratio" not in case[1] else sizes[0].tolist() == list(expected.shape[1::-1])


def test_cropping_mirroring_and_normalising_agree_with_oneflow():
    options = {"crop_h": 4, "crop_w": 5, "crop_pos_y": 0.9, "crop_pos_x": 0.25, "mean": [1, 2, 3], "std": [4, 5, 6]}
    mirror, expected = flow.tensor([0, 1], dtype=flow.int8), flow.tensor(np.load(SAMPLE / "oneflow.npz")["cropped"])
    flow.testing.assert_close(nn.CropMirrorNormalize("RGB", **options)(pictures(), mirror), expected)
    found = nn.CropMirrorNormalize("RGB", "NHWC", output_dtype=flow.half, **options)(pictures(), mirror)
    flow.testing.assert_close(found, expected.permute(0, 2, 3, 1).half())
    resized = nn.image.Resize([5, 4])(pictures())[0]
    assert flow.equal(nn.CropMirrorNormalize()(resized, mirror)[1], resized[1].flip(1).permute(2, 0, 1).float())


def test_random_windows_and_coins():
    decoder = nn.OFRecordImageDecoderRandomCrop("encoded", "RGB", random_seed=0, random_area=[0.3, 0.5])
    whole, windows = pictures().numpy()[0], [decoder(first_two()).numpy()[0] for _ in range(30)]
    places = {(*np.argwhere((np.lib.stride_tricks.sliding_window_view(whole, item.shape) == item).all((3, 4, 5)))[0],
               *item.shape) for item in windows}
    assert len(places) > 20 and all(0.25 < item.size / whole.size < 0.58 for item in windows)
    fused = nn.OFRecordImageGpuDecoderRandomCropResize(14, 9, random_area=[1, 1], random_aspect_ratio=[14 / 9] * 2)
    np.testing.assert_array_equal(fused(nn.OFRecordBytesDecoder("encoded")(first_two()))[0].numpy(), whole)
    coins = (flip := nn.CoinFlip(2000, 0, 0.2))()
    assert coins.dtype == flow.int8 and 340 < coins.sum() < 460 and not flow.equal(coins, flip())


@pytest.mark.parametrize("damage", [lambda whole: whole[:-3], lambda whole: whole + b"\1\2", lambda whole: b"",
                                    lambda whole: whole + bytes(64), lambda whole: whole[:8] + bytes(9) + whole[17:],
                                    lambda whole: b"some text, and no records at all\n"])
def test_a_damaged_file_is_named(damage, tmp_path):
    (tmp_path / "part-0").write_bytes(damage((SAMPLE / "part-1").read_bytes()))
    reader = nn.OFRecordReader(tmp_path, 3)
    for _ in range(2):
        with pytest.raises(ValueError, match=str(tmp_path / "part-0")):
            reader()


def test_padded_names_and_empty_parts(tmp_path):
    (tmp_path / "p000").touch()
    shutil.copy(SAMPLE / "part-1", tmp_path / "p001")
    assert ids(nn.OFRecordReader(tmp_path, 5, 2, "p", 3), 1) == [10, 11, 10, 11, 10]
    with pytest.raises(FileNotFoundError, match="p0. .*'p000'.*part_name_suffix_length"):
        nn.OFRecordReader(tmp_path, 5, 2, "p")


@pytest.mark.parametrize("decoder, kind, message", [
    (lambda: nn.OFRecordRawDecoder("label", (), flow.int32), KeyError, "byte 0 of .*part-0 has no feature 'label'"),
    (lambda: nn.OFRecordRawDecoder("f", (3,), flow.float), ValueError, "part-0 has 4 values"),
    (lambda: nn.OFRecordRawDecoder("l", (2,), flow.int32), OverflowError, "int32 cannot hold"),
    (lambda: nn.OFRecordBytesDecoder("bb"), ValueError, "2 byte strings"),
    (lambda: nn.OFRecordImageDecoder("f"), TypeError, "holds numbers"),
    (lambda: nn.OFRecordImageDecoder("b"), ValueError, "part-0 cannot be decoded"),
    (lambda: nn.image.Resize([2, 2]), TypeError, "takes the pictures"),
    (lambda: nn.image.Resize(2), ValueError, "width, height"),
    (lambda: nn.Sequential(nn.OFRecordImageDecoder("encoded"), nn.CropMirrorNormalize(crop_h=10, crop_w=2)), ValueError,
     r"part-0 has a picture of \(9, 14, 3\)")])
def test_mistakes(decoder, kind, message):
    with pytest.raises(kind, match=message):
        decoder()(first_two())


def test_the_marks_for_mixed_precision():
    wide = flow.ones(2, requires_grad=True)
    assert flow.amp_white_identity(wide) is wide
    with flow.autocast("cpu", flow.bfloat16):
        narrow = flow._C.amp_white_identity(wide)
        found = [narrow, flow.amp_black_identity(narrow), flow.amp_white_identity(flow.arange(2))]
    assert [item.dtype for item in found] == [flow.bfloat16, flow.float32, flow.int64]
    (3 * found[1]).sum().backward()
    assert wide.grad.tolist() == [3, 3] and flow._C.amp_black_identity(narrow) is narrow
