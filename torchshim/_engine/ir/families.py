"""When to trace an op on symbols, for which of its sizes, and which of its templates serves a call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim._engine.ir.assumptions import MOST_SYMBOLS
from torchshim._engine.ir.kernels import Function, Kernel
from torchshim._engine.ir.symbolic import SizedKernel, Template, sizes_of, trace_template
from torchshim._engine.ir.values import Spec
from torchshim._engine.runtime.signals import from_signal_handler

_SHAPES_BEFORE_TEMPLATE = 2
_MOST_TEMPLATES = 32
_MOST_FAILURES = 2
_SMALL = 8  # such a size is more often a count of taps or heads than a length, and JAX wants those as numbers


class Family:
    """The calls of a function that differ only in sizes, and the templates that serve them."""

    def __init__(self, name: str, function: Function, static: Sequence[Any], device: str) -> None:
        self._name, self._function, self._device = name, function, device
        self._named = {size for item in static if isinstance(item, tuple) for size in item}
        self._templates: list[tuple[Template, Callable[..., Any]]] = []
        self._traced: list[Kernel] = []  # the first and the latest of the traces on numbers
        self._changed: set[int] = set()  # the places of the sizes that have
        self._shapes = self._failures = 0

    def kernel(self, specs: Sequence[Spec]) -> Kernel | None:
        """The kernel from a template that holds for these inputs."""
        given = sizes_of(specs)
        for template, match in self._templates:
            if sizes := match(*given):
                return SizedKernel(template, sizes, specs, self._device)
        return None

    def trace(self, specs: Sequence[Spec], on_numbers: Callable[[], Kernel]) -> Kernel:
        """The kernel from a new trace: on symbols if that is due and works, and else `on_numbers`."""
        varied = self._varied(sizes_of(specs))
        due = (self._shapes >= _SHAPES_BEFORE_TEMPLATE and self._failures < _MOST_FAILURES
               and len(self._templates) < _MOST_TEMPLATES and bool(varied))
        kernel = self.kernel(specs) if due and self._add_template(specs, varied) else None
        if kernel is None:
            kernel = on_numbers()  # before the counts, since bad inputs fail on symbols too
            self._traced, self._failures = [*self._traced[:1], kernel], self._failures + due
        self._shapes += 1
        return kernel

    def _varied(self, given: Sequence[int]) -> set[int]:
        """The places of the sizes that get symbols. After a failure, those are only the ones that have changed."""
        for kernel in self._traced:
            self._changed.update(place for place, size in enumerate(sizes_of(kernel.inputs)) if size != given[place])
        varied = {place for place, size in enumerate(given) if size > 1 and (
            place in self._changed or size > _SMALL and size not in self._named and not self._failures)}
        return varied if len({given[place] for place in varied}) <= MOST_SYMBOLS else set()

    def _add_template(self, specs: Sequence[Spec], varied: set[int]) -> bool:
        try:
            template, match = trace_template(self._name, self._function, specs, self._device, varied)
            for kernel in self._traced:
                if sizes := match(*sizes_of(kernel.inputs)):
                    template.confirm(sizes, kernel)
                    break
            else:
                template.confirm(template.assumptions.sizes, template.on_numbers(template.assumptions.sizes))
        except Exception as error:  # pylint: disable=broad-exception-caught
            if from_signal_handler(error):
                raise
            return False
        self._templates.append((template, match))
        return True
