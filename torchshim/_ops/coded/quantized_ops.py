"""What quantized tensors take besides being made and read: views, copies, comparisons, pooling and batch norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._ops import conversion, creation
from torchshim._ops.coded import quantized
from torchshim._ops.coded.holding import COPYING, REARRANGING, Call, codes_of, rearranged
from torchshim._ops.coded.quantized import Quantized, dequantize, is_quantized, quantized_public, quantizer_of
from torchshim._ops.nn import batch_norm
from torchshim._tensor import dtypes, layouts, primitives
from torchshim._tensor.publish import EXPORTS, FUNCTIONAL, TORCH
from torchshim._tensor.tensor import Tensor, alias

Quantized.rule(COPYING)(rearranged)


def _uniform(what: str, input: Tensor) -> quantized.Quantizer:
    """The quantizer of a tensor whose codes mean the same wherever they lie."""
    quantizer = quantizer_of(what, input)
    if quantizer.axis is not None or quantizer.per_byte > 1:
        raise NotImplementedError(f"{what}() and its kin take a tensor of whole bytes with one scale, but got "
                                  f"{input.dtype} with the scheme {quantizer.scheme}. Call dequantize() first.")
    return quantizer


@Quantized.rule(REARRANGING)
def _viewed(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    if is_quantized(input):
        _uniform("view", input)
        if any(isinstance(item, dtypes.dtype) for item in (*args, *kwargs.values())):
            raise NotImplementedError("a quantized tensor has no view as another dtype. Use int_repr() for its codes.")
    return rearranged(call, input, *args, **kwargs)


@Quantized.rule("to")
def _to(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    device, dtype, copy, memory_format = conversion.parse_to(*args, **kwargs)
    if dtype not in (None, input.dtype):
        raise RuntimeError(f"to() cannot convert {input.dtype} to {dtype}. Use dequantize() or quantize_per_tensor().")
    return rearranged(call, input, device=device, copy=copy, memory_format=memory_format)


@Quantized.rule("copy_")
def _copy(_: Call, input: Tensor, other: Tensor, non_blocking: bool = False) -> Tensor:
    """A quantized source brings its own scales along, and a floating one is quantized with the target's."""
    del non_blocking
    if not is_quantized(input):
        raise RuntimeError(f"a quantized tensor cannot be copied into a {input.dtype} one. Call dequantize() first.")
    own = quantizer_of("copy_", input)
    if not is_quantized(other):
        other = quantized.quantize("copy_", other.to(input.device).expand(input.shape), own)
    given = quantizer_of("copy_", other)
    if (given.dtype, given.scheme) != (own.dtype, own.scheme) or other.shape != input.shape and (
            own.axis is not None or own.per_byte > 1):
        raise RuntimeError(f"copy_() needs a source of the same dtype, scheme and shape, but got {given.dtype}"
                           f"{list(other.shape)}, {given.scheme} for {own.dtype}{list(input.shape)}, {own.scheme}")
    primitives.copy_into(codes_of(input), codes_of(other))
    input._storage.quantizer = given  # type: ignore[attr-defined]
    return input


@Quantized.rule("__setitem__")
def _set(_: Call, input: Tensor, index: Any, value: Any) -> None:
    quantizer = _uniform("__setitem__", input)
    numbers = dequantize(value) if isinstance(value, Tensor) else creation.tensor(value, dtype=dtypes.float32)
    codes_of(input)[index] = codes_of(quantized.quantize("__setitem__", numbers, quantizer))


@Quantized.rule("equal")
def _equal(_: Call, input: Tensor, other: Tensor) -> bool:
    if not is_quantized(input) or not is_quantized(other) or input.shape != other.shape:
        return False
    first, second = ([item.tolist() if isinstance(item, Tensor) else item for item in quantizer_of("equal", tensor)]
                     for tensor in (input, other))
    return first == second and quantized.int_repr(input).equal(quantized.int_repr(other))


@Quantized.rule("eq ne lt le gt ge __eq__ __ne__ __lt__ __le__ __gt__ __ge__ item __float__ __int__ __bool__ argmax "
                "argmin")
def _of_the_numbers(call: Call, *args: Any, **kwargs: Any) -> Any:
    return call(*(dequantize(item) if is_quantized(item) else item for item in args), **kwargs)


@Quantized.rule("cat concat concatenate stack")
def _joined(call: Call, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Tensor:
    """The result has the scale and the zero point of the first tensor."""
    quantizers = [_uniform("cat", item) for item in tensors]
    if len({item.dtype for item in quantizers}) > 1:
        raise RuntimeError(f"quantized tensors are joined in one dtype, but got {[item.dtype for item in tensors]}")
    first = quantizers[0]
    parts = [item if own == first else quantized.quantize("cat", dequantize(item), first)
             for item, own in zip(tensors, quantizers)]
    return quantized.from_codes(call(list(map(codes_of, parts)), *args, **kwargs), first)


@Quantized.rule("relu nn.functional.relu")
def _relu(_: Call, input: Tensor, inplace: bool = False) -> Tensor:
    quantizer, codes = _uniform("relu", input), codes_of(input)
    result = quantized.from_codes((codes.clamp_ if inplace else codes.clamp)(min=quantizer.zero_point), quantizer)
    return input if inplace else result


Quantized.rules["relu_"] = lambda call, input: _relu(call, input, True)


@Quantized.rule("max_pool1d max_pool2d max_pool3d nn.functional.max_pool1d nn.functional.max_pool2d "
                "nn.functional.max_pool3d max min")
def _picked(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """A function that picks among the elements by their order, which is that of the codes."""
    quantizer, codes = _uniform("max", input), codes_of(input)
    if any(isinstance(item, Tensor) for item in (*args, *kwargs.values())):
        raise NotImplementedError("max() and min() take one quantized tensor. Call dequantize() on both first.")
    result = call(primitives.cast(codes, dtypes.float32 if codes.itemsize == 1 else dtypes.float64), *args, **kwargs)
    values = quantized.from_codes(primitives.cast(result if isinstance(result, Tensor) else result[0], codes.dtype),
                                  quantizer)
    if isinstance(result, Tensor):
        return values
    return result._replace(values=values) if hasattr(result, "_replace") else (values, result[1])


def _publish_pool(rank: int) -> None:
    def pool(input: Tensor, kernel_size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1,
             ceil_mode: bool = False) -> Tensor:
        return _picked(EXPORTS[FUNCTIONAL][f"max_pool{rank}d"], input, kernel_size, stride or None, padding, dilation,
                       ceil_mode=ceil_mode)

    pool.__doc__ = f"`max_pool{rank}d` of a quantized tensor. The result has the same scale and zero point."
    quantized_public(TORCH, name=f"quantized_max_pool{rank}d")(pool)


for _rank in (1, 2, 3):
    _publish_pool(_rank)


@quantized_public(TORCH, differences="A result within a rounding error of the middle between two codes may get the "
                  "other one.")
def quantized_batch_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, var: Tensor,
                         eps: float, output_scale: float, output_zero_point: int) -> Tensor:
    """Normalise each channel of a quantized tensor by given statistics, and quantize the result."""
    dtype = _uniform("quantized_batch_norm", input).dtype
    result = batch_norm.batch_norm(dequantize(input), alias(mean), alias(var), weight, bias, eps=eps)
    if result.ndim > 3:
        result = result.contiguous(layouts.channels_last if result.ndim == 4 else layouts.channels_last_3d)
    return quantized.quantize_per_tensor(result, output_scale, output_zero_point, dtype)


@Quantized.rule("numpy __array__")
def _numpy(*_: Any, **__: Any) -> Any:
    raise TypeError("NumPy has no quantized arrays. Call dequantize() or int_repr() first.")


@Quantized.rule("storage _typed_storage")
def _storage(call: Call, input: Tensor) -> Any:
    storage = call(codes_of(input))
    storage.dtype = input.dtype
    return storage
