"""The sizes that a model's code may single out, as in `if len(x) == 100`. They are read off the lines that compare."""

from __future__ import annotations

import contextlib
import dis
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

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


@contextlib.contextmanager
def watching() -> Iterator[set[int]]:
    """Collects the integers that the functions which run meanwhile compare with, and for `<` or `>` the next ones."""
    found: set[int] = set()
    loads: dict[CodeType, list[tuple[dis.Instruction, bool]]] = {}

    def enter(frame: FrameType, _event: str, _argument: Any) -> Any:
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_MODELS:
            return None
        if frame.f_code not in loads:
            loads[frame.f_code] = _compared(frame.f_code)
        frame.f_trace_lines = False
        return leave if loads[frame.f_code] else None

    def leave(frame: FrameType, _event: str, _argument: Any) -> Any:
        own = frame.f_locals
        scopes = [own, frame.f_globals, getattr(own.get("self"), "__dict__", {})]
        for load, ordered in loads[frame.f_code]:
            for meaning in _meanings(load, scopes):
                items = meaning if meaning.__class__ in (tuple, list, set, frozenset) else (meaning,)
                found.update(item + step for item in items if item.__class__ is int for step in range(1 + ordered))
        return leave

    previous = sys.gettrace()
    sys.settrace(enter)
    try:
        yield found
    finally:
        sys.settrace(previous)
