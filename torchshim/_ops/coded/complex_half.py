"""`complex32`. An element is two float16 numbers in one int32, and arithmetic goes by way of complex64."""

from __future__ import annotations

import functools
import math
from typing import Any

from torchshim._engine.ir.values import number, spec_of
from torchshim._ops import conversion, creation
from torchshim._ops.coded.holding import COPYING, REARRANGING, Call, Coded, codes_of, rearranged
from torchshim._ops.pointwise import complex_numbers
from torchshim._ops.shapes import views
from torchshim._ops.sparse.tape import derived
from torchshim._tensor import dtypes, layouts, primitives, promotion, routing
from torchshim._tensor.aliasing import STALE_VIEW, Regather, View, edge_of, make_view
from torchshim._tensor.dtypes import complex32, complex64, float16, float32
from torchshim._tensor.layouts import CONJUGATED, NEGATED, Layout, layout_of
from torchshim._tensor.modes import mode
from torchshim._tensor.nodes import Node
from torchshim._tensor.publish import EXPORTS, TORCH
from torchshim._tensor.tensor import Tensor, alias, on_storage

_IN_PLACE = """
    add sub mul div true_divide neg pow reciprocal sqrt exp sgn conj_physical addcmul addcdiv lerp masked_fill index_add
    index_copy index_fill index_put tril triu"""
_COMPUTED = _IN_PLACE + """
    __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __rtruediv__ __pow__ __neg__ __pos__ __abs__
    __eq__ __ne__ __matmul__ subtract multiply divide rsub negative positive abs angle square log sin cos tanh eq ne
    equal allclose isclose isfinite isinf isnan isreal nonzero where sum mean prod cumsum norm linalg.vector_norm
    matmul mm bmm einsum outer dot cat concat concatenate stack hstack vstack dstack column_stack block_diag diag
    diag_embed roll flip repeat tile repeat_interleave gather masked_select fill nn.functional.pad fft.fftshift
    fft.ifftshift fft.fft fft.ifft fft.fft2 fft.ifft2 fft.fftn fft.ifftn fft.irfft fft.irfft2 fft.irfftn zeros ones
    empty full eye scalar_tensor tensor zeros_like ones_like empty_like full_like new_zeros new_ones new_empty
    new_full new_tensor"""


class Halves(Coded):
    """The storage of a complex32 tensor."""

    __slots__ = ()
    advice = "Convert it with cfloat() first."

    def like(self, codes: Tensor) -> Halves:
        return Halves(codes, complex32)

    def numbers(self, tensor: Tensor) -> Tensor:
        return widened(alias(tensor))

    def attribute(self, name: str, tensor: Tensor) -> Tensor:
        if name in ("real", "imag"):
            return _part(name == "imag", None, tensor)
        if name in ("H", "mH"):
            return _conjugated(self.attribute("mT", tensor))
        return super().attribute(name, tensor)

    def as_gradient(self, grad: Tensor, node: Node, layout: Layout) -> Tensor:
        if isinstance(node, Regather) and layout.dtype is complex32:
            raise NotImplementedError(STALE_VIEW)
        if grad._layout.spec is layout.spec:
            return grad
        return primitives.sum_to_size(widened(grad), layout.shape).to(layout.spec.device, layout.dtype)


def _is_half(item: Any) -> bool:
    return isinstance(item, Tensor) and item._layout.dtype is complex32


def _signed(input: Tensor, sign: str) -> Tensor:
    input._layout = input._layout.with_sign(sign)
    return input


def _view_of(source: Tensor, result: Tensor) -> Tensor:
    """Have a view notice when the history of its base changes."""
    base = source if source._view is None else source._view.base
    result._view = View(base, base._edge, mode.grad)
    return result


def _conjugated(input: Tensor) -> Tensor:
    result = _signed(alias(input), "" if input._layout.sign else CONJUGATED)
    return _view_of(input, derived(result, "Conj", (input, _conjugated)))


def _resolved(input: Tensor) -> Tensor:
    return narrowed(widened(input)) if input._layout.sign else input


def _pairs(input: Tensor) -> Tensor:
    """The memory of a complex32 tensor without a sign, as float16 with one more dimension."""
    codes = codes_of(input)
    spec = spec_of((*input.shape, 2), float16._numpy, input._layout.spec.device)
    result = on_storage(codes._storage, layout_of(spec, (*(2 * step for step in codes.stride()), 1)), 2 * codes._offset)
    result._counter = codes._counter
    return derived(result, "ViewAsReal", (input, lambda grad: _from_pairs(
        views.clone(grad, memory_format=layouts.contiguous_format))))


def _from_pairs(pairs: Tensor) -> Tensor:
    spec = spec_of(pairs._layout.shape[:-1], dtypes.int32._numpy, pairs._layout.spec.device)
    codes = on_storage(pairs._storage, layout_of(spec, tuple(step // 2 for step in pairs.stride()[:-1])),
                       pairs._offset // 2)
    codes._counter = pairs._counter
    return derived(Halves(codes, complex32).tensor(), "ViewAsComplex", (pairs, lambda grad: _pairs(_resolved(grad))))


def widened(input: Tensor) -> Tensor:
    """A complex32 tensor as a new complex64 one."""
    sign = input._layout.sign
    pairs = primitives.cast(_pairs(_conjugated(input) if sign else input), float32)
    result = complex_numbers.complex(views.select(pairs, -1, 0), views.select(pairs, -1, 1))
    return complex_numbers.conj_physical(result) if sign else result


def narrowed(input: Tensor) -> Tensor:
    """A plain tensor as a new complex32 one."""
    input = primitives.cast(input, complex64)
    input = views.clone(input) if input._layout.sign or not input._layout.dense else input
    return _from_pairs(primitives.cast(complex_numbers.view_as_real(input), float16))


def _shown_pairs(input: Tensor) -> Tensor:
    """`_pairs` for a user, who cannot write to it on the tape: the complex tensor's history would not follow."""
    pairs = _pairs(input)
    base = input if input._view is None else input._view.base
    result = alias(pairs)
    result._edge, result._view = pairs._edge, View(base, base._edge, False)
    return result


@Halves.rule("view_as_real")
def _view_as_real(_: Call, input: Tensor) -> Tensor:
    if input._layout.sign:
        raise RuntimeError("a conjugated view has no real view of its memory. Call resolve_conj() first, for a copy.")
    return _shown_pairs(input)


def _part(index: int, _: Call | None, input: Tensor) -> Tensor:
    if not input._layout.sign:
        return views.select(_shown_pairs(input), -1, index)
    part = _part(index, None, _conjugated(input))
    return make_view(part, "Neg", lambda layout: (layout.with_sign(NEGATED), 0)) if index else part


Halves.rules.update(real=functools.partial(_part, 0), imag=functools.partial(_part, 1),
                    conj=lambda _, input: _conjugated(input), resolve_conj=lambda _, input: _resolved(input),
                    resolve_neg=lambda _, input: input, adjoint=lambda _, input: input.mH)


@Halves.rule(f"{REARRANGING} {COPYING}")
def _rearranged(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    if not _is_half(input):
        return call(input, *args, **kwargs)
    dtype = next((item for item in (*args, *kwargs.values()) if isinstance(item, dtypes.dtype)), None)
    if dtype is not None:
        if input._layout.sign:
            raise RuntimeError(f"cannot view the bytes of a conjugated view as {dtype}; clone() it first")
        return codes_of(input).view(dtype)
    found = rearranged(call, input, *args, **kwargs)
    if found is input:
        return input
    results = [found] if isinstance(found, Tensor) else list(found)
    if mode.grad and edge_of(input):  # the same call on complex64 gives the history
        twins = call(widened(input), *args, **kwargs)
        for result, twin in zip(results, [twins] if isinstance(twins, Tensor) else twins):
            derived(result, "View", (twin, widened))
    for place, result in enumerate(results):
        _signed(result, input._layout.sign)
        shared = codes_of(result)._storage is codes_of(input)._storage
        results[place] = _view_of(input, result) if shared else _resolved(result)
    return results[0] if isinstance(found, Tensor) else tuple(results)


def _mapped(function: Any, item: Any) -> Any:
    if item.__class__ in (list, tuple):
        return item.__class__(_mapped(function, part) for part in item)
    return function(item)


def _gives_halves(arguments: list[Any]) -> bool:
    """Whether a call with these arguments has the precision of complex32."""
    found: list[Any] = []
    _mapped(found.append, arguments)
    if asked := [item for item in found if isinstance(item, dtypes.dtype)]:
        return complex32 in asked
    return promotion.result_type([item._layout.spec if isinstance(item, Tensor) else number(complex(item)).spec
                                  for item in found if isinstance(item, (Tensor, complex))]) is complex32


@Halves.rule(_COMPUTED)
def _computed(call: Call, *args: Any, **kwargs: Any) -> Any:
    """The call in single precision, and its result rounded once."""
    halves = _gives_halves([*args, *kwargs.values()])

    def wide(item: Any) -> Any:
        if halves and isinstance(item, Tensor) and item.dtype is float16:
            return primitives.cast(item, float32)
        return widened(item) if _is_half(item) else complex64 if item is complex32 else item

    def narrow(item: Any) -> Any:
        dtype = item.dtype if halves and isinstance(item, Tensor) else None
        return narrowed(item) if dtype is complex64 else primitives.cast(item, float16) if dtype is float32 else item

    requires_grad = kwargs.pop("requires_grad", False)
    result = call(*_mapped(wide, args), **{key: _mapped(wide, item) for key, item in kwargs.items()})
    return creation.finish(_mapped(narrow, result), requires_grad)


@Halves.rule("item tolist is_nonzero __bool__ __int__ __float__ __complex__ bool byte char short int long half "
             "bfloat16 float double cfloat cdouble")
def _converted(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    return call(widened(input), *args, **kwargs)


def _check_untaped(*tensors: Tensor) -> None:
    if mode.grad and any(map(edge_of, tensors)):
        raise NotImplementedError("autograd cannot follow an in-place change to a complex32 tensor. Use the form that "
                                  "returns a new one, change a complex64 tensor, or do it under torch.no_grad().")


@Halves.rule("copy_ fill_ zero_ __setitem__ __iadd__ __isub__ __imul__ __itruediv__ __ipow__ "
             + " ".join(f"{name}_" for name in _IN_PLACE.split()))
def _written(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    def wide(item: Any) -> Any:
        return widened(item) if _is_half(item) else item

    result = wide(input)
    call(result, *_mapped(wide, args), **{key: _mapped(wide, item) for key, item in kwargs.items()})
    if result is not input:
        _check_untaped(result)
        result = narrowed(complex_numbers.conj(result) if input._layout.sign else result)
        primitives.assign(_pairs(input), _pairs(result))
    return input


@Halves.rule("normal_")
def _normal(call: Call, input: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    _check_untaped(input)
    call(_view_as_real(call, input), mean, std / math.sqrt(2), generator=generator)
    return input


@Halves.rule("uniform_")
def _uniform(call: Call, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    _check_untaped(input)
    call(_view_as_real(call, input), *args, **kwargs)
    return input


def _drawn(name: str, _: Call, *args: Any, generator: Any = None, requires_grad: bool = False, **kwargs: Any) -> Any:
    result = _computed(EXPORTS[TORCH]["zeros_like" if "like" in name else "zeros"], *args, **kwargs)
    return creation.finish((result.normal_ if "randn" in name else result.uniform_)(generator=generator), requires_grad)


@Halves.rule("to type_as")
def _to(_: Call | None, input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    device, dtype, copy, memory_format = conversion.parse_to(*args, **kwargs)
    options = {"device": device, "memory_format": memory_format, "copy": copy or dtype not in (None, input.dtype)}
    if dtype not in (None, complex32):
        return conversion.to(widened(input) if _is_half(input) else input, dtype=dtype, **options)
    if _is_half(input):
        return _rearranged(conversion.to, input, **options)
    return narrowed(conversion.to(input, **options))


@Halves.rule("chalf")
def _chalf(_: Call, input: Tensor, memory_format: Any = None) -> Tensor:
    return _to(None, input, complex32, memory_format=memory_format)


@Halves.rule("as_tensor")
def _as_tensor(call: Call, data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    if isinstance(data, Tensor):
        return _to(None, data, device=device, dtype=dtype)
    return _computed(call, data, dtype, device)


@Halves.rule("numpy __array__")
def _numpy(*_: Any, **__: Any) -> Any:
    raise TypeError("NumPy has no complex32; use tensor.cfloat().numpy()")


def _complex(_: Call, real: Tensor, imag: Tensor) -> Tensor:
    return narrowed(complex_numbers.complex(primitives.cast(real, float32), primitives.cast(imag, float32)))


def _view_bytes(call: Call, input: Tensor, dtype: Any) -> Tensor:
    del dtype
    return Halves(call(input, dtypes.int32), complex32).tensor()


_DRAWS = {name: functools.partial(_drawn, name) for name in ("rand", "randn", "rand_like", "randn_like")}
Halves.rules.update(_DRAWS)
routing.FALLBACKS[complex32] = {
    **{name: Halves.rules[name] for name in (*_COMPUTED.split(), *_DRAWS, "to", "chalf", "as_tensor")},
    "complex": _complex, "view": _view_bytes,
    "view_as_complex": lambda _, input: _view_of(input, _from_pairs(input))}
