"""Immutable values, and the specs that describe them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.ir.interning import Interned

Shape = tuple[int, ...]

CPU = "cpu"
META = "meta"
NUMBER = "number"  # the "device" of a Python number, which goes with any other
ALIGNMENT, WORTH_ALIGNING = 64, 1 << 18  # bytes
_INDEX_BYTES = 256 << 10
_new = object.__new__

on_host = frozenset({CPU, NUMBER}).__contains__  # whether the values of a device lie in the host's memory


class Spec:
    """A shape, a dtype and a device. Specs are interned by `spec_of`, so they hash and compare by identity."""

    __slots__ = ("shape", "dtype", "device", "size", "nbytes", "__weakref__")

    def __init__(self, shape: Shape, dtype: np.dtype, device: str) -> None:
        self.shape = shape = tuple(map(int, shape))
        self.dtype = dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
        self.device = device
        self.size = size = math.prod(shape)
        self.nbytes = size * dtype.itemsize

    def __repr__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}@{self.device}"


_specs = Interned(Spec)


def spec_of(shape: Shape, dtype: np.dtype, device: str) -> Spec:
    """The one Spec with these fields."""
    return _specs.of((shape, dtype, device))


def is_index_sized(spec: Spec) -> bool:
    """Whether values of this spec are integers, and so few that uploading them costs about what a launch does."""
    return spec.dtype.kind in "iub" and spec.nbytes <= _INDEX_BYTES


class Failure:
    """Stands where the graph of a value stood, once the value is known to depend on an error."""

    def __init__(self, error: BaseException) -> None:
        self.kind, self.message = type(error), str(error)

    def error(self) -> BaseException:
        """A new exception for each read, so that tracebacks do not pile up."""
        message = f"this tensor depends on an operation that failed: {self.message}"
        try:
            return self.kind(message)
        except TypeError:
            return RuntimeError(message)


class OutOfMemoryError(RuntimeError):
    """A device, or the host, has no room for a tensor. The program can go on with less."""

    __module__ = "torchshim"


def in_pytorchs_terms(error: Exception) -> Exception:
    """The error, or an OutOfMemoryError if it is NumPy's or XLA's word for that."""
    if isinstance(error, MemoryError) or isinstance(error, RuntimeError) and "RESOURCE_EXHAUSTED" in str(error):
        # accelerate looks for " out of memory." before it tries a smaller batch.
        return OutOfMemoryError(f"The device is out of memory. {str(error).replace('RESOURCE_EXHAUSTED: ', '')}")
    return error


class NeedsLoop(RuntimeError):
    """What was asked cannot be done for all the examples of a mapped call at once."""


class Batch(Failure):
    """Stands where the graph of a value would, if the value is one example of a mapped call. See `batching`.

    `whole` holds every example: it has one leading axis for each of `levels`.
    """

    def __init__(self, levels: tuple[Any, ...], whole: Value, record: Any) -> None:
        # pylint: disable=super-init-not-called
        self.levels, self.whole, self.record = levels, whole, record

    def error(self) -> BaseException:
        return NeedsLoop("this tensor stands for every example of a vmap call, so it has no single value to read")


class Later(NamedTuple):
    """Stands where the graph of a host value would, if a function gives its contents once somebody needs them."""

    compute: Callable[[], Any]


class Value:
    """An array that never changes.

    It is concrete (`data` is a NumPy or JAX array, or None on the meta device), pending (`graph` will compute it
    as result number `slot`) or failed (`graph` is a Failure).
    """

    __slots__ = ("spec", "data", "graph", "slot", "__weakref__")

    def __init__(self, spec: Spec, data: Any = None, graph: Any = None, slot: int = 0) -> None:
        self.spec = spec
        self.data = data
        self.graph = graph
        self.slot = slot

    @property
    def failed(self) -> bool:
        """Whether reading the value raises."""
        return isinstance(self.graph, Failure)


class Borrowed(Value):
    """A window on host memory that its owner may change as soon as the current call returns."""

    __slots__ = ()

    def copy(self) -> Value:
        """The present contents, as an ordinary value."""
        return Value(self.spec, np.array(self.data, order="C"))


_NUMBER_TYPES = {bool: np.bool_, int: np.int64, float: np.float64, complex: np.complex128}
_NUMBERS = {kind: (spec_of((), np.dtype(scalar), NUMBER), scalar) for kind, scalar in _NUMBER_TYPES.items()}


def number(item: bool | int | float | complex) -> Value:
    """A Python number as a value, so that it is an input of the graph and not a constant in it."""
    spec, scalar = _NUMBERS[type(item)]
    value = _new(Value)  # calling the class takes twice as long
    try:
        value.spec, value.data, value.graph, value.slot = spec, scalar(item), None, 0
    except OverflowError:
        raise OverflowError(f"the integer {item} does not fit in 64 bits") from None
    return value


def from_host(array: np.ndarray | np.generic) -> Value:
    """A CPU value that takes over `array`: nobody may write to it afterwards."""
    return Value(spec_of(array.shape, array.dtype, CPU), array)


HOST_TYPES = (np.ndarray, np.generic)


def as_host(array: Any) -> Any:
    """A NumPy view of an array; a copy if it lives on an accelerator."""
    return array if isinstance(array, HOST_TYPES) else np.asarray(array)


def aligned_empty(shape: Shape, dtype: Any) -> np.ndarray:
    """A new array that XLA can read where it lies. A large one from `np.empty` it would first copy."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def aligned(array: Any) -> Any:
    """A contiguous array, or a copy of it, that XLA reads in place."""
    if array.ctypes.data % ALIGNMENT == 0:
        return array
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def detached(array: Any) -> Any:
    """The array, copied if it is a small window that would keep a much larger one alive."""
    base = getattr(array, "base", None)
    return array.copy() if base is not None and getattr(base, "nbytes", 0) > 2 * array.nbytes else array
