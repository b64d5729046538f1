"""The sizes that a model's code may single out, as in `if len(x) == 100`. They are read off the lines that compare."""

from __future__ import annotations

import collections
import dis
import itertools
import sys
from types import CodeType, FrameType
from typing import Any

from torchshim._engine.bridge import gaps

_NOT_MODELS = frozenset({"torchshim", "jax", "jaxlib", "numpy", "scipy", "ml_dtypes", *sys.stdlib_module_names})


def _compared(code: CodeType) -> list[tuple[dis.Instruction, bool]]:
    """The loads on the lines with a comparison or a remainder, each with whether its line has one of order."""
    found = []
    instructions = dis.get_instructions(code)
    for _, group in itertools.groupby(instructions, lambda item: item.positions and item.positions.lineno):
        line = list(group)
        tests = [item.argrepr for item in line if item.opname in ("COMPARE_OP", "CONTAINS_OP")
                 or item.opname == "BINARY_OP" and item.argrepr == "%"]
        ordered = any("<" in test or ">" in test for test in tests)
        found += [(item, ordered) for item in line if tests and item.opname.startswith("LOAD_")]
    return found


def _meanings(load: dis.Instruction, scopes: list[Any]) -> list[Any]:
    """What a constant or a name may stand for. One instruction may load two names."""
    if load.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return [load.argval]
    names = load.argval if isinstance(load.argval, tuple) else (load.argval,)
    return [scope[name] for name in names for scope in scopes if name in scope]


class Watch:
    """Follows the functions that run within it.

    `sizes` has the integers that they compare with, and for `<` or `>` the next ones. That needs no source, but sees
    no arithmetic, as `gaps` does.
    """

    def __init__(self) -> None:
        self.sizes: set[int] = set()
        self.gaps: gaps.Gaps = {}
        self._codes: dict[CodeType, tuple[list[tuple[dis.Instruction, bool]], dict[int, list[gaps.Test]]]] = {}
        self._counts: collections.Counter[Any] = collections.Counter()
        self._previous: Any = None

    def __enter__(self) -> None:
        self._previous = sys.gettrace()
        sys.settrace(self._enter)

    def __exit__(self, *_: Any) -> None:
        sys.settrace(self._previous)

    def _enter(self, frame: FrameType, _event: str, _argument: Any) -> Any:
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_MODELS:
            return None
        if frame.f_code not in self._codes:
            self._codes[frame.f_code] = _compared(frame.f_code), gaps.tests_for(frame)
        return self._follow

    def _follow(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self._measure(frame, None)
            return self._follow
        own = frame.f_locals
        scopes = [own, frame.f_globals, getattr(own.get("self"), "__dict__", {})]
        for load, ordered in self._codes[frame.f_code][0]:
            for meaning in _meanings(load, scopes):
                items = meaning if meaning.__class__ in (tuple, list, set, frozenset) else (meaning,)
                self.sizes.update(item + step for item in items if item.__class__ is int for step in range(1 + ordered))
        if event == "return" and argument is not None and frame.f_back and frame.f_back.f_code in self._codes:
            self._measure(frame.f_back, argument)
        return self._follow

    def _measure(self, frame: FrameType, returned: Any) -> None:
        for number, test in enumerate(self._codes[frame.f_code][1].get(frame.f_lineno, ())):
            site = frame.f_code, frame.f_lineno, number
            self._counts[site] += 1
            for place, gap in enumerate(gaps.gaps_of(test, frame, returned)):
                self.gaps[site, self._counts[site], place] = gap
