"""Asserting that tensors, numbers and nests of them are close."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._ops.coded.holding import Coded
from torchshim._ops.sparse.blocks import grid_of, is_blocked
from torchshim._ops.sparse.entries import is_sparse, pattern_of, stored
from torchshim._ops.sparse.tape import coalesced
from torchshim._tensor.dispatch import as_number
from torchshim._tensor.dtypes import QUANTIZED
from torchshim._tensor.tensor import Tensor, host_array

# (rtol, atol) by dtype. The others must be equal.
_TOLERANCES = {torch.float16: (1e-3, 1e-5), torch.bfloat16: (1.6e-2, 1e-5), torch.float32: (1.3e-6, 1e-5),
               torch.float64: (1e-7, 1e-7), torch.complex64: (1.3e-6, 1e-5), torch.complex128: (1e-7, 1e-7),
               torch.complex32: (1e-3, 1e-5), **dict.fromkeys(QUANTIZED, (1.3e-6, 1e-5))}
_OLD_TOLERANCES = {torch.float16: (1e-3, 1e-3), torch.float32: (1e-4, 1e-5), torch.float64: (1e-5, 1e-8)}


class _Mismatch(Exception):
    """Carries the report of a difference."""


def _leaves(actual: Any, expected: Any, path: str = "") -> Iterator[tuple[Any, Any, str]]:
    """The matching tensors and numbers of two nests."""
    if all(isinstance(item, Sequence) and not isinstance(item, str) for item in (actual, expected)):
        if len(actual) != len(expected):
            raise _Mismatch(f"The sequences differ in length: {len(actual)} != {len(expected)}", path)
        for index, pair in enumerate(zip(actual, expected)):
            yield from _leaves(pair[0], pair[1], f"{path}[{index}]")
    elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if odd := set(actual) ^ set(expected):
            raise _Mismatch(f"The mappings differ in their keys: only one side has {sorted(odd, key=str)}", path)
        for key in actual:
            yield from _leaves(actual[key], expected[key], f"{path}[{key!r}]")
    else:
        yield actual, expected, path


@dataclasses.dataclass
class _Comparison:
    allow_subclasses: bool
    tolerance: tuple[float, float] | None
    equal_nan: bool
    check_dtype: bool
    attributes: list[str]

    def difference(self, actual: Any, expected: Any) -> str | None:
        """What is wrong with one pair, if anything."""
        numbers = [as_number(actual), as_number(expected)]
        if actual is None or expected is None:
            return None if actual is expected else f"None mismatch: {actual} is not {expected}"
        if None not in numbers and isinstance(numbers[0], bool) == isinstance(numbers[1], bool):
            kinds = [type(item) for item in numbers]
            if self.check_dtype and kinds[0] is not kinds[1]:
                return f"The numbers differ in type: {kinds[0]} != {kinds[1]}."
            return self._values("Scalars", *(torch.tensor(item, dtype=type(item), device="cpu") for item in numbers))
        related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
        if not (related and isinstance(actual, (Tensor, np.ndarray))
                and (self.allow_subclasses or type(actual) is type(expected))):
            raise TypeError(f"cannot compare {type(actual).__name__} with {type(expected).__name__}. "
                            "Pass two tensors, arrays or numbers, or sequences or mappings of them.")
        pair = [item if isinstance(item, Tensor) else torch.tensor(item, device="cpu") for item in (actual, expected)]
        for name in self.attributes:
            ours, theirs = (item.stride() if name == "stride()" else getattr(item, name) for item in pair)
            if ours != theirs:
                return f"The tensors differ in the attribute {name!r}: {ours} != {theirs}."
        return None if pair[0].is_meta or pair[1].is_meta else self._contents(pair)

    def _contents(self, pair: list[Tensor]) -> str | None:
        if all(map(is_blocked, pair)):
            pair = list(map(grid_of, pair))
            if pair[0].shape != pair[1].shape:
                return "The sparse tensors have blocks of different sizes."
        if pair[0].layout is not pair[1].layout:
            pair = [item.to_dense() for item in pair]
        elif is_sparse(pair[0]):
            first, second = (coalesced(item.detach()) for item in pair)
            if not np.array_equal(pattern_of(first).coordinates, pattern_of(second).coordinates):
                return "The sparse tensors store different elements."
            return self._values("Sparse values", stored(first), stored(second))
        return self._values("Tensor-likes" if pair[0].ndim else "Scalars", *pair)

    def _values(self, subject: str, actual: Tensor, expected: Tensor) -> str | None:
        defaults = zip(*(_TOLERANCES.get(item.dtype, (0, 0)) for item in (actual, expected)))
        rtol, atol = self.tolerance or map(max, defaults)
        actual, expected = (item._storage.numbers(item) if isinstance(item._storage, Coded) else item
                            for item in (actual, expected))
        ours, theirs = (array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
                        if array.dtype.kind in "fVc" else array
                        for array in map(host_array, (actual, expected)))
        with np.errstate(all="ignore"):
            if ours.dtype.kind in "iub" and theirs.dtype.kind in "iub":  # exact also beyond 2**53
                gap = np.maximum(ours, theirs).astype(np.uint64) - np.minimum(ours, theirs).astype(np.uint64)
            else:
                gap = np.abs(ours - theirs)
            size = np.abs(theirs * 1.0)
            close = (ours == theirs) | np.isfinite(gap) & (gap <= atol + rtol * size)
            if self.equal_nan:
                close |= np.isnan(ours) & np.isnan(theirs)
            if close.all():
                return None
            gaps = {"absolute": (np.where(close, 0, gap), atol), "relative": (np.where(close, 0, gap / size), rtol)}
        lines = [f"{subject} are not {'close' if rtol or atol else 'equal'}!", ""]
        if ours.ndim:
            lines.append(f"Mismatched elements: {(~close).sum()} / {close.size} ({(~close).mean():.1%})")
        else:
            lines.append(f"Expected {theirs.item()} but got {ours.item()}.")
        for kind, (amounts, allowed) in gaps.items():
            place = tuple(map(int, np.unravel_index(amounts.argmax(), amounts.shape)))
            line = (f"Greatest {kind} difference: {amounts[place].item()} at index {place}" if place
                    else f"{kind.capitalize()} difference: {amounts.item()}")
            lines.append(line + f" (up to {allowed} allowed)" * bool(rtol or atol))
        return "\n".join(lines)


def assert_close(actual: Any, expected: Any, *, allow_subclasses: bool = True, rtol: float | None = None,
                 atol: float | None = None, equal_nan: bool = False, check_device: bool = True,
                 check_dtype: bool = True, check_layout: bool = True, check_stride: bool = False,
                 msg: str | Callable[[str], str] | None = None) -> None:
    """Raise AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere.

    Both may be tensors, arrays, numbers, or sequences and mappings of them. The tolerances default by dtype, and are
    given both or not at all. `msg` replaces the report, or as a function rewrites it.
    """
    __tracebackhide__ = True  # pylint: disable=unused-variable
    if (rtol is None) != (atol is None):
        raise ValueError(f"got rtol={rtol} and atol={atol}. Pass both, or neither for the dtype's defaults.")
    checked = {"shape": True, "layout": check_layout, "stride()": check_stride, "device": check_device,
               "dtype": check_dtype}
    comparison = _Comparison(allow_subclasses, None if rtol is None or atol is None else (rtol, atol), equal_nan,
                             check_dtype, [name for name, wanted in checked.items() if wanted])
    try:
        for ours, theirs, path in _leaves(actual, expected):
            if report := comparison.difference(ours, theirs):
                raise _Mismatch(report, path)
    except _Mismatch as mismatch:
        report, path = mismatch.args[0], mismatch.args[1]
        report += f"\n\nThe failure occurred for item {path}" * bool(path)
        raise AssertionError(msg(report) if callable(msg) else msg or report) from None


def assert_allclose(actual: Any, expected: Any, rtol: float | None = None, atol: float | None = None,
                    equal_nan: bool = True, msg: str = "") -> None:
    """The older and laxer form of `assert_close`: dtypes may differ, and the tolerances are wider."""
    actual = torch.as_tensor(actual)
    expected = expected if isinstance(expected, Tensor) else torch.tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        rtol, atol = map(max, zip(*(_OLD_TOLERANCES.get(item.dtype, (0.0, 0.0)) for item in (actual, expected))))
    assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=equal_nan, check_dtype=False, msg=msg)
