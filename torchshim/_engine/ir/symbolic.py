"""Kernels traced once with symbols for their sizes, so that a new shape costs a few formulas and no tracing.

Sizes that are equal share a symbol, and 0 and 1 stay as they are. A template serves the sizes at which the comparisons
of its trace come out the same (see `assumptions`). JAX picks other primitives for symbols here and there, so a template
is used only once it has given, equation by equation, the program of a trace on numbers.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import export

from torchshim._engine.backends import numpy_rules
from torchshim._engine.ir import costs
from torchshim._engine.ir.assumptions import Assumptions, formula
from torchshim._engine.ir.kernels import Check, Function, Kernel, TracedCheck, trace_kernel, trace_with_checks
from torchshim._engine.ir.program import EXPANDED_CALL, Equation, Program, inlined, listing, subprograms
from torchshim._engine.ir.values import Spec, spec_of

_SYMBOL = re.compile(r"size_(\d)")


class _Aval(NamedTuple):
    shape: tuple[Any, ...]
    dtype: np.dtype

    @property
    def size(self) -> Any:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)


def _filler(item: Any) -> Callable[[Sequence[int]], Any] | None:
    """A function from the sizes to `item` with them put in; None if it has no symbol."""
    if export.is_symbolic_dim(item):
        compute = formula(str(item))
        return lambda sizes: compute(*sizes)
    fillers = list(map(_filler, item)) if isinstance(item, (tuple, list)) else []
    if not any(fillers):
        return None
    build = getattr(item, "_make", tuple)
    return lambda sizes: build([part if fill is None else fill(sizes) for part, fill in zip(item, fillers)])


def _has_symbols(program: Program) -> bool:
    return any(_filler(aval.shape) for aval in program.avals) or any(
        _filler(tuple(equation.params.values())) or any(map(_has_symbols, subprograms(equation)))
        for equation in program.equations)


def _flattened(program: Program) -> Program:
    """The program with its custom calls written out."""
    flat = inlined(program)
    for equation in flat.equations:
        name = equation.primitive.name
        if any(map(_has_symbols, subprograms(equation))):
            raise NotImplementedError("a loop over symbolic sizes")
        if name == EXPANDED_CALL or name != "dim_as_value" and not numpy_rules.is_known(equation):
            raise NotImplementedError(f"a parameter of {name} may hold a size where it cannot be replaced")
    return flat


def computed_from_sizes(program: Program) -> set[int]:
    """The results of arithmetic on sizes, which a trace on numbers leaves to Python."""
    known: set[int] = set()
    for equation in program.equations:
        if equation.primitive.name == "dim_as_value" or (
                not known.isdisjoint(equation.inputs) and numpy_rules.is_pointwise(equation) and all(
                    var in known or var in program.constants and not program.avals[var].shape
                    for var in equation.inputs)):
            known.update(equation.outputs)
    return known


def _folded(flat: Program) -> tuple[Program, list[int], Callable[[Sequence[int]], Sequence[Any]]]:
    """The program without its arithmetic on sizes; the variables that are constants now; and what computes them."""
    known = computed_from_sizes(flat)
    sizes = {item.outputs[0]: item.params["dim"] for item in flat.equations if item.primitive.name == "dim_as_value"}
    kept = [equation for equation in flat.equations if known.isdisjoint(equation.outputs)]
    rest = Program(flat.avals, flat.constants, kept, flat.inputs, flat.outputs).cut(flat.inputs, flat.outputs)
    read = sorted(known & rest.reads())
    if not read:
        return rest, read, lambda _: ()
    values, kinds = formula(_listed(sizes.values())), [flat.avals[var].dtype.type for var in sizes]
    compute = np.errstate(all="ignore")(numpy_rules.translate(flat.cut(list(sizes), read)))
    return rest, read, lambda given: [item[()] for item in compute(*map(np.asarray, values(*given), kinds))]


def _listed(items: Any) -> str:
    return f"[{', '.join(map(str, items))}]"


class Template:
    """A program over symbolic sizes, with its checks. It holds for the sizes that it `admits`.

    One that is differentiated also has `on_numbers`, which traces its kernel at some sizes, and a `witness`: the sizes
    and the kernel of such a trace that it has been found to equal.
    """

    on_numbers: Callable[[Sequence[int]], Kernel]
    witness: tuple[Sequence[int], Kernel]

    def __init__(self, name: str, program: Program, assumptions: Assumptions,
                 checks: Sequence[TracedCheck] = ()) -> None:
        self.name, self.program, self.assumptions = name, program, assumptions
        self.checks = [(Template(f"check of {name}", check.program, assumptions), check) for check in checks]
        self.derivatives: dict[Any, Any] = {}
        with assumptions.in_force():
            self._flat = _flattened(program)
        self._condition = assumptions.condition()
        self._body, self._computed, self._compute = body, _, _ = _folded(self._flat)
        with assumptions.in_force(binding=False):
            measures = costs.measure(body)
        results = [body.avals[var] for var in body.outputs]
        self.dtypes = [aval.dtype for aval in results]
        self.figures = formula(_listed([_listed(aval.shape for aval in results), *measures]))

    @functools.cached_property
    def admits(self) -> Callable[..., bool]:
        """Whether a trace at some sizes would have given this program."""
        return formula(self._condition)

    @functools.cached_property
    def _kinds(self) -> tuple[list[int], Callable[..., Any], list[np.dtype]]:
        """For each variable the number of its shape and dtype; a formula for those shapes; and those dtypes."""
        distinct: dict[tuple[str, np.dtype], int] = {}
        kinds = [distinct.setdefault((str(aval.shape), aval.dtype), len(distinct)) for aval in self._body.avals]
        return kinds, formula(_listed(shape for shape, _ in distinct)), [dtype for _, dtype in distinct]

    @functools.cached_property
    def _fillers(self) -> list[dict[str, Any]]:
        return [{key: fill for key, item in equation.params.items() if (fill := _filler(item))}
                for equation in self._body.equations]

    def _avals_at(self, sizes: Sequence[int]) -> list[_Aval]:
        kinds, shapes, dtypes = self._kinds
        return list(map(list(map(_Aval, shapes(*sizes), dtypes)).__getitem__, kinds))

    def program_at(self, sizes: Sequence[int]) -> Program:
        """The primitives, with numbers for the symbols."""
        body = self._body
        equations = [Equation(item.primitive, _filled(item.params, fillers, sizes), item.inputs, item.outputs)
                     if fillers else item for item, fillers in zip(body.equations, self._fillers)]
        constants = {**body.constants, **dict(zip(self._computed, self._compute(sizes)))}
        return Program(self._avals_at(sizes), constants, equations, body.inputs, body.outputs)

    def confirm(self, sizes: Sequence[int], traced: Kernel, checks: bool = True) -> None:
        """Take a trace on numbers as the witness, or raise if it gave another program."""
        own = SizedKernel(self, sizes, traced.inputs, traced.device)
        if listing(own.program) != listing(traced.program) or checks and _checks_of(own) != _checks_of(traced):
            raise NotImplementedError(f"{self.name} has other primitives for symbols than for numbers")
        self.witness = sizes, traced

    @functools.cached_property
    def _translation(self) -> tuple[Callable[..., Function], list[Any], list[Any]]:
        """What makes the NumPy form of its functions; those that serve all sizes; and how to make the others."""
        functions: list[Any] = []
        body, sized = self._body, []
        for place, (equation, fillers) in enumerate(zip(body.equations, self._fillers)):
            if numpy_rules.serves_all_shapes(equation) and not fillers:
                functions.append(numpy_rules.function_for(equation, body.avals))
            else:
                functions.append(None)
                sized.append((place, equation, fillers))
        return numpy_rules.binder(body, [*body.constants, *self._computed], functions), functions, sized

    def run_at(self, sizes: Sequence[int]) -> Function:
        """The NumPy form of `program_at`."""
        bind, functions, sized = self._translation
        avals, functions = self._avals_at(sizes), functions.copy()
        for place, equation, fillers in sized:
            if fillers:
                equation = Equation(equation.primitive, _filled(equation.params, fillers, sizes), *equation[2:])
            functions[place] = numpy_rules.function_for(equation, avals)
        return bind(*self._body.constants.values(), *self._compute(sizes), *functions)


def _checks_of(kernel: Kernel) -> list[Any]:
    return [(listing(check.kernel.program), *check[1:]) for check in kernel.checks]


def _filled(params: dict[str, Any], fillers: dict[str, Any], sizes: Sequence[int]) -> dict[str, Any]:
    params = params.copy()
    for key, fill in fillers.items():
        params[key] = fill(sizes)
    return params


def sizes_of(specs: Sequence[Spec]) -> list[int]:
    """All sizes of some inputs, in order."""
    return [size for spec in specs for size in spec.shape]


def trace_template(name: str, function: Function, inputs: Sequence[Spec], device: str,
                   varied: Collection[int]) -> tuple[Template, Callable[..., tuple[int, ...] | None]]:
    """Trace a JAX function with symbols for the `varied` places in `sizes_of(inputs)`.

    With the template comes a function of all sizes of some inputs. It gives the symbols' values, if the template holds.
    """
    given = sizes_of(inputs)
    firsts = {given[place]: place for place in sorted(varied, reverse=True)}
    assumptions = Assumptions(sorted(firsts, key=firsts.__getitem__))
    symbols = dict(zip(assumptions.sizes, assumptions.symbols))
    pattern = [symbols[size] if place in varied else size for place, size in enumerate(given)]
    dims = iter(pattern)
    avals = [_Aval(tuple(next(dims) for _ in spec.shape), spec.dtype) for spec in inputs]
    with assumptions.in_force():
        program, checks = trace_with_checks(function, avals)
    template, shapes = Template(name, program, assumptions, checks), _listed(aval.shape for aval in avals)
    template.on_numbers = lambda sizes: trace_kernel(name, function, [
        spec_of(shape, spec.dtype, spec.device) for shape, spec in zip(formula(shapes)(*sizes), inputs)], device)
    names = [str(size) if place in firsts.values() else f"other_{place}" for place, size in enumerate(pattern)]
    condition = assumptions.condition(f"{own} == {size}" for own, size in zip(names, pattern) if own != str(size))
    return template, formula(f"{tuple(assumptions.symbols)} if {condition} else None", ", ".join(names))


class SizedKernel(Kernel):
    """A template at given sizes."""

    def __init__(self, template: Template, sizes: Sequence[int], inputs: Sequence[Spec], device: str) -> None:
        shapes, written, executed, work = template.figures(*sizes)
        super().__init__(template.name, inputs,
                         [spec_of(shape, dtype, device) for shape, dtype in zip(shapes, template.dtypes)], device)
        self.template, self.sizes = template, sizes
        self.estimate(written, executed, work)
        for test, check in template.checks:
            kernel = SizedKernel(test, sizes, [inputs[index] for index in check.reads], device)
            message = _SYMBOL.sub(lambda match: str(sizes[int(match[1])]), check.message)
            self.checks += (Check(kernel, check.reads, check.error, message),)

    def function(self, *arrays: Any) -> Sequence[Any]:
        return self.program.evaluate(arrays)

    @functools.cached_property
    def program(self) -> Program:
        return self.template.program_at(self.sizes)

    @functools.cached_property
    def run(self) -> Function:
        return self.template.run_at(self.sizes)
