"""The shapes that an exported program takes."""

from __future__ import annotations

import keyword
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torchshim._engine import Shape, bridge
from torchshim.export.dynamic_shapes import Dim, _Hint

Size = int | tuple[str, int, int]  # a number, or a symbol with its factor and its offset

_RESERVED = {"min", "max", "mod", "floordiv", "_", *keyword.kwlist}


class Sizes(NamedTuple):
    """The shape of each tensor among the inputs, and the least and the greatest value of each symbol."""

    shapes: list[list[Size]]
    bounds: dict[str, tuple[int, float]]

    def symbolic(self) -> list[tuple[Any, ...]]:
        """The shapes for JAX."""
        names = {name: name if name.isascii() and name not in _RESERVED else f"size_{place}"
                 for place, name in enumerate(self.bounds)}
        constraints = [f"{names[name]} {sign} {bound}" for name, pair in self.bounds.items()
                       for sign, bound in zip((">=", "<="), pair) if bound < math.inf]
        return bridge.symbolic_shapes([[size if isinstance(size, int) else f"{size[1]}*{names[size[0]]} + {size[2]}"
                                        .replace("+ -", "- ") for size in shape] for shape in self.shapes], constraints)

    def check(self, shapes: Sequence[Shape], error: type[Exception]) -> dict[str, int]:
        """The value of each symbol for some tensors, which must fit."""
        found: dict[str, int] = {}
        for place, (shape, pattern) in enumerate(zip(shapes, self.shapes)):
            fits = len(shape) == len(pattern)
            for size, wanted in zip(shape, pattern):
                if not isinstance(wanted, int):
                    name, factor, offset = wanted
                    value = found.setdefault(name, (size - offset) // factor)
                    fits &= self.bounds[name][0] <= value <= self.bounds[name][1]
                    wanted = value * factor + offset
                fits &= size == wanted
            if not fits:
                raise error(f"tensor {place} of the inputs has the shape {list(shape)}, but the program is for {self}")
        return found

    def fixed(self, values: dict[str, int]) -> Sizes:
        """With numbers for some symbols."""
        return Sizes([[size if isinstance(size, int) or size[0] not in values else values[size[0]] * size[1] + size[2]
                       for size in shape] for shape in self.shapes],
                     {name: pair for name, pair in self.bounds.items() if name not in values})

    def __str__(self) -> str:
        def shown(size: Size) -> str:
            return str(size) if isinstance(size, int) else repr(Dim(size[0]) * size[1] + size[2])

        return ", ".join([*(f"[{', '.join(map(shown, shape))}]" for shape in self.shapes),
                          *(f"{least} <= {name} <= {most}" for name, (least, most) in self.bounds.items())])


def sizes_from(shapes: Sequence[Shape], marks: Sequence[Sequence[Any]]) -> tuple[Sizes, list[str]]:
    """The sizes that `dynamic_shapes` asks for, and the symbols among them that may become numbers."""
    sizes, optional = Sizes([], {}), dict[str, bool]()
    for shape, row in zip(shapes, marks):
        sizes.shapes.append([])
        for size, mark in zip(shape, row):
            if isinstance(mark, _Hint):
                automatic, name = mark.kind == "AUTO", f"as_{size}"
                optional[name] = optional.get(name, True) and mark.kind != "DYNAMIC"
                static = mark.kind == "STATIC" or automatic and size < 2
                mark = None if static else Dim(name, min=mark.min, max=mark.max)
            if isinstance(mark, Dim):
                name, root = mark.root.__name__, mark.root
                least, most = sizes.bounds.get(name, (1, math.inf))
                sizes.bounds[name] = max(least, root.min, -((mark._offset - 1) // mark._factor)), min(most, root.max)
                mark = name, mark._factor, mark._offset
            sizes.shapes[-1].append(size if mark is None else mark)
    return sizes, [name for name in sizes.bounds if optional.get(name)]
