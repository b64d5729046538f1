"""The pixels of JPEG, PNG, GIF and WebP files, as arrays (H, W, C). Pillow does the decoding."""

from __future__ import annotations

import enum
import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError

_PNG_DEPTH, _PNG_COLOURS = 24, 25  # places in the file
_PNG_GRAY, _PNG_GRAY_ALPHA = 0, 4
_LUMA = np.array([9794, 19234, 3740], np.uint32)  # in 32768ths
# For each EXIF orientation: whether the axes swap, and then the steps along them.
_ORIENTATIONS = {2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1), 5: (True, 1, 1), 6: (True, 1, -1),
                 7: (True, -1, -1), 8: (True, -1, 1)}


class Mode(enum.IntEnum):
    """The channels that are wanted. Each but the first is also their number."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4


def _pixels(image: Image.Image) -> np.ndarray:
    return np.atleast_3d(np.array(image))


def _jpeg(image: Image.Image, _: bytes, mode: Mode) -> np.ndarray:
    if mode in (Mode.GRAY_ALPHA, Mode.RGB_ALPHA):
        raise RuntimeError(f"a JPEG image has no alpha channel, so it cannot be decoded as {mode.name}")
    if mode is Mode.UNCHANGED:  # inks are stored inverted, and torchvision leaves them so
        return 255 - _pixels(image) if image.mode == "CMYK" else _pixels(image)
    if mode is Mode.GRAY:
        image.draft("L", None)  # the stored luma, which is not rounded by way of RGB
    return _pixels(image.convert("L" if mode is Mode.GRAY else "RGB"))


def _unpacked_as(data: bytes, packing: str) -> np.ndarray:
    image = Image.open(io.BytesIO(data), formats=["PNG"])
    image.tile = [(*tile[:3], packing) for tile in image.tile]  # type: ignore[misc]
    return _pixels(image).astype(np.uint16)


def _deep_png(image: Image.Image, data: bytes) -> np.ndarray:
    """Of a 16-bit image with several channels Pillow keeps one byte a sample, but can be told which."""
    if data[_PNG_COLOURS] == _PNG_GRAY:
        return _pixels(image).astype(np.uint16)
    if data[_PNG_COLOURS] == _PNG_GRAY_ALPHA:
        halves = _unpacked_as(data, "RGBA")
        return halves[..., ::2] << 8 | halves[..., 1::2]
    return _unpacked_as(data, f"{image.mode};16B") << 8 | _unpacked_as(data, f"{image.mode};16L")


def _png(image: Image.Image, data: bytes, mode: Mode) -> np.ndarray:
    Image.open(io.BytesIO(data), formats=["PNG"]).verify()  # decoding alone skips the checksums of the pixels
    if data[_PNG_DEPTH] == 16:
        pixels = _deep_png(image, data)
    else:  # a palette's indices stay as they are unless colours are asked for: they may be labels
        pixels = _pixels(image.convert("L") if image.mode == "1" else
                         image.convert("RGBA") if image.mode == "P" and mode else image)
    if mode in (Mode.UNCHANGED, pixels.shape[2]):
        return pixels
    colours, alpha = np.split(pixels, [1 if pixels.shape[2] < 3 else 3], 2)
    if mode < Mode.RGB and colours.shape[2] == 3:  # libpng rounds only 16-bit samples
        colours = ((colours @ _LUMA + (pixels.itemsize - 1 << 14)) >> 15).astype(pixels.dtype)[..., None]
    result = np.full((*pixels.shape[:2], mode), np.iinfo(pixels.dtype).max, pixels.dtype)
    result[..., :1 if mode < Mode.RGB else 3] = colours
    if alpha.size and mode in (Mode.GRAY_ALPHA, Mode.RGB_ALPHA):
        result[..., -1:] = alpha
    return result


def _gif(image: Any, _: bytes, __: Mode) -> np.ndarray:
    """Always RGB, with the background colour where nothing is drawn; (N, H, W, C) for several frames."""
    palette, start = bytes(image.global_palette.palette) if image.global_palette else b"", 3 * image.info.get(
        "background", 0)
    background = np.frombuffer(palette[start:start + 3].ljust(3, b"\0"), np.uint8)
    frames = [np.where(pixels[..., 3:], pixels[..., :3], background)
              for pixels in (_pixels(frame.convert("RGBA")) for frame in ImageSequence.Iterator(image))]
    return frames[0] if len(frames) == 1 else np.stack(frames)


def _webp(image: Any, _: bytes, mode: Mode) -> np.ndarray:
    if image.is_animated:
        raise RuntimeError("an animated WebP image cannot be decoded. Read its frames with Pillow.")
    if mode in (Mode.GRAY, Mode.GRAY_ALPHA):
        warnings.warn("a WebP image is not converted to gray: it keeps its own channels")
    return _pixels(image.convert({Mode.RGB: "RGB", Mode.RGB_ALPHA: "RGBA"}.get(mode, image.mode)))


_DECODERS: dict[str, Callable[[Any, bytes, Mode], np.ndarray]] = {
    "JPEG": _jpeg, "MPO": _jpeg, "PNG": _png, "GIF": _gif, "WEBP": _webp}


def decode(data: bytes, formats: Sequence[str], mode: Mode, upright: bool) -> np.ndarray:
    """The pixels of a file in one of some formats. With `upright`, a JPEG or a PNG is turned as its EXIF data says."""
    try:
        with Image.open(io.BytesIO(data), formats=list(formats)) as image:
            pixels = _DECODERS[image.format or ""](image, data, mode)
            turned = upright and image.format not in ("GIF", "WEBP")
            orientation: Any = image.getexif().get(ExifTags.Base.Orientation) if turned else None
    except UnidentifiedImageError:
        raise RuntimeError(f"these {len(data)} bytes, which begin with {data[:12]!r}, are no {' or '.join(formats)} "
                           "image, or its header is damaged") from None
    except Image.DecompressionBombError as error:
        raise RuntimeError(f"{error} Raise PIL.Image.MAX_IMAGE_PIXELS to decode it.") from None
    except (RuntimeError, MemoryError, Warning):
        raise
    except Exception as error:  # Pillow has no one type for what it finds wrong in a file
        raise RuntimeError(f"the image is damaged or cut short, and cannot be decoded: {error}") from error
    swapped, down, across = _ORIENTATIONS.get(orientation, (False, 1, 1))
    return np.ascontiguousarray((pixels.swapaxes(0, 1) if swapped else pixels)[::down, ::across])
