"""Pickling and copying tensors. The rebuilding functions have the names and arguments that PyTorch's files use."""

from __future__ import annotations

import collections
import copy
import copyreg
import io
import operator
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._api import storage_objects
from torchshim._api.storage_objects import TypedStorage, UntypedStorage
from torchshim._api.subclasses import Hollow, _make_wrapper_subclass
from torchshim._engine import META, Value, spec_of
from torchshim._ops import gradients
from torchshim._ops.coded import quantized
from torchshim._ops.coded.complex_half import Halves
from torchshim._ops.coded.holding import Coded, codes_of
from torchshim._ops.creation import finish, tensor
from torchshim._ops.shapes import views
from torchshim._ops.sparse import blocks, construction
from torchshim._ops.sparse.entries import Entries, entries_of, is_sparse
from torchshim._ops.sparse.members import shown_values
from torchshim._ops.sparse.patterns import BLOCKED, COO
from torchshim._tensor import dtypes, memory
from torchshim._tensor.layouts import CONJUGATED, NEGATED, Layout, layout_of
from torchshim._tensor.publish import TENSOR, export
from torchshim._tensor.routing import is_routed
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor, alias, on_storage, wrap

_MOST_ELEMENTS = (1 << 63) - 1
_FLAGS = {CONJUGATED: "conj", NEGATED: "neg"}


def checked_layout(size: Sequence[int], stride: Sequence[int], offset: int, dtype: dtypes.dtype, device: str) -> Layout:
    """The layout for sizes and strides that come from outside."""
    shape, strides = tuple(map(operator.index, size)), tuple(map(operator.index, stride))
    numbers = (*shape, *strides, operator.index(offset))
    if len(shape) != len(strides) or min(numbers) < 0 or max(numbers) > _MOST_ELEMENTS:
        raise RuntimeError(f"sizes {list(shape)}, strides {list(strides)} and offset {offset} describe no tensor")
    spec = spec_of(shape, dtypes.as_dtype(dtype)._numpy, device)
    if spec.size > _MOST_ELEMENTS:
        raise RuntimeError(f"a tensor of shape {list(shape)} has more elements than 64 bits can count")
    return layout_of(spec, strides)


def _as_halves(codes: Tensor) -> Tensor:
    return Halves(codes, dtypes.complex32).tensor()


def _rebuild_tensor_v3(storage: Any, storage_offset: int, size: Sequence[int], stride: Sequence[int],
                       requires_grad: bool, backward_hooks: Any, dtype: dtypes.dtype, metadata: Any = None) -> Tensor:
    del backward_hooks  # always empty: hooks are not saved
    if not isinstance(storage, (TypedStorage, UntypedStorage)):
        raise TypeError(f"a tensor is rebuilt from a storage, not from {type(storage).__name__}")
    if dtype is dtypes.complex32:
        result = _as_halves(_rebuild_tensor_v3(storage, storage_offset, size, stride, False, None, dtypes.int32))
        result = -result if metadata and metadata.get("neg") else result
        return finish(alias(result.conj()) if metadata and metadata.get("conj") else result, requires_grad)
    inner = storage._storage
    layout = checked_layout(size, stride, storage_offset, dtype, inner.layout.spec.device)
    if layout.span and layout.spec.device == "meta":  # loaders that put off the reading give an empty storage
        needed = (storage_offset + layout.span) * dtype.itemsize
        if needed > inner.layout.spec.nbytes:
            memory.resize(inner, needed)
    elif layout.span:
        inner.check_bounds(layout, storage_offset)
    memory.fit(inner, layout, storage_offset)
    conjugated, negated = (bool(metadata and metadata.get(flag)) for flag in _FLAGS.values())
    sign = (CONJUGATED if conjugated else "") if layout.dtype.is_complex else NEGATED if negated else ""
    result = on_storage(inner, layout.with_sign(sign), storage_offset)
    if negated and layout.dtype.is_complex:  # only a private function of PyTorch makes such a view
        result = -result
    return finish(result, requires_grad)


def _rebuild_tensor_v2(storage: TypedStorage, storage_offset: int, size: Sequence[int], stride: Sequence[int],
                       requires_grad: bool, backward_hooks: Any, metadata: Any = None) -> Tensor:
    return _rebuild_tensor_v3(storage, storage_offset, size, stride, requires_grad, backward_hooks, storage._dtype,
                              metadata)


def _rebuild_tensor(storage: TypedStorage, storage_offset: int, size: Sequence[int], stride: Sequence[int]) -> Tensor:
    return _rebuild_tensor_v2(storage, storage_offset, size, stride, False, None)


def _rebuild_meta_tensor_no_storage(dtype: dtypes.dtype, size: Sequence[int], stride: Sequence[int],
                                    requires_grad: bool) -> Tensor:
    if dtype is dtypes.complex32:
        return finish(_as_halves(_rebuild_meta_tensor_no_storage(dtypes.int32, size, stride, False)), requires_grad)
    layout = checked_layout(size, stride, 0, dtype, META)
    whole = layout if layout.dense else memory.flat_layout(layout.span, layout.dtype, META)
    return finish(on_storage(wrap(Value(whole.spec), whole)._storage, layout), requires_grad)


def _rebuild_qtensor(storage: TypedStorage, storage_offset: int, size: Sequence[int], stride: Sequence[int],
                     quantizer_params: Sequence[Any], requires_grad: bool, backward_hooks: Any) -> Tensor:
    dtype = quantized.checked_dtype(getattr(storage, "dtype", None))
    layout = checked_layout(size, stride, storage_offset, dtype._codes, str(storage.device))
    scheme, *parameters = quantizer_params
    if (scheme, len(parameters)) not in ((quantized.PER_TENSOR, 2), (quantized.PER_CHANNEL, 3),
                                         (quantized.FLOAT_PARAMETERS, 3)):
        raise RuntimeError(f"no quantized tensor has the scheme {scheme} with {len(parameters)} parameters")
    if scheme is not quantized.PER_TENSOR and isinstance(parameters[0], list):  # as PyTorch 1.3 wrote them
        parameters[:2] = tensor(parameters[0], dtype=dtypes.float64), tensor(parameters[1])
    quantizer = quantized.quantizer_for(dtype, layout.shape, *parameters)
    if quantizer.per_byte > 1:
        if storage_offset or not layout.contiguous or len(storage) * quantizer.per_byte < layout.spec.size:
            raise RuntimeError(f"a {dtype} tensor lies whole at the start of its storage, but this one does not")
        size, stride = (len(storage),), (1,)
    codes = _rebuild_tensor_v2(storage, storage_offset, size, stride, False, backward_hooks)
    return finish(quantized.Quantized(codes, quantizer, layout).tensor(), requires_grad)


def _reduce_quantized(input: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
    quantizer = quantized.quantizer_of("pickle", input)
    parameters = (quantizer.scheme, *quantizer[1:3 if quantizer.axis is None else 4])
    return _rebuild_qtensor, (storage_objects.typed(input.untyped_storage(), input.dtype), input._offset,
                              input._layout.shape, input.stride(), parameters, False, collections.OrderedDict())


def _rebuild_sparse_tensor(layout: Any, data: Sequence[Any]) -> Tensor:
    count = 2 if construction.known_layout(BLOCKED.get(layout, layout)) is COO else 3
    if not isinstance(data, tuple) or len(data) <= count or not all(isinstance(item, Tensor) for item in data[:count]):
        raise TypeError(f"a {layout} tensor is rebuilt from {count} tensors and a size")
    *indices, values = map(alias, data[:count])
    if values.is_meta and layout not in BLOCKED:
        places = checked_layout(data[count], [0] * len(data[count]), 0, values.dtype, META)
        result = construction.without_entries(layout, places, len(indices[0]) if layout is COO else indices[0].ndim + 1)
    elif layout is COO:
        result = construction.sparse_coo_tensor(indices[0], values, data[2], is_coalesced=any(data[3:4]))
    else:
        result = construction.sparse_compressed_tensor(indices[0], indices[1], values, data[3], layout=layout)
    return finish(result, gradients.requires_grad(data[count - 1]))


def _reduce_sparse(input: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
    grid = blocks.grid_of(input) if blocks.is_blocked(input) else input
    entries, values = entries_of(grid), shown_values(grid)
    if entries.form is COO:  # as in PyTorch, whose files leave it out, `requires_grad` is kept only by a Parameter
        return _rebuild_sparse_tensor, (COO, (*entries.indices(), values, input.shape, entries.pattern.coalesced))
    values = finish(values, gradients.requires_grad(input))
    return _rebuild_sparse_tensor, (input.layout, (*entries.indices(), values, input.shape))


def _rebuild_wrapper_subclass(cls: type[Tensor], dtype: dtypes.dtype, size: Sequence[int], stride: Sequence[int],
                              storage_offset: int, layout: Any, device: Any, requires_grad: bool) -> Tensor:
    checked_layout(size, stride, storage_offset, dtype, META)
    return _make_wrapper_subclass(cls, size, stride, storage_offset, dtype=dtype, layout=layout, device=device,
                                  requires_grad=requires_grad)


def _rebuild_from_type_v2(func: Callable[..., Tensor], new_type: type, args: Sequence[Any], state: Any) -> Tensor:
    if not isinstance(new_type, type) or not issubclass(new_type, Tensor):
        raise TypeError(f"a tensor is rebuilt as a subclass of Tensor, not as {new_type!r}")
    made = func(*args)
    result = finish(alias(made, new_type), made._edge is not None)
    if hasattr(new_type, "__setstate__"):
        result.__setstate__(state)  # type: ignore[attr-defined]
    else:
        set_state(result, state)
    return result


def state_of(input: Tensor) -> Any:
    """The attributes that were set on a tensor: a dictionary, or a pair of them if its class has slots."""
    if type(input).__getstate__ is not object.__getstate__:
        return input.__getstate__()
    if input.__class__ is Tensor:
        return input.__dict__ or None
    both: Any = object.__getstate__(input)
    state, slots = both[0], {name: item for name, item in both[1].items() if name not in Tensor.__slots__}
    return (state, slots) if slots else state


def set_state(input: Tensor, state: Any) -> None:
    """Set the attributes that `state_of` gave."""
    for part in state if isinstance(state, tuple) else (state,):
        for name, item in (part or {}).items():
            if name in Tensor.__slots__:
                raise RuntimeError(f"the saved attributes of a tensor include {name!r}, which is reserved")
            setattr(input, name, item)


def _reduce_plain(input: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
    layout, requires_grad = input._layout, gradients.requires_grad(input)
    if is_sparse(input) or blocks.is_blocked(input):
        return _reduce_sparse(input)
    if quantized.is_quantized(input):
        return _reduce_quantized(input)
    if isinstance(input._storage, Hollow):
        return _rebuild_wrapper_subclass, (type(input), layout.dtype, layout.shape, layout.strides, input._offset,
                                           input.layout, input.device, requires_grad)
    if layout.spec.device == META:
        return _rebuild_meta_tensor_no_storage, (layout.dtype, layout.shape, layout.strides, requires_grad)
    storage = storage_objects.untyped((codes_of(input) if layout.dtype is dtypes.complex32 else input)._storage)
    view: tuple[Any, ...] = (input._offset, layout.shape, layout.strides, requires_grad, collections.OrderedDict())
    flags = [{_FLAGS[layout.sign]: True}] if layout.sign else []
    if layout.dtype in storage_objects.TYPE_NAMES:
        return _rebuild_tensor_v2, (storage_objects.typed(storage, layout.dtype), *view, *flags)
    return _rebuild_tensor_v3, (storage, *view, layout.dtype, *flags)


def _reduce_ex(self: Tensor, proto: int) -> tuple[Any, ...]:
    """The tensor for `pickle` and `copy.copy`: its whole storage, its view of it, and its attributes."""
    del proto
    function, arguments = _reduce_plain(self)
    state = state_of(self)
    if self.__class__ is Tensor and not state:
        return function, arguments
    return _rebuild_from_type_v2, (function, type(self), arguments, state)


def _copied_storage(input: Tensor, memo: dict[Any, Any]) -> Storage:
    if isinstance(input._storage, Hollow):
        return Hollow(input._layout)
    if isinstance(input._storage, Coded):
        return input._storage.like(copy.deepcopy(input._storage.codes, memo))
    if blocks.is_blocked(input):
        return alias(input).clone()._storage
    if is_sparse(input):
        return Entries(entries_of(input).pattern, views.clone(entries_of(input).values))
    return storage_objects.deep_copy(input._storage, memo)


def _deepcopy(self: Tensor, memo: dict[Any, Any]) -> Tensor:
    """A leaf with a copy of the storage, the gradient and the attributes. Views of one storage stay so."""
    if not gradients.is_leaf(self):
        raise RuntimeError("deepcopy takes leaf tensors, but this one was computed from tensors that require grad. "
                           "Use tensor.detach().clone().")
    result = finish(on_storage(_copied_storage(self, memo), self._layout, self._offset, type(self)),
                    gradients.requires_grad(self))
    memo[id(self)] = result
    result._grad = copy.deepcopy(self._grad, memo)
    for kind in type(self).__mro__[:type(self).__mro__.index(Tensor)]:
        for name in {*kind.__dict__.get("__slots__", ())} - {"__dict__", "__weakref__"}:
            if hasattr(self, name):
                setattr(result, name, copy.deepcopy(getattr(self, name), memo))
    result.__dict__.update(copy.deepcopy(self.__dict__, memo))
    return result


def _reduce_compactly(input: Tensor) -> Any:
    if not is_routed(input) and input._layout.spec.nbytes < input._storage.layout.spec.nbytes:
        part = finish(views.clone(alias(input)), gradients.requires_grad(input))
        part.__dict__.update(input.__dict__)
        return _reduce_ex(part, 0)
    return _reduce_ex(input, 0)


def dumps_compactly(item: Any) -> bytes:
    """A pickle in which a small view of a large storage, such as a row of a data set, takes only its own elements."""
    file = io.BytesIO()
    pickler = pickle.Pickler(file, pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {**copyreg.dispatch_table, Tensor: _reduce_compactly}  # type: ignore[attr-defined]
    pickler.dump(item)
    return file.getvalue()


export(TENSOR, "__reduce_ex__", _reduce_ex)
export(TENSOR, "__deepcopy__", _deepcopy)
