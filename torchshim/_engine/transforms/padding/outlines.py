"""A kernel taken apart into its form, which is the same at all sizes, and its numbers.

The numbers are the lengths of all axes, the integers among the parameters, and the scalar constants. Nothing is ever
guessed about one size from another: a padded kernel serves a call only if that has the same form, and it is told every
number that may differ.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.backends.numpy_rules import is_known
from torchshim._engine.ir.assumptions import formula
from torchshim._engine.ir.interning import Interned
from torchshim._engine.ir.kernels import ElementwiseKernel, Kernel
from torchshim._engine.ir.program import Equation, Program, from_jaxpr, inlined, scan_counts
from torchshim._engine.ir.symbolic import SizedKernel, Template
from torchshim._engine.transforms.padding.rules import RULES

_KEY = "outline"  # in a kernel's `derivatives`
_BODIES = frozenset({"jaxpr", "branches", "cond_jaxpr", "body_jaxpr"})  # the parameters that are programs


class Hole:
    """Where a number was taken out."""


LENGTH, INTEGER, CONSTANT = Hole(), Hole(), Hole()


class Whole(NamedTuple):
    """A part of a form that is not looked into."""

    item: Any


class _Computed(NamedTuple):
    """The n-th of the constants that a template computes from its sizes."""

    place: int


class ProgramForm(NamedTuple):
    """`avals` numbers the variables. An equation is (primitive, whether it has a rule, params, inputs, outputs)."""

    avals: tuple[tuple[Any, ...], ...]
    constants: tuple[tuple[int, Any], ...]
    equations: tuple[tuple[Any, ...], ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class ElementwiseForm(NamedTuple):
    """The outline of a program on scalars."""

    scalar: Whole


class WindowForm(NamedTuple):
    """What `views` knows of a view. Each axis of the grid is (size, stride, count, step); a whole view has none."""

    name: str
    base: Any
    base_order: tuple[int, ...]
    view: Any
    order: tuple[int, ...]
    repeated: tuple[int, ...]
    grid: Any


class KernelForm(NamedTuple):
    """Inputs and outputs are (shape, dtype, device), and checks (form, reads)."""

    name: str
    device: str
    inputs: Any
    outputs: Any
    body: ProgramForm | ElementwiseForm | WindowForm
    checks: tuple[Any, ...]


class Form:
    """Forms are interned, so they compare by identity.

    `holes` has the kind of each number. `shapes` says where those of each array's shape start and end, beginning with
    the inputs and the outputs.
    """

    def __init__(self, kernel: KernelForm) -> None:
        self.kernel = kernel
        self.holes = tuple(_holes(kernel))
        arrays = (*kernel.inputs, *kernel.outputs, *getattr(kernel.body, "avals", ()))
        self.shapes = list(itertools.pairwise(itertools.accumulate((len(item[0]) for item in arrays), initial=0)))


class Outline(NamedTuple):
    """A number is an int, or the dtype and the bytes of any other constant."""

    form: Form
    numbers: tuple[Any, ...]


_forms = Interned(Form)


def outline_of(kernel: Kernel) -> Outline | None:
    """A kernel's outline; None if it has none that could be padded."""
    found = kernel.derivatives.get(_KEY, False)
    if found is False:
        found = kernel.derivatives[_KEY] = (_of_template if isinstance(kernel, SizedKernel) else _of_program)(kernel)
    return found


def _of_program(kernel: Kernel) -> Outline | None:
    taker = Taker()
    form = taker.kernel(kernel)
    try:
        return Outline(_forms.of((form,)), tuple(taker.numbers))
    except TypeError:  # some primitive's parameter cannot be hashed
        return None


def _of_template(kernel: Any) -> Outline | None:
    """As `_of_program`, at the price of one formula for all but the first of a template's kernels."""
    known = kernel.template.derivatives.get(_KEY, False)
    if known:
        return Outline(known[0], known[1](kernel))
    found = _of_program(kernel)
    if known is False:
        numbers = _formula_for(kernel.template)
        kernel.template.derivatives[_KEY] = found and numbers and numbers(kernel) == found.numbers and (
            found.form, numbers) or None
    return found


def _formula_for(template: Template) -> Callable[[Any], tuple[Any, ...]] | None:
    """What gives the numbers of a template's kernels; None if their forms may differ."""
    body, tests = template._body, [_formula_for(test) for test, _ in template.checks]
    for equation, sized in zip(body.equations, template._fillers):
        rule = RULES.get(equation.primitive.name)
        if sized and (rule is None or not {*rule.sized, *rule.implied}.issuperset(sized)):
            return None
    taker = Taker()
    taker.numbers += [size for var in (*body.inputs, *body.outputs) for size in body.avals[var].shape]
    taker.program(dataclasses.replace(body, constants=body.constants | {
        var: _Computed(place) for place, var in enumerate(template._computed)}))
    fixed = [item for item in taker.numbers if item.__class__ is tuple]
    places = itertools.count()
    compute = formula("lambda fixed, computed: (" + "".join(
        f"fixed[{next(places)}], " if item.__class__ is tuple else f"computed[{item.place}], "
        if item.__class__ is _Computed else f"{item}, " for item in taker.numbers) + ")")

    def numbers(kernel: Any) -> tuple[Any, ...]:
        found = compute(*kernel.sizes)(fixed, list(map(number_of, template._compute(kernel.sizes))))
        return sum((test(check.kernel) for test, check in zip(tests, kernel.checks) if test), found)

    return numbers if all(tests) else None


def _holes(item: Any) -> Iterator[Hole]:
    if item.__class__ is Hole:
        yield item
    elif isinstance(item, tuple) and item.__class__ is not Whole:
        for part in item:
            yield from _holes(part)


def filled(item: Any, numbers: Iterator[Any]) -> Any:
    """A part of a form with the next numbers in its holes."""
    if item.__class__ is Hole:
        return next(numbers)
    if not isinstance(item, tuple) or item.__class__ is Whole:
        return item
    return getattr(item, "_make", tuple)([filled(part, numbers) for part in item])


def number_of(constant: Any) -> Any:
    """A scalar constant as a number of an outline."""
    return int(constant) if constant.dtype.kind in "iu" and constant < 1 << 63 else (constant.dtype, constant.tobytes())


class Taker:
    """Makes forms, and collects their numbers in the order of the holes."""

    def __init__(self) -> None:
        self.numbers: list[Any] = []

    def _shape(self, shape: Sequence[Any]) -> tuple[Hole, ...]:
        self.numbers += shape
        return (LENGTH,) * len(shape)

    def _integers(self, item: Any) -> Any:
        if isinstance(item, (tuple, list)):
            return tuple(map(self._integers, item))
        self.numbers.append(int(item) if isinstance(item, np.integer) else item)
        return INTEGER

    def kernel(self, kernel: Kernel) -> KernelForm:
        """The form of a kernel and its checks."""
        inputs, outputs = (tuple((self._shape(spec.shape), spec.dtype, spec.device) for spec in specs)
                           for specs in (kernel.inputs, kernel.outputs))
        body: Any
        if isinstance(kernel, ElementwiseKernel) and (scalar := outline_of(kernel.scalar)):
            body = ElementwiseForm(Whole(scalar))
        elif (access := getattr(kernel, "access", None)) and access.grid is not None:  # see `views`
            body = self._window(kernel.name, access)
        else:
            body = self.program(inlined(kernel.program))
        return KernelForm(kernel.name, kernel.device, inputs, outputs, body,
                          tuple((self.kernel(check.kernel), check.reads) for check in kernel.checks))

    def _window(self, name: str, access: Any) -> WindowForm:
        window = access.window
        base, view = self._shape(window.base.shape), self._shape(window.view.shape)
        grid = None if access.whole else tuple(
            (*self._shape([axis.size]), self._integers(axis.stride), *self._shape([axis.count]),
             self._integers(axis.step)) for axis in access.grid or ())
        return WindowForm(name, base, window.base_order, view, window.order, window.repeated, grid)

    def program(self, program: Program) -> ProgramForm:
        """The form of a program without custom calls."""
        places: dict[int, int] = {}
        for var in (*program.inputs, *(var for item in program.equations for var in (*item.inputs, *item.outputs)),
                    *program.outputs):
            places.setdefault(var, len(places))
        place = places.__getitem__
        avals = tuple((self._shape(program.avals[var].shape), program.avals[var].dtype) for var in places)
        constants = tuple((number, self._constant(program.constants[var]))
                          for var, number in places.items() if var in program.constants)
        equations = tuple((*self._call(item), tuple(map(place, item.inputs)), tuple(map(place, item.outputs)))
                          for item in program.equations)
        return ProgramForm(avals, constants, equations, tuple(map(place, program.inputs)),
                           tuple(map(place, program.outputs)))

    def _constant(self, constant: Any) -> Any:
        if constant.__class__ is not _Computed and constant.shape:
            return Whole(constant.tobytes())
        self.numbers.append(constant if constant.__class__ is _Computed else number_of(constant))
        return CONSTANT

    def _call(self, equation: Equation) -> tuple[Any, bool, tuple[tuple[str, Any], ...]]:
        name, params = equation.primitive.name, equation.params
        rule = RULES.get(name) if is_known(equation) or not params else None
        if rule is None or name == "scatter" and params["update_jaxpr"] is not None:
            return equation.primitive, False, tuple((key, Whole(item)) for key, item in params.items())
        if name == "scan":
            params = {"counts": scan_counts(params), **{key: params[key] for key in ("length", "reverse", "jaxpr")}}
        return equation.primitive, True, tuple(
            (key, self._integers(item) if key in rule.sized else self._bodies(item) if key in _BODIES
             else Whole(item)) for key, item in sorted(params.items()) if key not in rule.implied)

    def _bodies(self, item: Any) -> tuple[ProgramForm, ...]:
        return tuple(self.program(inlined(from_jaxpr(body))) for body in (item if isinstance(item, tuple) else (item,)))
