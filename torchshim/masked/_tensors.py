"""MaskedTensor: a tensor, and a mask of the elements that count."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torchshim as torch
from torchshim import masked
from torchshim._catalog.records import constrained
from torchshim._tensor import overrides
from torchshim._tensor.tensor import Tensor

_POINTWISE = frozenset("""
    abs absolute acos arccos acosh arccosh angle asin arcsin asinh arcsinh atan arctan atanh arctanh bitwise_not ceil
    clamp clip conj_physical cos cosh deg2rad digamma erf erfc erfinv exp exp2 expm1 fix floor frac lgamma log log10
    log1p log2 logit i0 isnan nan_to_num neg negative positive pow rad2deg reciprocal round rsqrt sigmoid sign sgn
    signbit sin sinc sinh sqrt square tan tanh trunc add atan2 arctan2 bitwise_and bitwise_or bitwise_xor
    bitwise_left_shift bitwise_right_shift div divide floor_divide fmod logaddexp logaddexp2 mul multiply nextafter
    remainder sub subtract true_divide eq ne le ge gt lt greater greater_equal less less_equal not_equal maximum minimum
    fmax fmin radd rsub rmul truediv rtruediv floordiv mod and or xor invert""".split())
_IN_PLACE = frozenset({*(f"{name}_" for name in _POINTWISE), "__iadd__", "__isub__", "__imul__", "__itruediv__"})
_MOVING = frozenset("""
    select transpose t permute split chunk unbind narrow __getitem__ expand view reshape flatten squeeze unsqueeze
    unfold cat stack vstack hstack clone contiguous detach""".split())
_CONVERTING = frozenset("to cpu cuda bool int long half bfloat16 float double".split())
_REDUCING = frozenset("sum mean amin amax argmin argmax prod var std all".split())
_AS_THEY_ARE = frozenset("""
    requires_grad_ retain_grad register_hook backward item __bool__ __float__ __int__ is_contiguous is_floating_point
    is_complex numel element_size __format__""".split())


@constrained(differences=(
    "The data and the mask are dense.",
    "The gradient of a plain tensor is plain too, with zeros where PyTorch's is masked."))
class MaskedTensor(Tensor):
    """A tensor whose elements count only where a mask is true. The others reach no reduction and get no gradient."""

    __module__ = "torchshim.masked"
    _mask: Tensor

    def __new__(cls, data: Tensor, mask: Tensor, requires_grad: bool = False) -> MaskedTensor:
        _check(data, mask)
        return _joined(data.detach().clone(), mask.clone(), requires_grad)

    def get_data(self) -> Tensor:
        """All the elements, as a plain tensor."""
        return overrides.as_subclass(self, Tensor)

    def get_mask(self) -> Tensor:
        """Which elements count."""
        return self._mask

    def to_tensor(self, value: Any) -> Tensor:
        """A plain tensor with `value` where the mask is false."""
        return self.get_data().masked_fill(~self._mask, value)

    def is_sparse_coo(self) -> bool:
        """False: the data is dense."""
        return False

    is_sparse_csr = is_sparse_coo  # type: ignore[assignment]

    @property
    def grad(self) -> Any:
        """The gradient, under the same mask."""
        return None if self._grad is None else _joined(self._grad.detach(), self._mask)

    @grad.setter
    def grad(self, new: Any) -> None:
        vars(Tensor)["grad"].fset(self, _data(new))

    def __repr__(self) -> str:  # type: ignore[override]
        data, mask = self.get_data().tolist(), self._mask.tolist()
        if not self.ndim:
            return f"MaskedTensor({_shown(data, mask, 0, 0)}, {mask})"
        return f"MaskedTensor(\n  {_shown(data, mask, 1, 0)}\n)"

    @classmethod
    def __torch_function__(cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (),
                           kwargs: Mapping[str, Any] | None = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name == "__get__":  # an attribute such as `T`
            known = getattr(func, "__self__") in (Tensor.T, Tensor.mT, Tensor.data)
            return _moved(func, *args) if known else NotImplemented
        if name in _AS_THEY_ARE:
            return overrides.disabled_torch_function(func, types, args, kwargs)
        spellings = {name, name.strip("_") if name.startswith("__") else name}
        rule = next((rule for names, rule in _RULES if spellings & names), None)
        return NotImplemented if rule is None or "out" in kwargs else rule(func, *args, **kwargs)


def _shown(data: Any, mask: Any, depth: int, width: int) -> str:
    if not isinstance(data, list):
        return "--".rjust(width) if not mask else f"{data:8.4f}" if isinstance(data, float) else str(data)
    if not data or not isinstance(data[0], list):
        width = max((len(_shown(item, True, 0, 0)) if shown else 8 for item, shown in zip(data, mask)), default=0)
        return f"[{', '.join(_shown(*pair, 0, width) for pair in zip(data, mask))}]"
    rows = ",\n".join("  " * (depth + 1) + _shown(*pair, depth + 1, 0) for pair in zip(data, mask))
    return f"[\n{rows}\n{'  ' * depth}]"


def _check(data: Any, mask: Any) -> None:
    if not all(isinstance(item, Tensor) and not is_masked_tensor(item) for item in (data, mask)) or (
            mask.dtype is not torch.bool):
        raise TypeError("a MaskedTensor is made from a plain tensor and a plain bool tensor")
    if data.layout is not torch.strided or mask.layout is not torch.strided:
        raise NotImplementedError("torchshim masks only dense tensors. Call to_dense() on the data and the mask.")
    if data.shape != mask.shape:
        raise ValueError(f"the mask needs the data's shape, {list(data.shape)}, but has {list(mask.shape)}")


def _joined(data: Tensor, mask: Tensor, requires_grad: bool = False) -> MaskedTensor:
    result = Tensor._make_subclass(MaskedTensor, data, True) if requires_grad else data.as_subclass(MaskedTensor)
    result._mask = mask
    return result


def _data(item: Any) -> Any:
    if item.__class__ in (list, tuple):
        return item.__class__(map(_data, item))
    return item.get_data() if is_masked_tensor(item) else item


def _mask(item: Any) -> Any:
    if item.__class__ in (list, tuple):
        return item.__class__(map(_mask, item))
    return item._mask if is_masked_tensor(item) else torch.ones_like(item, dtype=torch.bool)


def _shielded(item: Any, mask: Tensor) -> Any:
    """An operand that gets no gradient, not even NaN, where the mask is false."""
    item = _data(item)
    return item.where(mask, item.detach()) if isinstance(item, Tensor) and item.requires_grad else item


def _pointwise(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    mask, *others = (item._mask for item in (*args, *kwargs.values()) if is_masked_tensor(item))
    if not all(item is mask or item.equal(mask) for item in others):
        raise ValueError(f"{func.__name__} takes masked tensors with equal masks. Give both the one that you mean.")
    target = _data(args[0]) if func.__name__ in _IN_PLACE else _shielded(args[0], mask)
    result = func(target, *(_shielded(item, mask) for item in args[1:]),
                  **{name: _shielded(item, mask) for name, item in kwargs.items()})
    return result if result is NotImplemented else _joined(result, mask.expand(result.shape))


def _written(func: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Any:
    if not is_masked_tensor(input):
        return NotImplemented
    _pointwise(func, input, *args, **kwargs)
    return input


def _moved(func: Callable[..., Any], input: Any, *args: Any, **kwargs: Any) -> Any:
    if overrides.overriding((*args, *kwargs.values())) or any(isinstance(item, torch.dtype) for item in args):
        return NotImplemented
    data, mask = (func(part(input), *args, **kwargs) for part in (_data, _mask))
    return _joined(data, mask) if isinstance(data, Tensor) else tuple(map(_joined, data, mask))


def _converted(func: Callable[..., Any], input: Tensor, *args: Any, **kwargs: Any) -> Any:
    data = _data(input)
    result = func(data, *_data(args), **kwargs)
    if result is data or not isinstance(input, MaskedTensor):
        return input if result is data else result
    return _joined(result, input._mask.to(result.device))


def _reduced(func: Callable[..., Any], input: MaskedTensor, dim: Any = None, keepdim: bool = False,
             **options: Any) -> MaskedTensor:
    data, mask = _shielded(input, input._mask), input._mask
    if func.__name__ == "all":
        result = input.to_tensor(True).all(dim=dim, keepdim=keepdim)
    else:
        result = getattr(masked, func.__name__)(data, dim, keepdim=keepdim, mask=mask, **options)
    return _joined(result, mask.any(dim=dim, keepdim=keepdim))


def _softmax(func: Callable[..., Any], input: MaskedTensor, dim: int, *args: Any, **kwargs: Any) -> MaskedTensor:
    scores = input.to_tensor(-math.inf).where(input._mask.any(dim, True), 0)
    return _joined(func(scores, dim, *args, **kwargs).where(input._mask, 0), input._mask)


def _where(func: Callable[..., Any], *args: Any) -> Any:
    condition, first, second = args if func is torch.where else (args[1], args[0], args[2])
    if is_masked_tensor(condition):
        return NotImplemented
    return _joined(*(torch.where(condition, part(first), part(second)) for part in (_data, _mask)))


_RULES: Sequence[tuple[Any, Callable[..., Any]]] = (
    (_IN_PLACE, _written), (_POINTWISE, _pointwise), (_MOVING, _moved), (_CONVERTING, _converted),
    (_REDUCING, _reduced), ({"softmax"}, _softmax), ({"where"}, _where))


def is_masked_tensor(obj: Any, /) -> bool:
    """Whether an object is a MaskedTensor."""
    return isinstance(obj, MaskedTensor)


def masked_tensor(data: Tensor, mask: Tensor, requires_grad: bool = False) -> MaskedTensor:
    """A leaf with a copy of the data and of the mask."""
    return MaskedTensor(data, mask, requires_grad)


def as_masked_tensor(data: Tensor, mask: Tensor) -> MaskedTensor:
    """A MaskedTensor with the history of the data."""
    _check(data, mask)
    return _joined(data.where(mask, data.detach()), mask.clone())
