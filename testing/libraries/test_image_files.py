"""`torchvision.io` on files as programs save them. The thorough run holds a native build to the same expectations."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from testing.libraries.native_torchvision import NATIVE, start_native  # pylint: disable=unused-import

MODES = ("UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA")
DEEP = np.random.default_rng(0).integers(0, 1 << 16, (21, 34, 4), np.uint16)
PIXELS = (DEEP >> 8).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS[..., :3])


@pytest.fixture(name="side", params=["ours", NATIVE])
def side_fixture(request, sides, native):
    return sides.ours if request.param == "ours" else native


def saved(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def png_of(pixels):
    """Pillow writes no 16-bit colours."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(f">u{pixels.itemsize}").tobytes() for row in pixels)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def converted(pixels, mode):
    channels = pixels.shape[2]
    colours = pixels[..., :3] if channels > 2 else pixels[..., :1].repeat(3, 2)
    alpha = np.full_like(pixels[..., :1], np.iinfo(pixels.dtype).max) if channels % 2 else pixels[..., -1:]
    gray = np.floor(colours @ np.array([[9794], [19234], [3740]]) / 32768 + (pixels.itemsize - 1) / 2)
    parts = {"UNCHANGED": [pixels], "GRAY": [gray], "GRAY_ALPHA": [gray, alpha], "RGB": [colours],
             "RGB_ALPHA": [colours, alpha]}
    return np.concatenate(parts[mode], 2).astype(pixels.dtype)


def assert_decoded(side, expected, *arguments):
    actual = side("image_operators.decoded", *arguments)
    np.testing.assert_array_equal(actual, np.atleast_3d(expected), strict=True, err_msg=str(arguments[1:]))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("source", [PIXELS, DEEP], ids=["8 bits", "16 bits"])
def test_png(side, source, channels):
    for mode in MODES:
        assert_decoded(side, converted(source[..., :channels], mode), png_of(source[..., :channels]), mode)


def test_png_with_a_palette_gives_its_indices_unless_colours_are_asked_for(side):
    image = Image.fromarray(PIXELS).quantize(200)
    assert_decoded(side, image, saved(image, "PNG"))
    for mode in MODES[1:]:
        assert_decoded(side, converted(np.array(image.convert("RGBA")), mode), saved(image, "PNG"), mode)


def test_png_with_fewer_than_8_bits_is_unpacked(sides):
    """The native build gives packed bytes here, and an alpha channel that it never wrote."""
    labels, mask = PICTURE.quantize(4), PICTURE.convert("1")
    assert_decoded(sides.ours, labels, saved(labels, "PNG"))
    assert_decoded(sides.ours, labels.convert("RGBA"), saved(labels, "PNG"), "RGB_ALPHA")
    assert_decoded(sides.ours, mask.convert("L"), saved(mask, "PNG"))


@pytest.mark.parametrize("kind, options", [("RGB", {}), ("RGB", {"progressive": True, "subsampling": 0}), ("L", {}),
                                           ("CMYK", {})])
def test_jpeg(side, kind, options):
    data = saved(PICTURE.convert(kind), "JPEG", **options)
    image, luma = (Image.open(io.BytesIO(data)) for _ in range(2))
    luma.draft("L", None)
    assert_decoded(side, 255 - np.array(image) if kind == "CMYK" else image, data)
    assert_decoded(side, image.convert("RGB"), data, "RGB")
    assert_decoded(side, luma.convert("L"), data, "GRAY")
    assert isinstance(side("image_operators.decoded", data, "RGB_ALPHA"), str)


def test_a_cameras_jpeg_with_a_second_picture(side):
    data = saved(PICTURE, "MPO", save_all=True, append_images=[PICTURE.rotate(90)])
    assert_decoded(side, Image.open(io.BytesIO(saved(PICTURE, "JPEG"))), data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_exif_orientation_is_applied_on_request(side, kind):
    for orientation in range(1, 10):
        exif = Image.Exif()
        exif[0x0112] = orientation
        data = saved(PICTURE, kind, exif=exif)
        assert_decoded(side, Image.open(io.BytesIO(data)), data)
        assert_decoded(side, ImageOps.exif_transpose(Image.open(io.BytesIO(data))), data, "RGB", True)


def test_gif(side):
    first = PICTURE.quantize(50)
    second, colours = first.copy(), np.array(first.getpalette(), np.uint8).reshape(-1, 3)
    second.paste(7, (3, 4, 12, 9))
    assert_decoded(side, first.convert("RGB"), saved(first, "GIF"))
    assert_decoded(side, np.stack([item.convert("RGB") for item in (first, second)]),
                   saved(first, "GIF", save_all=True, append_images=[second]))
    assert_decoded(side, colours[np.where(np.array(first) == 3, 5, first)],
                   saved(first, "GIF", transparency=3, background=5, optimize=False))


def test_webp(side):
    data = saved(Image.fromarray(PIXELS), "WEBP", lossless=True, exact=True)
    assert_decoded(side, PIXELS, data)
    assert_decoded(side, PIXELS[..., :3], data, "RGB")
    lossy = saved(PICTURE, "WEBP")
    assert_decoded(side, Image.open(io.BytesIO(lossy)).convert("RGBA"), lossy, "RGB_ALPHA")
    assert "nimated" in side("image_operators.decoded",
                             saved(PICTURE, "WEBP", save_all=True, append_images=[PICTURE.rotate(90)]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP"])
def test_a_file_that_is_cut_short_is_refused(sides, kind):
    data = saved(PICTURE, kind)
    for length in (3, 14, 40, len(data) // 2, len(data) - 30):
        assert "damaged" in sides.ours("image_operators.decoded", data[:length])


def test_a_flipped_bit_in_a_png_and_another_format_are_refused(sides):
    data = bytearray(saved(PICTURE, "PNG", compress_level=0))
    data[500] ^= 1
    assert "damaged" in sides.ours("image_operators.decoded", bytes(data))
    assert "no JPEG or PNG" in sides.ours("image_operators.decoded", saved(PICTURE, "BMP"))


@pytest.mark.parametrize("kind", ["L", "RGB"])
def test_written_files_are_read_back(side, tmp_path, kind):
    image = PICTURE.convert(kind)
    lossless, lossy, data = side("image_operators.written", np.atleast_3d(image), tmp_path)
    np.testing.assert_array_equal(lossless, np.atleast_3d(image))
    np.testing.assert_array_equal(lossy, np.atleast_3d(Image.open(io.BytesIO(data))))
    assert data == saved(image, "JPEG", quality=90)
