"""`torch.ops.image`: reading and writing files of bytes, and the images in them."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import torchshim as torch
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim._torchvision import decoding

_DECODED = "Tensor data, int mode, bool apply_exif_orientation=False"


def _bytes_of(data: Tensor) -> bytes:
    if data.dtype is not torch.uint8 or data.ndim != 1 or not data.is_cpu:
        raise RuntimeError(f"the bytes of a file are a uint8 tensor of one dimension on the CPU, but got a "
                           f"{data.dtype} tensor of shape {list(data.shape)} on {data.device}")
    return host_array(data).tobytes()


def _tensor_of(data: bytes) -> Tensor:
    return wrap_host(np.frombuffer(data, np.uint8).copy())


def _read_file(filename: str) -> Tensor:
    try:
        data = Path(filename).read_bytes()
    except OSError as error:
        raise RuntimeError(str(error)) from error
    if not data:
        raise RuntimeError(f"the file {filename} is empty")
    return _tensor_of(data)


def _write_file(filename: str, data: Tensor) -> None:
    try:
        Path(filename).write_bytes(_bytes_of(data))
    except OSError as error:
        raise RuntimeError(str(error)) from error


def _decode(formats: Sequence[str], data: Tensor, mode: int = 0, upright: bool = False) -> Tensor:
    """The image as (C, H, W), with its channels last in memory."""
    if mode not in list(decoding.Mode):
        raise RuntimeError(f"{mode} is not the value of an ImageReadMode")
    return wrap_host(decoding.decode(_bytes_of(data), formats, decoding.Mode(mode), upright)).movedim(-1, -3)


def _encode(image: Tensor, kind: str, **options: int) -> Tensor:
    if image.dtype is not torch.uint8 or image.ndim != 3 or image.shape[0] not in (1, 3) or not image.numel():
        raise RuntimeError(f"a {kind} file is made from a uint8 image (1, H, W) or (3, H, W) that is not empty, but "
                           f"got a {image.dtype} tensor of shape {list(image.shape)}")
    stream = io.BytesIO()
    try:
        Image.fromarray(host_array(image.permute(1, 2, 0).squeeze(2))).save(stream, kind, **options)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"an image of shape {list(image.shape)} cannot be encoded as {kind}: {error}") from error
    return _tensor_of(stream.getvalue())


def _encode_png(image: Tensor, level: int) -> Tensor:
    if not 0 <= level <= 9:
        raise RuntimeError(f"the compression level of a PNG file lies from 0 to 9, but is {level}")
    return _encode(image, "PNG", compress_level=level)


def _encode_jpeg(image: Tensor, quality: int) -> Tensor:
    return _encode(image, "JPEG", quality=quality).to(image.device)


OPERATORS: dict[str, Callable[..., Any]] = {
    "read_file(str filename) -> Tensor": _read_file,
    "write_file(str filename, Tensor data) -> ()": _write_file,
    f"decode_image({_DECODED}) -> Tensor": functools.partial(_decode, ("JPEG", "PNG", "GIF", "WEBP")),
    f"decode_jpeg({_DECODED}) -> Tensor": functools.partial(_decode, ("JPEG",)),
    f"decode_png({_DECODED}) -> Tensor": functools.partial(_decode, ("PNG",)),
    "decode_gif(Tensor data) -> Tensor": functools.partial(_decode, ("GIF",)),
    "decode_webp(Tensor encoded_data, int mode) -> Tensor": functools.partial(_decode, ("WEBP",)),
    "encode_png(Tensor data, int compression_level) -> Tensor": _encode_png,
    "encode_jpeg(Tensor data, int quality) -> Tensor": _encode_jpeg,
    "decode_jpegs_cuda(Tensor[] data, int mode, Device device) -> Tensor[]": lambda data, mode, device: [
        _decode(("JPEG",), item, mode).to(device).contiguous() for item in data],
    "encode_jpegs_cuda(Tensor[] data, int quality) -> Tensor[]": lambda data, quality: [
        _encode_jpeg(item, quality) for item in data],
}
