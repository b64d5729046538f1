"""New tensors, from data or from a rule."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim import _deferred
from torchshim._catalog.records import common
from torchshim._engine.ir.casts import cast_on_host
from torchshim._engine.ir.values import CPU, META, Shape, Value, spec_of
from torchshim._ops import conversion, global_tensors, gradients
from torchshim._ops.arguments import expect_tensor, new_shape
from torchshim._ops.shapes import views
from torchshim._tensor import devices, dtypes, layouts, primitives, promotion
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.dispatch import as_number
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_in_format
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH, public, write_out
from torchshim._tensor.storage import filled
from torchshim._tensor.tangents import carried
from torchshim._tensor.tensor import Tensor, alias, host_array, on_storage, wrap, wrap_host

common(TORCH, "`pin_memory=` and `non_blocking=` are accepted and have no effect: JAX stages transfers itself, and "
       "neither changes a result.",
       "`empty` and its kin give zeros, where PyTorch gives whatever the memory held.")


def new_layout(shape: Shape, default: dtypes.dtype | None = None, like: Tensor | None = None, *, dtype: Any = None,
               layout: Any = None, device: Any = None, memory_format: Any = layouts.contiguous_format,
               pin_memory: bool | None = False) -> Layout:
    """The layout that a factory's keyword arguments ask for. `like` gives the default dtype and device."""
    del pin_memory
    if layout is not None and layout is not layouts.strided:
        raise NotImplementedError(f"this makes only dense tensors, but got layout={layout!r}. Call to_sparse() on one.")
    spec = spec_of(shape, dtypes.as_dtype(dtype, default or (None if like is None else like.dtype))._numpy,
                   devices.resolve(device, None if like is None else like._layout.spec.device))
    if spec.nbytes >> 63:
        raise RuntimeError(f"a tensor of shape {list(shape)} would take {spec.nbytes} bytes, more than a storage holds")
    if memory_format is layouts.contiguous_format:
        return contiguous_layout(spec)
    return layout_in_format(spec, memory_format, contiguous_layout(spec) if like is None else like._layout)


def factory(function: Callable[..., Tensor], name: str | None = None) -> Callable[..., Tensor]:
    """Publish a function that makes a tensor. Given `out=`, it makes one of that tensor's dtype and device."""
    name = name or function.__name__

    @functools.wraps(function)
    def make(*args: Any, out: Tensor | None = None, **kwargs: Any) -> Tensor:
        if "placement" in kwargs or "sbp" in kwargs:
            return global_tensors.spelling().made(make, name, args, {**kwargs, "out": out})
        if out is None:
            return function(*args, **kwargs)
        if dtypes.as_dtype(kwargs.pop("dtype", None), expect_tensor(name, out).dtype) is not out.dtype:
            raise RuntimeError(f"{name}(): the dtype given does not match the dtype of `out`, which is {out.dtype}")
        wanted = kwargs.pop("requires_grad", False)
        result = function(*args, **{"device": out.device, "dtype": out.dtype, **kwargs})
        return finish(write_out(name, out, result), wanted)

    *named, options = inspect.signature(function).parameters.values()
    keyword = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="Tensor | None")
    setattr(make, "__signature__", inspect.signature(function).replace(parameters=[*named, keyword, options]))
    public(TORCH, name=name)(make)
    return function


def finish(result: Tensor, requires_grad: bool) -> Tensor:
    """A new tensor, made a leaf if asked."""
    return gradients.requires_grad_(result) if requires_grad else result


def from_host(layout: Layout, compute: Callable[[], Any], requires_grad: bool = False) -> Tensor:
    """A tensor with the elements of a fresh NumPy array, which is not computed for the meta device."""
    spec, layout = layout.spec, layout.plain
    if spec.device == META:
        return finish(wrap(Value(spec), layout), requires_grad)
    with np.errstate(all="ignore"):
        array = cast_on_host(np.asarray(compute()), spec.dtype).reshape(spec.shape)
    value = Value(spec, array) if spec.device == CPU else wrap_host(array, spec.device)._storage.value
    return finish(wrap(value, layout), requires_grad)


@functools.cache
def _integer_range(dtype: dtypes.dtype) -> tuple[int, int]:
    limits = np.iinfo(dtype._numpy)
    return limits.min, limits.max


def checked_number(item: Any, dtype: dtypes.dtype, many: bool = False) -> Any:
    """A number, or a tensor of one element, as a Python number that `dtype` can hold.

    As in PyTorch, float16 overflows to infinity unless the number is to fill `many` elements.
    """
    value = item.item() if isinstance(item, Tensor) else as_number(item)
    if value is None:
        raise TypeError(f"expected a number, not {type(item).__name__}")
    if isinstance(value, complex) and not dtype.is_complex and dtype is not dtypes.bool_:
        if value.imag:
            raise RuntimeError(f"{dtype} would lose the imaginary part of {value}. Choose a complex dtype.")
        value = value.real
    if dtype._numpy.kind in "iu":
        least, most = _integer_range(dtype)
        fits = (least or (-most if isinstance(value, int) else 0)) <= value <= most
    elif many and dtype is dtypes.float16:
        fits = not math.isfinite(value) or abs(value) <= 65504
    else:
        fits = dtype is not dtypes.float32 or not math.isfinite(value) or abs(value) <= 3.4028234663852886e38
    if not fits:
        raise RuntimeError(f"{value} does not fit in {dtype} and would overflow. Choose a wider dtype.")
    return value


def scalar_like(like: Tensor, item: Any) -> Tensor:
    """A number as a 0-d CPU tensor of the dtype of `like`."""
    return wrap(filled(spec_of((), like.dtype._numpy, "cpu"), checked_number(item, like.dtype)))


def _full(layout: Layout, item: Any, requires_grad: bool) -> Tensor:
    return finish(wrap(filled(layout.spec, item), layout), requires_grad)


def _constant_factories(name: str, item: int, contents: str) -> Callable[..., Tensor]:
    """Publish `name`, `name_like` and `Tensor.new_name`, and return the first."""

    def make(shape: Shape, like: Tensor | None, requires_grad: bool, **options: Any) -> Tensor:
        if options.get("layout") not in (None, layouts.strided) and not item:
            return _deferred.module("_ops.sparse.construction").zeros(shape, like, requires_grad, **options)
        return _full(new_layout(shape, like=like, **options), item, requires_grad)

    def plain(*sizes: Any, size: Any = None, requires_grad: bool = False, **options: Any) -> Tensor:
        if not sizes and size is None:
            raise TypeError(f"{name}() needs a size")
        return make(new_shape(sizes, size), None, requires_grad, **options)

    def like(input: Tensor, *, requires_grad: bool = False, memory_format: Any = None, **options: Any) -> Tensor:
        shape = expect_tensor(f"{name}_like", input)._layout.shape
        return make(shape, input, requires_grad, memory_format=memory_format, **options)

    def new(input: Tensor, *sizes: Any, size: Any = None, requires_grad: bool = False, **options: Any) -> Tensor:
        return make(new_shape(sizes, size), input, requires_grad, **options)

    plain.__doc__ = f"A tensor of {contents}."
    like.__doc__ = f"A tensor of {contents}, by default with the shape, dtype, device and strides of `input`."
    new.__doc__ = f"A tensor of {contents}, by default with this tensor's dtype and device."
    public(TORCH, name=f"{name}_like")(like)
    public(TENSOR, name=f"new_{name}")(new)
    return factory(plain, name)


zeros = _constant_factories("zeros", 0, "zeros")
ones = _constant_factories("ones", 1, "ones")
empty = _constant_factories("empty", 0, "elements that are yet to be set")


@factory
def full(size: Sequence[int], fill_value: Any, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """A tensor with one value everywhere, by default of that value's dtype."""
    item = fill_value.item() if isinstance(fill_value, Tensor) else fill_value
    layout = new_layout(new_shape((size,)), dtypes.of_kind(np.asarray(item).dtype.kind), **options)
    return _full(layout, checked_number(item, layout.dtype, layout.spec.size > 1), requires_grad)


@public(TORCH)
def full_like(input: Tensor, fill_value: Any, *, requires_grad: bool = False, memory_format: Any = None,
              **options: Any) -> Tensor:
    """A tensor with one value everywhere, by default with the shape, dtype, device and strides of `input`."""
    layout = new_layout(input._layout.shape, like=input, memory_format=memory_format, **options)
    return _full(layout, checked_number(fill_value, layout.dtype, layout.spec.size > 1), requires_grad)


@public(TENSOR)
def new_full(input: Tensor, size: Sequence[int], fill_value: Any, *, requires_grad: bool = False,
             **options: Any) -> Tensor:
    """A tensor with one value everywhere, by default with this tensor's dtype and device."""
    layout = new_layout(new_shape((size,)), like=input, **options)
    return _full(layout, checked_number(fill_value, layout.dtype, layout.spec.size > 1), requires_grad)


@public(TORCH, TENSOR)
def fill_(input: Tensor, value: Any) -> Tensor:
    """Set every element to a number, or to the value of a 0-d tensor."""
    target, layout = input, input._layout
    for axis in range(len(layout.shape)) if layout.repeats else ():
        target = target if layout.strides[axis] else views.narrow(target, axis, 0, 1)
    if isinstance(value, Tensor):
        if value.ndim:
            raise RuntimeError(f"fill_ takes a number or a tensor without dimensions, but got a {value.ndim}D one. "
                               "Use copy_() for several values.")
        primitives.copy_into(target, value)
    else:
        value = checked_number(value, input.dtype, input.numel() > 1)
        primitives.assign(target, wrap(filled(target._layout.spec, value)))
    return input


@public(TORCH)
def fill(input: Tensor, value: Any) -> Tensor:
    """A copy with every element set to a number, or to the value of a 0-d tensor."""
    return fill_(views.clone(input), value)


@public(TORCH, TENSOR)
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    return fill_(input, 0)


def _numbers(*items: Any) -> list[Any]:
    numbers = [item.item() if isinstance(item, Tensor) else as_number(item) for item in items]
    if None in numbers:
        raise TypeError(f"expected numbers, but got {items!r}")
    return numbers


@factory
def arange(start: Any = 0, end: Any = None, step: Any = 1, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """The numbers from `start` up to but without `end`, `step` apart. A single argument is the end."""
    start, end, step = _numbers(*((0, start) if end is None else (start, end)), step)
    if not step or not all(map(math.isfinite, (start, end))) or (end - start) * step < 0:
        raise RuntimeError(f"arange: cannot go from {start} to {end} in steps of {step}")
    whole = all(isinstance(item, int) for item in (start, end, step))
    dtype = dtypes.as_dtype(options.pop("dtype", None), dtypes.int64 if whole else None)
    if dtype is dtypes.bool_ or dtype.is_complex:
        raise NotImplementedError(f"arange is not implemented for {dtype}")
    if dtype is dtypes.int64 and not whole:
        start, end, step, whole = int(start), int(end), int(step), True
        if not step:
            raise ValueError("arange: the step must be nonzero once it is rounded to an integer for torch.int64")
    count = len(range(start, end, step)) if whole else math.ceil((end - start) / step)
    if not dtype.is_floating_point:
        start, step = int(start), int(step)
    return from_host(new_layout((count,), dtype, **options), lambda: start + np.arange(count) * step, requires_grad)


@functools.partial(factory, name="range")
def _range(start: Any, end: Any, step: Any = 1, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """As `arange`, but with `end` included and a floating dtype by default."""
    start, end, step = _numbers(start, end, step)
    if not step or not all(map(math.isfinite, (start, end))) or (end - start) * step < 0:
        raise RuntimeError(f"range: cannot go from {start} to {end} in steps of {step}")
    if promotion.category(dtypes.as_dtype(options.get("dtype"))) < 2:
        start, end, step = int(start), int(end), int(step)
    count = int((end - start) / step + 1)
    return from_host(new_layout((count,), **options), lambda: start + np.arange(count) * step, requires_grad)


def _spaced(name: str, start: Any, end: Any, steps: int, options: dict[str, Any]) -> tuple[Any, Any, Layout]:
    """The ends as numbers, and the layout of the result."""
    if any(isinstance(item, Tensor) and item.ndim for item in (start, end)):
        raise RuntimeError(f"{name}: start and end are numbers or tensors without dimensions. "
                           "Index or squeeze() them first.")
    start, end = _numbers(start, end)
    default = dtypes.of_kind("c" if isinstance(start + end, complex) else "f")
    layout = new_layout(new_shape((steps,)), default, **options)
    if default.is_complex and not layout.dtype.is_complex:
        raise RuntimeError(f"{name}: the ends are complex, but dtype is {layout.dtype}")
    if layout.dtype is dtypes.bool_ and layout.spec.size > 1:
        raise NotImplementedError(f"{name} is not implemented for torch.bool")
    return (int(start), int(end), layout) if promotion.category(layout.dtype) < 2 else (start, end, layout)


def _between(start: Any, end: Any, steps: int, working: Any = None) -> np.ndarray:
    """Each half is counted from its own end, so that both ends are exact. `working` rounds each partial result."""
    place = np.arange(steps)
    ahead, behind, gaps = (np.asarray(item, working) for item in (place, place[::-1], max(steps - 1, 1)))
    if working is not None:
        start, end = np.asarray([start, end]).astype(working)
    step = (end - start) / gaps
    return np.where(place < max(steps // 2, 1), start + step * ahead, end - step * behind)


def _narrow(layout: Layout) -> Any:
    """The dtype if it is a 16-bit float, in which PyTorch's rounding on the way shows in the result."""
    return layout.spec.dtype if layout.dtype in (dtypes.float16, dtypes.bfloat16) else None


@factory
def linspace(start: Any, end: Any, steps: int, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    start, end, layout = _spaced("linspace", start, end, steps, options)
    return from_host(layout, lambda: _between(start, end, layout.spec.size, _narrow(layout)), requires_grad)


@factory
def logspace(start: Any, end: Any, steps: int, base: float = 10.0, *, requires_grad: bool = False,
             **options: Any) -> Tensor:
    """`base` to the power of `steps` evenly spaced numbers from `start` to `end`."""
    start, end, layout = _spaced("logspace", start, end, steps, options)
    if _narrow(layout) is not None and layout.spec.size > 1:
        start, end = np.asarray([start, end]).astype(layout.spec.dtype).tolist()
    return from_host(layout, lambda: float(base) ** _between(start, end, layout.spec.size), requires_grad)


@public(TORCH)
def scalar_tensor(s: Any, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """A 0-d tensor, by default of the default floating dtype whatever the number."""
    layout = new_layout((), **options)
    return _full(layout, checked_number(s, layout.dtype), requires_grad)


def _strided(like: Tensor | None, size: Sequence[int], stride: Sequence[int], requires_grad: bool = False,
             **options: Any) -> Tensor:
    spec, strides = new_layout(new_shape((size,)), like=like, **options).spec, new_shape((stride,))
    if len(strides) != len(spec.shape):
        raise RuntimeError(f"dimensionality of sizes ({len(spec.shape)}) must match that of strides ({len(strides)})")
    layout = layouts.layout_of(spec, strides)
    whole = _full(layout if layout.dense else layout.with_geometry([layout.span], [1]), 0, False)
    return finish(on_storage(whole._storage, layout), requires_grad)


@public(TORCH)
def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    """A tensor with these strides, whose elements are yet to be set."""
    return _strided(None, size, stride, **options)


@public(TENSOR)
def new_empty_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], **options: Any) -> Tensor:
    """`empty_strided`, by default with this tensor's dtype and device."""
    return _strided(input, size, stride, **options)


@public(TORCH)
def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Any) -> Tensor:
    """A dense tensor whose dimensions lie in memory in the given order, outermost first."""
    if sorted(physical_layout) != list(range(len(size))):
        raise RuntimeError(f"physical_layout must name each of {len(size)} dimensions once, but is {physical_layout}")
    return _strided(None, size, layouts.strides_in_order(new_shape((size,)), physical_layout), **options)


@factory
def eye(n: int, m: int | None = None, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """The identity matrix, with `n` rows and `m` columns, by default `n`."""
    layout = new_layout(new_shape((n, n if m is None else m)), **options)
    return from_host(layout, lambda: np.eye(layout.shape[0], layout.shape[1], dtype=layout.spec.dtype), requires_grad)


def _leaf_dtypes(data: Any, found: set[dtypes.dtype]) -> Any:
    """Nested sequences with their tensors as arrays. The dtypes that their elements ask for go into `found`."""
    if isinstance(data, Tensor):
        found.add(data.dtype)
        return host_array(data).reshape(()) if data.numel() == 1 else _refuse_nested(data)
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(dtypes.from_numpy(data.dtype.newbyteorder("=")))
        return data
    if isinstance(data, (bool, int, float, complex)):
        found.add(dtypes.of_kind(np.dtype(type(as_number(data))).kind))
        return data
    if isinstance(data, (str, bytes, dict)) or not hasattr(data, "__len__") or not hasattr(data, "__getitem__"):
        kind = TypeError if isinstance(data, (str, bytes)) else RuntimeError
        raise kind(f"Could not infer dtype of {type(data).__name__}: a tensor is made from numbers, sequences of them "
                   "or an array")
    kinds = set(map(type, data))
    if kinds <= {bool, int, float}:
        found.update(dtypes.of_kind(np.dtype(kind).kind) for kind in kinds)
        return data if isinstance(data, (list, tuple)) else list(data)
    return [_leaf_dtypes(item, found) for item in data]


def _refuse_nested(item: Tensor) -> None:
    raise ValueError(f"a tensor inside a list stands for one number, but this one has the shape {list(item.shape)}. "
                     "Join tensors with torch.stack().")


@public(TORCH)
def tensor(data: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False,
           pin_memory: bool = False, placement: Any = None, sbp: Any = None) -> Tensor:
    """A new tensor with a copy of `data`: a number, nested sequences, an array or a tensor."""
    if placement is not None or sbp is not None:
        return global_tensors.spelling().made(tensor, "tensor", (data,), {
            "dtype": dtype, "device": device, "requires_grad": requires_grad, "placement": placement, "sbp": sbp})
    if isinstance(data, Tensor):
        return finish(conversion.to(alias(data), device=device, dtype=dtype, copy=True), requires_grad)
    if hasattr(data, "__array__") and not isinstance(data, np.generic):
        data = np.asarray(data)
    found: set[dtypes.dtype] = set()
    nested = _leaf_dtypes(data, found)
    inferred = functools.reduce(promotion.promote_types, found) if found else None
    try:
        array = np.array(nested, order="C")
    except ValueError:
        raise ValueError("the nested sequences differ in length, so they do not make a tensor") from None
    layout = new_layout(array.shape, inferred, dtype=dtype, device=device, pin_memory=pin_memory)
    numbers, kind = not isinstance(data, (np.ndarray, np.generic)) and array.size, promotion.category(layout.dtype)
    if numbers and array.dtype.kind == "c" and kind in (1, 2):
        raise TypeError(f"complex numbers cannot be converted to {layout.dtype}")
    if numbers and kind == 1 and array.dtype != layout.spec.dtype:
        if array.dtype.kind in "Ou" and layout.dtype is not dtypes.uint64 and np.max(np.abs(array)) >= 1 << 63:
            raise ValueError("Overflow when unpacking long long: an integer does not fit in 64 bits")
        checked_number(array.min(), layout.dtype)
        checked_number(array.max(), layout.dtype)
        if array.dtype.kind == "f":  # integers beyond 2**53 were rounded on the way
            array = np.array(nested, object).astype(layout.spec.dtype)
    return from_host(layout, lambda: array, requires_grad)


@public(TORCH)
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """`data` as a tensor, sharing its memory and keeping its history where the dtype and device allow."""
    if isinstance(data, np.ndarray):
        data, device = conversion.from_numpy(data), devices.resolve(device)
    if isinstance(data, Tensor):
        return conversion.to(data, device=device, dtype=dtype)
    return tensor(data, dtype=dtype, device=device)


@public(TENSOR)
def new_tensor(input: Tensor, data: Any, *, dtype: Any = None, device: Any = None,
               requires_grad: bool = False) -> Tensor:
    """A new tensor with a copy of `data`, by default with this tensor's dtype and device."""
    return tensor(data, dtype=dtype or input.dtype, device=input.device if device is None else device,
                  requires_grad=requires_grad)


def construct(arguments: Sequence[Any], dtype: dtypes.dtype, device: Any) -> Tensor:
    """The old constructors: integers are sizes, and anything else is data."""
    if len(arguments) == 1 and isinstance(arguments[0], Tensor):
        source = arguments[0]
        return views.view(source, source.shape) if mode.grad and edge_of(source) else carried(source, alias(source))
    if len(arguments) == 1 and isinstance(arguments[0], np.ndarray):
        return as_tensor(arguments[0], dtype, device)
    if len(arguments) == 1 and isinstance(arguments[0], Sequence) and not isinstance(arguments[0], layouts.Size):
        return tensor(arguments[0], dtype=dtype, device=device)
    return empty(*arguments or (0,), dtype=dtype, device=device)


def _new(cls: type[Tensor], *arguments: Any, device: Any = None) -> Tensor:
    made = construct(arguments, dtypes.Default.floating, device or "cpu")
    result = carried(made, alias(made, cls))
    result._edge, result._view = made._edge, made._view
    return result


Tensor.__new__ = staticmethod(_new)  # type: ignore[method-assign, assignment]
