"""Quantized tensors: integers, and the scales and zero points that say which numbers they stand for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torchshim._ops import conversion, creation
from torchshim._ops.arguments import expect_tensor, new_shape
from torchshim._ops.coded import affine
from torchshim._ops.coded.holding import Coded, as_it_is, codes_of
from torchshim._ops.shapes import views
from torchshim._tensor import dtypes, layouts, primitives
from torchshim._tensor.dtypes import CodedDtype
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.publish import TENSOR, TORCH, export, public
from torchshim._tensor.tensor import Tensor, alias


class qscheme(layouts._Constant):
    """Which elements of a quantized tensor share a scale and a zero point. Only observers use the symmetric ones."""

    __module__ = "torchshim"


SCHEMES = {name: qscheme(name) for name in ("per_tensor_affine", "per_channel_affine", "per_tensor_symmetric",
                                            "per_channel_symmetric", "per_channel_affine_float_qparams")}
PER_TENSOR, PER_CHANNEL, _, _, FLOAT_PARAMETERS = SCHEMES.values()
for _name, _item in {"qscheme": qscheme, **SCHEMES}.items():
    export(TORCH, _name, _item)


class Quantizer(NamedTuple):
    """A code c stands for (c - zero_point) * scale. With an `axis`, both are vectors along it."""

    dtype: CodedDtype
    scale: Any
    zero_point: Any
    axis: int | None = None

    @property
    def scheme(self) -> qscheme:
        """The tensor's `qscheme()`."""
        if self.axis is None:
            return PER_TENSOR
        return FLOAT_PARAMETERS if self.zero_point.dtype.is_floating_point else PER_CHANNEL

    @property
    def per_byte(self) -> int:
        """How many codes share an integer."""
        return max(8 // self.dtype._bits, 1)

    def operands(self, like: Tensor) -> tuple[Any, Any]:
        """The scale and the zero point, to broadcast against a tensor."""
        if self.axis is None:
            return self.scale, self.zero_point
        scale, zero_point = (affine.along(item.to(like.device), self.axis, like.ndim)
                             for item in (self.scale, self.zero_point))
        return scale, zero_point


def limits(dtype: CodedDtype) -> tuple[int, int]:
    """The least and the largest code."""
    least = -(1 << dtype._bits - 1) * dtype.is_signed
    return least, least + (1 << dtype._bits) - 1


def checked_dtype(dtype: Any) -> CodedDtype:
    """A quantized dtype."""
    if dtype not in dtypes.QUANTIZED:
        raise RuntimeError(f"a quantized tensor has one of the dtypes {list(dtypes.QUANTIZED)}, not {dtype}")
    return dtype


def quantizer_for(dtype: Any, shape: Sequence[int], scale: Any, zero_point: Any, axis: int | None = None) -> Quantizer:
    """The quantizer for parameters that come from outside."""
    least, most = limits(checked_dtype(dtype))
    if axis is None:
        scale, zero_point = float(scale), affine.whole(zero_point)
        extremes = [zero_point]
    else:
        affine.check_channels(shape, axis, scale, zero_point)
        floating = zero_point.dtype.is_floating_point
        scale = conversion.to(alias(scale), dtypes.float32 if floating else dtypes.float64, copy=True)
        zero_point = conversion.to(alias(zero_point), dtypes.float32 if floating else dtypes.int64, copy=True)
        extremes = [] if floating or zero_point.is_meta else zero_point.tolist()
    if not all(least <= item <= most for item in extremes):
        raise RuntimeError(f"a zero point of {dtype} lies from {least} to {most}, but got {zero_point}")
    return Quantizer(dtype, scale, zero_point, axis)


class Quantized(Coded):
    """The storage of a quantized tensor. Codes of less than a byte lie packed in a vector, the first lowest."""

    __slots__ = ("quantizer",)
    advice = "Call dequantize() first."

    def __init__(self, codes: Tensor, quantizer: Quantizer, like: Layout | None = None) -> None:
        super().__init__(codes, quantizer.dtype, like)
        self.quantizer = quantizer

    def like(self, codes: Tensor) -> Quantized:
        if self.quantizer.per_byte == 1:
            return Quantized(codes, self.quantizer)
        return Quantized(codes, self.quantizer, packed_layout(self.layout.shape, codes))

    def numbers(self, tensor: Tensor) -> Tensor:
        return dequantize(tensor)


def packed_layout(shape: Sequence[int], codes: Tensor) -> Layout:
    """The places of the elements that a vector holds packed."""
    return contiguous_layout(codes._layout.with_geometry(shape, [0] * len(shape)).spec)


def is_quantized(item: Any) -> bool:
    """Whether an object is a quantized tensor."""
    return isinstance(item, Tensor) and item._storage.__class__ is Quantized


def quantizer_of(name: str, input: Tensor, per_channel: bool | None = None) -> Quantizer:
    """The quantizer of a tensor, which must be quantized, and if `per_channel` is given, in that way."""
    storage = expect_tensor(name, input)._storage
    if not isinstance(storage, Quantized):
        raise NotImplementedError(f"{name}() takes a quantized tensor, but got a {input.dtype} one")
    if per_channel not in (None, storage.quantizer.axis is not None):
        raise RuntimeError(f"{name}() takes a tensor that is quantized per {'channel' if per_channel else 'tensor'}, "
                           f"but this one has the scheme {storage.quantizer.scheme}")
    return storage.quantizer


def quantized_public(*namespaces: str, **options: Any) -> Any:
    """As `public`, for a function that takes quantized tensors itself."""

    def decorate(function: Any) -> Any:
        Quantized.rules[options.get("name", function.__name__)] = as_it_is
        return public(*namespaces, **options)(function)

    return decorate


def from_codes(codes: Tensor, quantizer: Quantizer) -> Tensor:
    """A quantized tensor with one of these integers for each element."""
    if quantizer.per_byte == 1:
        return Quantized(codes, quantizer).tensor()
    *rows, width = codes.shape or (1,)  # PyTorch's storage has room for each row to start a byte
    packed = affine.packed(codes, quantizer.per_byte, math.prod(rows) * -(-width // quantizer.per_byte))
    return Quantized(packed, quantizer, packed_layout(codes.shape, packed)).tensor()


def _unpacked(input: Tensor) -> Tensor:
    count = quantizer_of("dequantize", input).per_byte
    return codes_of(input) if count == 1 else affine.unpacked(codes_of(input), count, input._layout.shape)


def quantize(name: str, input: Tensor, quantizer: Quantizer) -> Tensor:
    """The nearest codes for a float32 tensor."""
    if input.dtype is not dtypes.float32:
        raise RuntimeError(f"{name}() takes a float32 tensor, but got {input.dtype}. Convert it with .float().")
    dtype, ties = quantizer.dtype, affine.Ties.BEFORE_ROUNDING
    if quantizer.axis is None and dtype.itemsize == 1:
        ties = affine.Ties.FUSED if quantizer.per_byte == 1 else affine.Ties.AFTER_ROUNDING
    codes = affine.encoded(alias(input), *quantizer.operands(input), ties, limits(dtype), dtype._codes)
    return from_codes(_in_nearest_format(codes), quantizer)


def _in_nearest_format(input: Tensor) -> Tensor:
    return views.contiguous(input, conversion.nearest_format(input))


@public(TORCH)
def quantize_per_tensor(input: Any, scale: Any, zero_point: Any, dtype: dtypes.dtype) -> Any:
    """A quantized tensor with round(input / scale) + zero_point for its codes. A list takes a vector of each."""
    if isinstance(input, (list, tuple)):
        return tuple(quantize_per_tensor(item, scale[place], zero_point[place], dtype)
                     for place, item in enumerate(input))
    shape = expect_tensor("quantize_per_tensor", input).shape
    return quantize("quantize_per_tensor", input, quantizer_for(dtype, shape, scale, zero_point))


@public(TORCH)
def quantize_per_channel(input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, dtype: dtypes.dtype) -> Tensor:
    """As `quantize_per_tensor`, with a scale and a zero point for each index of an axis."""
    shape = expect_tensor("quantize_per_channel", input).shape
    return quantize("quantize_per_channel", input, quantizer_for(dtype, shape, scales, zero_points, axis))


@public(TORCH)
def quantize_per_tensor_dynamic(input: Tensor, dtype: dtypes.dtype, reduce_range: bool) -> Tensor:
    """`quantize_per_tensor` with the parameters that span the input's range, in 7 bits if `reduce_range`."""
    if dtype is dtypes.float16:
        return views.contiguous(primitives.cast(input, dtype))
    if dtype not in (dtypes.qint8, dtypes.quint8):
        raise RuntimeError(f"quantize_per_tensor_dynamic() gives qint8, quint8 or float16, not {dtype}")
    least, most = (int(item / (1 + reduce_range)) for item in limits(checked_dtype(dtype)))
    low, high = alias(input).aminmax()
    if not low <= high:
        raise RuntimeError("quantize_per_tensor_dynamic() finds no range for a tensor that holds NaN")
    scale, zero_point = affine.spanning(low, high, least, most, False)
    return quantize_per_tensor(views.contiguous(input), scale, zero_point, dtype)


@quantized_public(TORCH, TENSOR)
def dequantize(input: Any) -> Any:
    """The float32 numbers that a quantized tensor stands for, or that any other holds. It also takes a list."""
    if isinstance(input, (list, tuple)):
        return tuple(map(dequantize, input))
    if not is_quantized(input):
        return primitives.cast(expect_tensor("dequantize", input), dtypes.float32)
    codes = _unpacked(input)
    return _in_nearest_format(affine.decoded(codes, *quantizer_of("dequantize", input).operands(codes)))


@quantized_public(TORCH, TENSOR)
def int_repr(input: Tensor) -> Tensor:
    """A copy of the codes of a quantized tensor. Those of less than a byte come packed in a vector."""
    count = quantizer_of("int_repr", input).per_byte
    codes = codes_of(input) if count == 1 else codes_of(input)[:-(-input.numel() // count)]
    return views.clone(codes, memory_format=conversion.nearest_format(codes))


def _publish_parameter(name: str, field: str, meaning: str) -> None:
    def read(input: Tensor) -> Any:
        return getattr(quantizer_of(name, input, "channel" in name), field)

    read.__doc__ = meaning
    quantized_public(TORCH, TENSOR, name=name)(read)


_publish_parameter("q_scale", "scale", "The step between the codes of a tensor that is quantized as a whole.")
_publish_parameter("q_zero_point", "zero_point", "The code for zero in a tensor that is quantized as a whole.")
_publish_parameter("q_per_channel_scales", "scale", "The step between the codes of each channel.")
_publish_parameter("q_per_channel_zero_points", "zero_point", "The code for zero in each channel.")
_publish_parameter("q_per_channel_axis", "axis", "The dimension along which the scales and zero points vary.")


@quantized_public(TENSOR, name="qscheme")
def _qscheme(input: Tensor) -> qscheme:
    """Which elements of a quantized tensor share a scale and a zero point."""
    return quantizer_of("qscheme", input).scheme


def _empty(size: Sequence[int], dtype: Any, parameters: Sequence[Any], **options: Any) -> Tensor:
    quantizer = quantizer_for(dtype, new_shape((size,)), *parameters)
    return from_codes(creation.zeros(size, dtype=quantizer.dtype._codes, **options), quantizer)


@quantized_public(TORCH)
def empty_quantized(size: Sequence[int], qtensor: Tensor, *, dtype: Any = None, device: Any = None,
                    **options: Any) -> Tensor:
    """A tensor whose codes are yet to be set, with the scales and zero points of another."""
    quantizer = quantizer_of("empty_quantized", qtensor)
    return _empty(size, dtype or quantizer.dtype, quantizer[1:], device=device or qtensor.device, **options)


@public(TORCH)
def _empty_affine_quantized(size: Sequence[int], *, scale: float = 1, zero_point: int = 0, dtype: Any = None,
                            **options: Any) -> Tensor:
    """A tensor with one scale and zero point, whose codes are yet to be set."""
    return _empty(size, dtype, (scale, zero_point), **options)


@public(TORCH)
def _empty_per_channel_affine_quantized(size: Sequence[int], *, scales: Tensor, zero_points: Tensor, axis: int,
                                        dtype: Any = None, **options: Any) -> Tensor:
    """A tensor with a scale and a zero point for each channel, whose codes are yet to be set."""
    return _empty(size, dtype, (scales, zero_points, axis), **options)


def _with_codes(input: Tensor, *parameters: Any) -> Tensor:
    dtype = next((item for item in dtypes.QUANTIZED if item._codes is input.dtype), input.dtype)
    return from_codes(views.clone(input), quantizer_for(dtype, input.shape, *parameters))


@public(TORCH)
def _make_per_tensor_quantized_tensor(input: Tensor, scale: float, zero_point: int) -> Tensor:
    """The way back from `int_repr`, for one scale and zero point."""
    return _with_codes(input, scale, zero_point)


@public(TORCH)
def _make_per_channel_quantized_tensor(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int) -> Tensor:
    """The way back from `int_repr`, for a scale and a zero point for each channel."""
    return _with_codes(input, scale, zero_point, axis)
