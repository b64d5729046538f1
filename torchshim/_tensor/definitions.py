"""From an op's JAX function to the kernel for given inputs: devices, promotion, broadcasting and tracing."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import operator
import traceback
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.ir import casts
from torchshim._engine.ir.kernels import ElementwiseKernel, Kernel, ProgramKernel, trace_kernel
from torchshim._engine.ir.template_sets import TemplateSet
from torchshim._engine.ir.values import CPU, NUMBER, Shape, Spec, spec_of
from torchshim._engine.runtime import recorder, report
from torchshim._tensor import devices, dtypes
from torchshim._tensor.calls import Plan
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_following
from torchshim._tensor.promotion import Promotion
from torchshim._tensor.strides import Arguments, Rule

# The annotation of each parameter of an op's function says how it is passed. Each may be "| None", and Array and
# Raw may be in a Sequence. Any other parameter is static: a new value means a new kernel.
Array = Any  # a tensor, promoted
Operand = Any  # a tensor or a Python number, promoted
Scalar = Any  # a number or 0-d tensor that has no say in promotion; it takes the working dtype if that is inexact
Raw = Any  # a tensor that keeps its dtype, such as an index or a mask

Saves = tuple[str, ...] | Callable[[Arguments], Container[str]]

_ROLES = ("Array", "Operand", "Scalar", "Raw", "Sequence[Array]", "Sequence[Raw]")
_CACHE_SIZE = 2048
_PASSING_PLANS = 256
_shape_of = operator.attrgetter("shape")
_RAISE = dis.opmap["RAISE_VARARGS"]


class Parameter(NamedTuple):
    """A parameter that takes tensors or numbers."""

    name: str
    role: str
    optional: bool
    many: bool


def remember(cache: dict[Any, Any], key: Any, item: Any) -> Any:
    """Put an item in a cache that drops its older half when it is full."""
    if len(cache) >= _CACHE_SIZE:
        for old in list(cache)[:_CACHE_SIZE // 2]:
            cache.pop(old, None)
    cache[key] = item
    return item


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """The shape that all of `shapes` expand to."""
    longest: Shape = ()
    for shape in shapes:
        if not longest:
            longest = shape
        elif shape and shape != longest:
            break
    else:
        return tuple(longest)
    rank = max(map(len, shapes))
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                raise RuntimeError(f"the sizes {result[axis]} and {size} at dimension {axis} do not broadcast. "
                                   "They must match, or one of them be 1.")
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


class Definition:
    """An op's function, with the kernels made from it so far."""

    def __init__(self, function: Callable[..., Any], promote: Promotion | None, elementwise: bool,
                 differentiable: int | None, residuals: bool, strides: Rule | None = None,
                 saves: Saves | None = None) -> None:
        self.function, self.name = function, function.__name__.strip("_")
        self.promote, self.elementwise, self.strides, self.saves = promote, elementwise, strides, saves
        self.differentiable, self.residuals = differentiable, residuals
        self.operands: list[Parameter] = []
        self.statics: list[str] = []
        for name, parameter in inspect.signature(function).parameters.items():
            role = str(parameter.annotation).removesuffix(" | None")
            if role in _ROLES:
                self.operands.append(Parameter(name, role.removeprefix("Sequence[").removesuffix("]"),
                                               role != parameter.annotation, role.startswith("Sequence")))
            else:
                self.statics.append(name)
        self.plans: dict[Any, Plan] = {}
        self._kernels: dict[Any, Any] = {}
        self._templates: dict[Any, Any] = {}  # what serves every size: a kernel on scalars, or a TemplateSet
        dtypes.Default.dependents += [self.plans.clear, self._kernels.clear, self._templates.clear]

    def plan(self, key: tuple[Any, ...]) -> Plan:
        """The plan for a call, from its static arguments and its operands.

        After the tuple of static arguments, `key` has a Layout for each tensor, a Spec for each number and None for
        each absent operand. A sequence is its length, followed by its items.
        """
        if recorder.runs_at_once():
            return self.plans.get(key) or _passing_plan(self, key)
        plan = self.plans.get(key)
        if plan is None:
            plan = remember(self.plans, key, self._plan(key[0], key[1:], True))
            plan.kernel.line = report.user_line()
        return plan

    def _plan(self, static: tuple[Any, ...], described: Sequence[Any], lasting: bool) -> Plan:
        specs, tensors = list(described), []
        for place, item in enumerate(described):
            if item.__class__ is Layout:
                specs[place] = item.spec
                tensors.append(item)
        key = (static, *specs)
        found = self._kernels.get(key)
        if found is None:
            found = self._resized(static, specs) or self._kernel(static, specs)
            if lasting or found[0].__class__ is not ElementwiseKernel:
                remember(self._kernels, key, found)
        kernel, single = found
        arguments = self._arguments(static, described) if self.strides or self.saves else {}
        layouts = []
        for spec in kernel.outputs:
            layouts.append(self.strides(spec, arguments) if self.strides
                           else layout_following(spec, tensors) if self.elementwise else contiguous_layout(spec))
        plan = Plan(kernel, layouts, single, self.differentiable, self.residuals)
        if self.saves is not None:
            plan.follows = self._places(self.saves(arguments) if callable(self.saves) else self.saves, arguments)
        return plan

    def _places(self, names: Container[str], arguments: Arguments) -> Container[int]:
        """The places of some operands among the kernel's inputs."""
        if not names:
            return ()
        given = [item.name for item in self.operands if arguments[item.name] is not None
                 for _ in (arguments[item.name] if item.many else (item,))]
        return {index for index, name in enumerate(given) if name in names}

    def _arguments(self, static: tuple[Any, ...], described: Sequence[Any]) -> Arguments:
        items, found = iter(described), {}
        for parameter in self.operands:
            first = next(items)
            found[parameter.name] = list(itertools.islice(items, first)) if first.__class__ is int else first
        found.update(zip(self.statics, static))
        return found

    def _resized(self, static: tuple[Any, ...], described: Sequence[Any]) -> tuple[Kernel, bool] | None:
        """The kernel without a trace, if such operands have come before in other shapes."""
        key, specs = _without_sizes(static, described, self.elementwise)
        known = self._templates.get(key)
        if known is None:
            return None
        if not self.elementwise:
            kernel = known[0].kernel(specs)
            return kernel and (kernel, known[1].single)
        scalar, single, device = known
        return ElementwiseKernel(scalar, specs, broadcast_shapes(list(map(_shape_of, specs))), device), single

    def _kernel(self, static: tuple[Any, ...], described: Sequence[Any]) -> tuple[Kernel, bool]:
        counts, roles, specs = self._parse(described)
        device = self._device(static, specs)
        promoted = [spec for spec, role in zip(specs, roles) if role in ("Array", "Operand")]
        result = self.promote.dtype_for(self.name, promoted) if self.promote and promoted else None
        call = _Call(self, static, counts, roles, result)
        general = _without_sizes(static, described, self.elementwise)[0]
        if self.elementwise:
            shape = broadcast_shapes([spec.shape for spec in specs])
            scalars = [spec_of((), spec.dtype, NUMBER if spec.device == NUMBER else CPU) for spec in specs]
            key = ("scalars", static, counts, result, *scalars)
            scalar, single = self._kernels.get(key) or remember(self._kernels, key, call.trace(scalars, CPU))
            if scalar.pointwise:
                remember(self._templates, general, (scalar, single, device))
                return ElementwiseKernel(scalar, specs, shape, device), single
            call.shape = shape
            return call.trace(specs, device)
        templates, call = self._templates.get(general) or remember(
            self._templates, general, (TemplateSet(self.name, call.run, static, device), call))
        return templates.trace(specs, lambda: call.trace(specs, device)[0]), call.single

    def _parse(self, described: Sequence[Any]) -> tuple[tuple[int | None, ...], list[str], list[Spec]]:
        """How many arrays each operand has (None if absent), and the role and spec of each array."""
        counts: list[int | None] = []
        roles, specs, items = [], [], iter(described)
        for parameter in self.operands:
            first = next(items)
            if first is None and parameter.optional:
                counts.append(None)
                continue
            given = [next(items) for _ in range(first)] if isinstance(first, int) else [first]
            numbers_allowed = parameter.role in ("Operand", "Scalar")
            if isinstance(first, int) != parameter.many or any(
                    spec is None or spec.device == NUMBER and not numbers_allowed for spec in given):
                raise self.wrong_type(parameter, "None" if None in given else "a sequence" if isinstance(first, int)
                                      else "a number" if first.device == NUMBER else "a tensor")
            if parameter.role == "Scalar" and first.shape:
                raise self.wrong_type(parameter, f"a tensor of shape {list(first.shape)}")
            counts.append(len(given))
            roles += [parameter.role] * len(given)
            specs += given
        return tuple(counts), roles, specs

    def wrong_type(self, parameter: Parameter, given: str) -> TypeError:
        """The error for an operand of the wrong kind."""
        wanted = {"Operand": "a Tensor or a number", "Scalar": "a number"}.get(
            parameter.role, "a sequence of Tensors" if parameter.many else "a Tensor")
        return TypeError(f"{self.name}(): argument '{parameter.name}' must be {wanted}, not {given}")

    def _device(self, static: tuple[Any, ...], specs: Sequence[Spec]) -> str:
        """The device of the tensors, among which 0-d ones may be on the CPU; else that of a static argument."""
        found = list(dict.fromkeys(spec.device for spec in specs
                                   if spec.device != NUMBER and (spec.shape or spec.device != CPU)))
        if len(found) > 1:
            raise RuntimeError(f"{self.name} needs its tensors on the same device, "
                               f"but some are on {found[0]} and some on {found[1]}. Move one with .to(device).")
        return found[0] if found else next((str(item) for item in static if isinstance(item, devices.device)), CPU)


def _without_sizes(static: tuple[Any, ...], described: Sequence[Any],
                   elementwise: bool) -> tuple[tuple[Any, ...], list[Spec]]:
    """A key for the calls that differ only in sizes, or elementwise ones in ranks above 0 too; and the specs."""
    key, specs = [static, repr(static)], []  # 2 equals 2.0, and 0.0 equals -0.0
    for item in described:
        if item.__class__ is Spec:
            specs.append(item)
            item = item.dtype, item.device, not item.shape if elementwise else len(item.shape)
        key.append(item)
    return tuple(key), specs


@functools.lru_cache(maxsize=_PASSING_PLANS)
def _passing_plan(definition: Definition, key: tuple[Any, ...]) -> Plan:
    """A plan for loading data. The many shapes of a data set must not push a model's kernels out of their caches."""
    return definition._plan(key[0], key[1:], False)


dtypes.Default.dependents.append(_passing_plan.cache_clear)


class _Call:
    """An op's function with everything but the arrays bound."""

    def __init__(self, definition: Definition, static: tuple[Any, ...], counts: Sequence[int | None],
                 roles: Sequence[str], result: dtypes.dtype | None) -> None:
        self.definition, self.counts, self.roles, self.result = definition, counts, roles, result
        self.static = {name: item._numpy if isinstance(item, dtypes.dtype) else item
                       for name, item in zip(definition.statics, static)}
        self.working = definition.promote.working(result)._numpy if definition.promote and result else None
        self.shape: Shape | None = None  # set to broadcast the arrays first
        self.single = True

    def trace(self, specs: Sequence[Spec], device: str) -> tuple[ProgramKernel, bool]:
        """The kernel, and whether the function returns a single array."""
        try:
            return trace_kernel(self.definition.name, self.run, specs, device), self.single
        except (TypeError, ValueError) as error:
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            if _raised_by_statement(error) and frame.f_globals["__name__"].startswith("torchshim"):
                raise
            given = ", ".join(f"{spec.dtype.name}{list(spec.shape)}" for spec in specs)
            raise RuntimeError(f"{self.definition.name} cannot take the inputs {given}: {error}") from None

    def run(self, *arrays: Any) -> Sequence[Any]:
        """The function, from traced arrays to a list of them."""
        converted = iter([self._convert(array, role) for array, role in zip(arrays, self.roles)])
        arguments = {parameter.name: None if count is None else [next(converted) for _ in range(count)]
                     if parameter.many else next(converted)
                     for parameter, count in zip(self.definition.operands, self.counts)}
        results = self.definition.function(**arguments, **self.static)
        self.single = not isinstance(results, (tuple, list))
        return [casts.cast(item, self.result._numpy) if self.result and item.dtype == self.working else item
                for item in ([results] if self.single else results)]

    def _convert(self, array: Any, role: str) -> Any:
        if self.shape is not None and role != "Scalar":
            array = array.__array_namespace__().broadcast_to(array, self.shape)
        if self.working is None or role == "Raw" or role == "Scalar" and not casts.is_inexact(self.working):
            return array
        if role == "Scalar" and array.dtype.kind == "c" and self.working.kind != "c":
            raise RuntimeError(f"{self.definition.name}: a complex number cannot be used with {self.result} tensors")
        return casts.cast(array, np.dtype(self.working))


def _raised_by_statement(error: BaseException) -> bool:
    """Whether the innermost frame raised the error itself. JAX hides its own frames, which makes ours innermost."""
    entry: Any = error.__traceback__
    while entry.tb_next:
        entry = entry.tb_next
    return entry.tb_lasti >= 0 and entry.tb_frame.f_code.co_code[entry.tb_lasti] == _RAISE
