"""Building a padded kernel from an outline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.interning import Interned
from torchshim._engine.ir.kernels import Check, Kernel, ProgramKernel
from torchshim._engine.ir.program import trace
from torchshim._engine.ir.values import NUMBER, spec_of
from torchshim._engine.runtime import report
from torchshim._engine.runtime.signals import from_signal_handler
from torchshim._engine.transforms.padding.outlines import (ElementwiseForm, Form, KernelForm, ProgramForm, Whole,
                                                           WindowForm, filled)
from torchshim._engine.transforms.padding.rules import RULES, Site
from torchshim._engine.transforms.padding.rules.reductions import summed_axes
from torchshim._engine.transforms.padding.rules.shapes import ITERATING, harmless
from torchshim._engine.transforms.padding.sizes import NoRule, Size, expect, masked, room, rooms, varies
from torchshim._engine.transforms.padding.windows import PaddedWindow


class Given(NamedTuple):
    """Stands for a number that is the kernel's n-th further input. The capacity is 0 unless it is an axis's length."""

    place: int
    dtype: np.dtype
    capacity: int


def as_scalar(number: Any) -> Any:
    """A number of an outline, as the input that a padded kernel takes for it."""
    return np.int64(number) if number.__class__ is int else np.frombuffer(number[1], number[0])[0]


class _Body:
    """A program whose form has been filled, as a function of padded arrays."""

    def __init__(self, form: ProgramForm) -> None:
        self.form = form
        self.shapes, self.dtypes = ([form.avals[var][part] for var in form.outputs] for part in (0, 1))

    def _constant(self, var: int, item: Any) -> Any:
        dims, dtype = self.form.avals[var]
        if item.__class__ is Whole:
            expect(not any(map(varies, dims)))
            return np.frombuffer(item.item, dtype).reshape(dims)
        return lax.convert_element_type(item.given, dtype) if item.__class__ is Size else dtype.type(as_scalar(item))

    def __call__(self, *arrays: Any) -> list[Any]:
        form = self.form
        env = {var: self._constant(var, item) for var, item in form.constants} | dict(zip(form.inputs, arrays))
        sites, zeroed = self._sites()
        for site, (_, known, _, inputs, outputs) in zip(sites, form.equations):
            results = self._apply(site, known, [env[var] for var in inputs])
            for var, result in zip(outputs, results, strict=True):
                env[var] = masked(result, form.avals[var][0], sorted(zeroed[var]), 0)
        return [env[var] for var in form.outputs]

    def _sites(self) -> tuple[list[Site], dict[int, set[int]]]:
        """The equations' sites, and the axes along which each of their results gets zeros for the sums that read it.

        The loop that makes an array zeroes it for nothing, where each sum would take a pass over it of its own.
        """
        sites: list[Site] = []
        zeroed: dict[int, set[int]] = {}
        for primitive, known, params, inputs, outputs in self.form.equations:
            given = {key: _parameter(item) for key, item in params}
            shapes = [self.form.avals[var][0] for var in inputs]
            for place, axes in enumerate(summed_axes(primitive.name, given) if known else ()):
                if inputs[place] in zeroed:
                    zeroed[inputs[place]].update(axes)
                    shapes[place] = [room(dim) if axis in axes else dim for axis, dim in enumerate(shapes[place])]
            sites.append(Site(primitive, given, shapes, [self.form.avals[var][0] for var in outputs]))
            zeroed.update((var, set()) for var in outputs)
        return sites, zeroed

    def _apply(self, site: Site, known: bool, operands: Sequence[Any]) -> Sequence[Any]:
        if known:
            results = RULES[site.primitive.name].apply(site, *map(jnp.asarray, operands))
        else:
            expect(not any(varies(dim) for dims in (*site.inputs, *site.outputs) for dim in dims))
            results = site.bind(*operands)
        expect([item.shape for item in results] == list(map(rooms, site.outputs)))
        return results


class _Broadcasting(_Body):
    """A program on scalars, applied to arrays that broadcast."""

    def _apply(self, site: Site, known: bool, operands: Sequence[Any]) -> Sequence[Any]:
        return site.bind(*jnp.broadcast_arrays(*operands))


def _parameter(item: Any) -> Any:
    if item.__class__ is Whole:
        return item.item
    bodies = isinstance(item, tuple) and item and item[0].__class__ is ProgramForm
    return list(map(_Body, item)) if bodies else item


def _results(form: KernelForm, arrays: Sequence[Any]) -> Sequence[Any]:
    body = form.body
    if isinstance(body, WindowForm):
        return PaddedWindow(body)(*arrays)
    if not isinstance(body, ElementwiseForm):
        return _Body(body)(*arrays)
    dims, scalar = form.outputs[0][0], body.scalar.item
    expect(all(dim in (1, whole) for shape, _, _ in form.inputs for dim, whole in zip(shape[::-1], dims[::-1])))
    program = filled(scalar.form.kernel, iter(scalar.numbers)).body
    if any(equation[0].name in ITERATING for equation in program.equations):
        arrays = [harmless(array, shape) for array, (shape, _, _) in zip(arrays, form.inputs)]
    results = _Broadcasting(program)(*arrays)
    return [jnp.broadcast_to(item, rooms(dims)) for item in results]


def _flags(place: int, form: KernelForm, arrays: Sequence[Any]) -> Sequence[Any]:
    """A check's mask of bad elements, in which padding is never bad."""
    check = form.checks[place][0]
    dims = check.outputs[0][0]
    return [masked(jnp.asarray(_results(check, arrays)[0]), dims, range(len(dims)), False)]


def _build(form: Form, numbers: tuple[Any, ...]) -> Kernel:
    further = sorted({item for item in numbers if item.__class__ is Given})

    def sized(given: Sequence[Any]) -> KernelForm:
        sizes = {item: Size(array, item.capacity) for item, array in zip(further, given)}
        return filled(form.kernel, (sizes[item] if item.__class__ is Given else item for item in numbers))

    shapes = sized([None] * len(further))

    def traced(compute: Callable[..., Sequence[Any]], own: KernelForm) -> Kernel:
        count = len(own.inputs)
        inputs = [*(spec_of(rooms(dims), dtype, device) for dims, dtype, device in own.inputs),
                  *(spec_of((), item.dtype, NUMBER) for item in further)]
        program = trace(lambda *arrays: compute(sized(arrays[count:]), arrays[:count]), inputs)
        return ProgramKernel(own.name, program, inputs, own.device)

    kernel = traced(_results, shapes)
    expect([(spec.shape, spec.dtype) for spec in kernel.outputs] == [(rooms(dims), dtype)
                                                                     for dims, dtype, _ in shapes.outputs])
    # A check that fails is made again at the true sizes, which gives its error.
    kernel.checks = tuple(Check(traced(functools.partial(_flags, place), check),
                                (*reads, *range(len(shapes.inputs), len(kernel.inputs))), RuntimeError, "")
                          for place, (check, reads) in enumerate(shapes.checks))
    return kernel


_kernels = Interned(_build)


def padded_kernel(form: Form, numbers: tuple[Any, ...]) -> Kernel | None:
    """The one kernel for a form with these numbers, of which some are `Given`; None if a primitive has no rule."""
    try:
        return _kernels.of((form, numbers))
    except Exception as error:  # pylint: disable=broad-exception-caught
        if from_signal_handler(error):
            raise
        if not isinstance(error, NoRule):  # JAX has refused what a rule asked for, but the kernel itself is valid
            report.note(f"{form.kernel.name} is not padded, because of a {type(error).__name__} in its padded form")
        return None
