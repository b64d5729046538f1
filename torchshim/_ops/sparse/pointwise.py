"""Arithmetic on sparse tensors, and the functions that keep zero at zero."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._ops import creation
from torchshim._ops.shapes.joining import cat
from torchshim._ops.sparse import conversion
from torchshim._ops.sparse.entries import RULES, bare, is_sparse, pattern_of, rule, stored
from torchshim._ops.sparse.patterns import COO, Pattern
from torchshim._ops.sparse.tape import Reads, assembled, at, coalesced, derived, kept, rows_of, same, summed, values_of
from torchshim._ops.sparse.writes import in_place
from torchshim._tensor import promotion
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.definitions import broadcast_shapes
from torchshim._tensor.dispatch import as_number
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import EXPORTS, TORCH
from torchshim._tensor.tensor import Tensor, alias

_KEEP_ZERO = """
    abs absolute asin arcsin asinh arcsinh atan arctan atanh arctanh ceil deg2rad erf erfinv expm1 floor frac log1p
    nan_to_num rad2deg relu round sgn sign sin sinh sqrt square tan tanh trunc fix angle isinf isnan isneginf isposinf
    signbit""".split()


def _on_values(name: str) -> Callable[..., Tensor]:
    def apply(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        input = coalesced(input)
        values = getattr(values_of(input), name)(*args, **kwargs)
        return assembled(pattern_of(input), values, name.title().replace("_", ""))

    return apply


for _name in _KEEP_ZERO:
    in_place(f"{_name}_", rule(_name)(_on_values(_name)))
RULES.update({f"special.{name}": RULES[name] for name in ("erf", "erfinv", "expm1", "log1p", "round")},
             __abs__=RULES["abs"], **{"nn.functional.relu_": RULES["relu_"]})
rule("nn.functional.relu")(lambda input, inplace=False: input.relu_() if inplace else input.relu())
rule("positive __pos__ resolve_conj resolve_neg")(lambda input: input)


def _linear(label: str, function: Callable[[Tensor], Tensor], input: Tensor) -> Tensor:
    """A map of the values that is its own backward, and under which entries at one place still add up."""
    return derived(bare(pattern_of(input), function(stored(input))), label, (input, function),
                   reads=Reads.AS_ITS_INPUTS)


@rule("neg negative __neg__")
def _neg(input: Tensor) -> Tensor:
    return _linear("Neg", lambda item: -item, input)


@rule("conj conj_physical")
def _conj(input: Tensor) -> Tensor:
    return _linear("Conj", lambda item: item.conj_physical(), input) if input.dtype.is_complex else input


def _conjugate(item: Any) -> Any:
    return item.conj() if isinstance(item, Tensor) else item.conjugate()


def _operand(name: str, item: Any) -> Any:
    found = item if isinstance(item, Tensor) else as_number(item)
    if found is None:
        raise TypeError(f"{name} takes tensors and numbers, not {type(item).__name__}")
    return found


def _check_alike(name: str, input: Tensor, other: Tensor) -> None:
    if input.shape != other.shape or is_sparse(input) and is_sparse(other) and (
            pattern_of(input).sizes != pattern_of(other).sizes):
        raise RuntimeError(f"sparse tensors do not broadcast, so {name} needs equal shapes with the same sparse "
                           f"dimensions, but got {list(input.shape)} and {list(other.shape)}")
    if input.device != other.device:
        raise RuntimeError(f"{name} needs its tensors on one device, but they are on {input.device} and {other.device}")


def _product_of_two(input: Tensor, other: Tensor) -> Tensor:
    """It has the entries of the first operand at which the second has one."""
    _check_alike("mul", input, other)
    first, second = kept(input), kept(other)
    pattern, left, other = pattern_of(input), stored(input), coalesced(alias(other))
    right = stored(other)
    if pattern_of(other) is not pattern:
        found = pattern_of(other).find(pattern)
        shared = np.flatnonzero(found < len(right))
        left, right = rows_of(left, pattern, shared), rows_of(right, pattern, found[shared])
        pattern = Pattern(pattern.form, pattern.sizes, pattern.coordinates[:, shared], pattern.coalesced)
    return derived(bare(pattern, left * right), "Mul", (first, lambda grad: _mul(grad, second.conj())),
                   (second, lambda grad: _mul(grad, first.conj())), reads=Reads.AS_ITS_INPUTS, saves=True)


def _factor_at(input: Tensor, other: Any) -> Any:
    """What a dense operand or a number has for each entry."""
    if not isinstance(other, Tensor) or not other.ndim:
        return other
    if broadcast_shapes([input._layout.shape, other._layout.shape]) != input.shape:
        raise RuntimeError(f"a sparse tensor does not broadcast, so one of shape {list(input.shape)} cannot be "
                           f"combined with a dense one of shape {list(other.shape)}")
    return at(other[(None,) * (input.ndim - other.ndim)], pattern_of(input))


def _bare(item: Any) -> Any:
    return alias(item) if isinstance(item, Tensor) else item


@rule("mul multiply __mul__ __rmul__")
def _mul(input: Any, other: Any) -> Tensor:
    if is_sparse(input) and is_sparse(other):
        return _product_of_two(input, other)
    input, other = (input, other) if is_sparse(input) else (other, input)
    other = _operand("mul", other)
    pattern, factor = pattern_of(input), _factor_at(input, other)
    result = bare(pattern, stored(input) * _bare(factor))
    input, other = kept(input), kept(other)
    return derived(result, "Mul", (input, lambda grad: grad * _conjugate(other)),
                   (factor, lambda grad: at(grad, pattern) * values_of(input).conj()), reads=Reads.AS_ITS_INPUTS,
                   saves=isinstance(other, Tensor))


@rule("div divide true_divide __truediv__")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    other = _operand("div", other)
    if not is_sparse(input) or isinstance(other, Tensor) and (other.ndim or is_sparse(other)):
        raise RuntimeError("a sparse tensor is divided only by a number, or by a dense tensor without dimensions, and "
                           "is no divisor itself. Multiply by the reciprocal of a dense one.")
    if rounding_mode is not None:
        return _on_values("div")(input, other, rounding_mode=rounding_mode)
    pattern, result = pattern_of(input), bare(pattern_of(input), stored(input) / _bare(other))
    input, other = kept(input), kept(other)
    return derived(result, "Div", (input, lambda grad: grad / _conjugate(other)),
                   (other, lambda grad: -at(grad, pattern) * (values_of(input) / other / other).conj()),
                   reads=Reads.AS_ITS_INPUTS, saves=isinstance(other, Tensor))


@rule("floor_divide __floordiv__")
def _floor_divide(input: Any, other: Any) -> Tensor:
    return _div(input, other, rounding_mode="floor")


@rule("pow __pow__")
def _pow(input: Any, exponent: Any) -> Tensor:
    if not is_sparse(input) or not as_number(exponent):
        raise RuntimeError("a sparse tensor is raised only to a number other than zero, and is no exponent itself")
    return _on_values("pow")(input, exponent)


def _scaled(item: Tensor, alpha: Any) -> Tensor:
    return item if isinstance(alpha, int) and alpha == 1 else item * alpha


def _sum_of_two(input: Tensor, other: Tensor, name: str, alpha: Any) -> Tensor:
    first, second = pattern_of(input), pattern_of(other)
    if first.layout is not second.layout:
        raise RuntimeError(f"{name} needs sparse tensors of one layout, but got {first.layout} and {second.layout}")
    left, right = stored(input), stored(other)
    if first is second:
        return bare(first, getattr(left, name)(right, alpha=alpha))
    right = getattr(creation.zeros(right.shape, dtype=left.dtype, device=left.device), name)(right, alpha=alpha)
    both = first.coo(first.sizes, np.concatenate([first.coordinates, second.coordinates], 1))
    entries = both, cat([left.to(right.dtype), right])
    if first.coalesced and second.coalesced:
        entries = conversion.in_layout(*summed(*entries), first.layout, first.form.index_dtype)
    return bare(*entries)


def _add_into(input: Tensor, other: Tensor, alpha: Any) -> Tensor:
    """Add a sparse tensor to a dense one in place, touching only the slices that it stores."""
    pattern, values = pattern_of(other), stored(other).to(input.dtype)
    if len(pattern.sizes) == 1 or input._layout.contiguous:
        rows = input if len(pattern.sizes) == 1 else input.view(int(np.prod(pattern.sizes)), *values.shape[1:])
        rows.index_add_(0, pattern.positions, values, alpha=alpha)
        return input
    return input.add_(conversion.densified(pattern, values), alpha=alpha)


def _publish_sum(name: str, synonyms: str, sign: int) -> None:
    def combine(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
        if not isinstance(input, Tensor) or not isinstance(other, Tensor):
            raise RuntimeError(f"{name} of a sparse tensor and a number would be dense. Apply it to to_dense(), or to "
                               "the values().")
        _check_alike(name, input, other)
        alpha = alpha.item() if isinstance(alpha, Tensor) else alpha
        if is_sparse(input) and is_sparse(other):
            result = _sum_of_two(input, other, name, alpha)
        else:
            result = getattr(conversion.to_dense(alias(input)), name)(conversion.to_dense(alias(other)), alpha=alpha)
        return derived(result, name.title(), (input, same),
                       (other, lambda grad: _scaled(grad, sign * alpha.conjugate())),
                       reads=Reads.AS_ITS_INPUTS if is_sparse(result) else Reads.ALL)

    in_place(f"{name}_", combine)
    general: Any = RULES[f"{name}_"]

    def update(input: Tensor, other: Any, *, alpha: Any = 1) -> Tensor:
        if is_sparse(input) or mode.grad and (edge_of(input) or edge_of(other)) or not (
                input.dtype.is_floating_point and promotion.can_cast(other.dtype, input.dtype)):
            return general(input, other, alpha=alpha)
        _check_alike(name, input, other)
        return _add_into(input, other, sign * alpha)

    rule(f"{name} {synonyms} __{name}__")(combine)
    rule(f"{name}_ {synonyms}_ __i{name}__")(update)
    rule(f"__r{name}__")(lambda right, left: combine(left, right))


_publish_sum("add", "add", 1)
_publish_sum("sub", "subtract", -1)
in_place("neg_ negative_", _neg)
in_place("conj_physical_", _conj)
in_place("mul_ multiply_ __imul__", _mul)
in_place("div_ divide_ true_divide_ __itruediv__", _div)
in_place("floor_divide_ __ifloordiv__", _floor_divide)
in_place("pow_ __ipow__", _pow)


def _filled_like(name: str) -> None:
    def fill(input: Tensor, *, requires_grad: bool = False, memory_format: Any = None, **options: Any) -> Tensor:
        if input.layout is COO or options.pop("layout", None) not in (None, input.layout):
            raise NotImplementedError(f"{name}() fills the entries of a compressed tensor, and keeps its layout. For "
                                      "any other, apply it to the values().")
        like = conversion.to(alias(input), device=options.get("device"), memory_format=memory_format)
        return creation.finish(bare(pattern_of(like), EXPORTS[TORCH][name](stored(like), **options)), requires_grad)

    rule(name)(fill)


_filled_like("ones_like")
_filled_like("randn_like")
