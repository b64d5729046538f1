"""Tensors as text, character for character as PyTorch prints them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable

import numpy as np

from torchshim._ops import creation, gradients
from torchshim._ops.coded.holding import Coded
from torchshim._ops.coded.quantized import is_quantized, quantizer_of
from torchshim._ops.sparse.blocks import grid_of, is_blocked
from torchshim._ops.sparse.entries import entries_of
from torchshim._ops.sparse.members import shown_values
from torchshim._ops.sparse.patterns import INDEX_NAMES
from torchshim._tensor import dtypes, layouts
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.routing import is_routed
from torchshim._tensor.tensor import Tensor, host_array


@dataclasses.dataclass
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {"default": _Options(), "short": _Options(precision=2, edgeitems=2), "full": _Options(threshold=math.inf)}
_options = _Options()


@public(TORCH)
def set_printoptions(precision: int | None = None, threshold: float | None = None, edgeitems: int | None = None,
                     linewidth: int | None = None, profile: str | None = None, sci_mode: bool | None = None) -> None:
    """Set how tensors print. A `profile` ("default", "short" or "full") gives the values that are left out.

    A tensor with more than `threshold` elements shows only `edgeitems` at each end of each dimension. Every call sets
    `sci_mode`; None chooses the notation by the values.
    """
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile must be one of {', '.join(_PROFILES)}, not {profile!r}")
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    vars(_options).update(vars(_PROFILES[profile] if profile else _options), sci_mode=sci_mode,
                          **{name: item for name, item in given.items() if item is not None})


def _float_style(values: np.ndarray) -> tuple[Callable[[float], str], int]:
    """How to write the floats of one tensor, and the width of a column. Zeros, inf and NaN have no say in either."""
    values = values[np.isfinite(values) & (values != 0)]
    whole, scientific = bool(np.all(values == np.ceil(values))), _options.sci_mode
    if not values.size:
        scientific = False
    elif scientific is None:
        least, most = float(np.abs(values).min()), float(np.abs(values).max())
        scientific = most / least > 1000 or most > 1e8 or least < 1e-4

    def write(item: float) -> str:
        if scientific or not whole:
            return format(item, f".{_options.precision}{'e' if scientific else 'f'}")
        return f"{item:.0f}" + "." * math.isfinite(item)

    return write, max((len(write(item)) for item in values.tolist()), default=1)


def _cells(shown: np.ndarray, dtype: dtypes.dtype) -> tuple[list[str], int]:
    """The padded text of each element, and the width that a line reserves for one."""
    if dtype.is_complex:
        (real, width), (imaginary, more) = _cells(shown.real, dtypes.float64), _cells(shown.imag, dtypes.float64)
        return [f"{first}{'' if '-' in second.strip()[0] else '+'}{second.strip()}j"
                for first, second in zip(real, imaginary)], width + more + 1
    if dtype.is_floating_point:
        shown = shown.astype(np.float64)
        write, width = _float_style(shown)
        return [write(item).rjust(width) for item in shown.reshape(-1).tolist()], width
    texts = list(map(str, shown.reshape(-1).tolist()))
    width = max(map(len, texts), default=1)
    return [text.rjust(width) for text in texts], width


def _nest(cells: np.ndarray, cut: list[bool], indent: int, width: int) -> str:
    """Brackets around the cells, with "..." in the middle of each dimension that was cut."""
    if not cut:
        return cells.item()
    last = len(cut) == 1
    parts = cells.tolist() if last else [_nest(row, cut[1:], indent + 1, width) for row in cells]
    if cut[0]:
        parts.insert(_options.edgeitems, " ..." if last and _options.edgeitems else "...")
    if last:
        count = max(1, (_options.linewidth - indent) // (width + 2))
        parts = [", ".join(parts[start:start + count]) for start in range(0, len(parts), count)]
    return "[" + ("," + "\n" * max(len(cut) - 1, 1) + " " * (indent + 1)).join(parts) + "]"


def _contents(input: Tensor, indent: int) -> str:
    if isinstance(input._storage, Coded):
        input = input._storage.numbers(input)
    array, edge = host_array(input, "a tensor was printed"), _options.edgeitems
    cut = [array.size > _options.threshold and size > 2 * edge for size in array.shape]
    for axis in np.flatnonzero(cut).tolist():
        array = array[(slice(None),) * axis + (np.r_[:edge, -edge:0],)]
    with np.errstate(all="ignore"):
        cells, width = _cells(array, input._layout.dtype)
    return _nest(np.array(cells, object).reshape(array.shape), cut, indent, width)


def tensor_str(self: Tensor, indent: int) -> str:
    """The elements in brackets, for a text in which they start at the column `indent`."""
    return "..." if self.is_meta else _contents(self, indent) if self.numel() else "[]"


def _has_entries(input: Tensor) -> bool:
    return input.layout is not layouts.strided


def _sparse_contents(input: Tensor, indent: int) -> str:
    input, texts = grid_of(input) if is_blocked(input) else input, []
    for name, part in zip((*INDEX_NAMES[input.layout], "values"), (*entries_of(input).indices(), shown_values(input))):
        head = f"{name}=tensor("
        size = f", size={tuple(part.shape)}" * (part.is_meta or not part.numel())
        texts.append(f"{head}{tensor_str(part, indent + len(head))}{size})")
    return f",\n{' ' * indent}".join(texts)


def _remarks(input: Tensor, has_contents: bool) -> list[str]:
    """What follows the elements: everything that they do not show and that is not the default."""
    spec, dtype = input._layout.spec, input._layout.dtype
    remarks = [] if spec.device == "cpu" else [f"device='{spec.device}'"]
    plain = [dtypes.Default.floating]
    if has_contents:
        plain += [dtypes.int64, dtypes.bool_, dtypes.Default.floating.to_complex()]
    if _has_entries(input):
        remarks += [f"size={spec.shape}", *([] if input.is_meta else [f"nnz={input._nnz()}"])]
    elif is_quantized(input) or (
            not _options.edgeitems if has_contents else spec.device == "meta" or len(spec.shape) != 1):
        remarks.append(f"size={spec.shape}")
    if dtype not in plain:
        remarks.append(f"dtype={dtype}")
    if _has_entries(input):
        remarks.append(f"layout={input.layout}")
    if is_quantized(input):
        quantizer = quantizer_of("repr", input)
        remarks.append(f"quantization_scheme={quantizer.scheme}")
        remarks += [f"{name}={item}" for name, item in zip(quantizer._fields[1:], quantizer[1:]) if item is not None]
    node = gradients.grad_fn(input)
    if node is not None:
        remarks.append(f"grad_fn=<{node.name()}>")
    elif gradients.requires_grad(input):
        remarks.append("requires_grad=True")
    return remarks


def with_remarks(text: str, remarks: Iterable[str], indent: int, new_line: bool = False) -> str:
    """The text, and after it the remarks, in as many lines as they need."""
    used = _options.linewidth if new_line else len(text.rpartition("\n")[2]) + 2
    for remark in remarks:
        if used + 2 + len(remark) <= _options.linewidth:
            text, used = f"{text}, {remark}", used + 2 + len(remark)
        else:
            text, used = f"{text},\n{' ' * indent}{remark}", indent + len(remark)
    return text


@public(TENSOR, name="__repr__")
def _repr(self: Tensor, *, tensor_contents: str | None = None) -> str:
    """The tensor as text. A subclass may give `tensor_contents` to stand for the elements."""
    is_parameter = f"{type(self).__module__}.{type(self).__name__}" == "torchshim.nn.parameter.Parameter"
    text = "tensor(" if self.__class__ is Tensor or is_parameter else f"{type(self).__name__}("
    indent, spec = len(text), self._layout.spec
    if tensor_contents is None:
        shown = self
        if hasattr(self, "__torch_dispatch__") and is_routed(self):  # a wrapper gives up its elements only to an op
            shown = creation.empty(spec.shape, dtype=self.dtype, device=self.device)
            shown[...] = self
        tensor_contents = (_sparse_contents if _has_entries(self) else tensor_str)(shown, indent)
    remarks = _remarks(self, _has_entries(self) or spec.device != "meta" and spec.size > 0)
    text = with_remarks(text + tensor_contents, remarks, indent, self.is_sparse) + ")"
    return f"Parameter({text})" if getattr(self, "_is_param", False) and not is_parameter else text


@public(TENSOR, name="__format__")
def _format(self: Tensor, format_spec: str) -> str:
    """A plain 0-d tensor formats as its number."""
    if self.__class__ is Tensor and not self._layout.shape and not self.is_meta and not _has_entries(self):
        return format(self.item(), format_spec)
    return object.__format__(self, format_spec)
