"""Checking that pieces of text come in some order, as LLVM's FileCheck does."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained

_DIRECTIVE = re.compile(r"#\s*CHECK(?:-(NEXT|SAME|NOT|DAG|REGEX)|-COUNT(-EXACTLY)?-(\d+))?: ?(.*)")


class _Check(NamedTuple):
    kind: str
    text: str

    def search(self, text: str, start: int, stop: int | None = None) -> re.Match[str] | None:
        """The first match in a part of a text."""
        pattern = re.compile(self.text if self.kind == "REGEX" else re.escape(self.text))
        return pattern.search(text, start, len(text) if stop is None else stop)

    def find(self, text: str, start: int) -> re.Match[str]:
        """The first match from a position on, which must be there and on the right line."""
        start = text.find("\n", start) + 1 or len(text) + 1 if self.kind == "NEXT" else start
        one_line = self.kind in ("NEXT", "SAME")
        found = self.search(text, start)
        if not found or one_line and "\n" in text[start:found.start()]:
            raise RuntimeError(f"FileCheck: {self.text!r} is not in {'the first line of ' * one_line}what remains of "
                               f"the text:\n{text[start:]}")
        return found


@constrained(differences="It checks text, since there are no TorchScript graphs, and has no "
             "`check_source_highlighted`.")
class FileCheck:
    """Each `check` method adds a condition on the text after the last match, and `run` raises if one fails."""

    def __init__(self) -> None:
        self._checks: list[_Check] = []

    def _add(self, kind: str, text: str) -> FileCheck:
        self._checks.append(_Check(kind, text))
        return self

    def check(self, text: str, /) -> FileCheck:
        """It comes somewhere later."""
        return self._add("", text)

    def check_regex(self, pattern: str, /) -> FileCheck:
        """A match of a regular expression comes somewhere later."""
        return self._add("REGEX", pattern)

    def check_next(self, text: str, /) -> FileCheck:
        """It comes on the next line."""
        return self._add("NEXT", text)

    def check_same(self, text: str, /) -> FileCheck:
        """It comes on the same line."""
        return self._add("SAME", text)

    def check_not(self, text: str, /) -> FileCheck:
        """It does not come before the next match."""
        return self._add("NOT", text)

    def check_dag(self, text: str, /) -> FileCheck:
        """It comes somewhere later, in any order with its neighbours of this kind."""
        return self._add("DAG", text)

    def check_count(self, str: Any, count: int, exactly: bool = False) -> FileCheck:
        """It comes so many times; with `exactly`, not again before the next match."""
        if count < 1 and not (count == 0 and exactly):
            raise RuntimeError(f"a count is positive, or 0 with exactly=True, but got {count}")
        self._checks += [_Check("", str)] * count
        return self.check_not(str) if exactly else self

    def run(self, *texts: str) -> None:
        """Check a text. Before it may come another, whose lines such as "# CHECK-NEXT: add" are more conditions."""
        if len(texts) not in (1, 2) or not all(isinstance(item, str) for item in texts):
            raise TypeError("run takes the text to check, or a text of conditions and then the text to check")
        for kind, exactly, count, text in _DIRECTIVE.findall(texts[0]) if len(texts) == 2 else ():
            _ = self.check_count(text, int(count), bool(exactly)) if count else self._add(kind, text)
        if not self._checks:
            raise RuntimeError("this FileCheck has no conditions. Call check() or its kin before run().")
        _run(self._checks, texts[-1])


def _run(checks: list[_Check], text: str) -> None:
    position, waiting = 0, list(checks)
    while waiting:
        absent = _take(waiting, "NOT")
        group = _take(waiting, "DAG") or waiting and [waiting.pop(0)]
        matches = [item.find(text, position) for item in group]
        stop = min((item.start() for item in matches), default=None)
        for item in absent:
            if item.search(text, position, stop):
                raise RuntimeError(f"FileCheck: {item.text!r} should not be in this part:\n{text[position:stop]}")
        position = max((item.end() for item in matches), default=position)


def _take(checks: list[_Check], kind: str) -> list[_Check]:
    """Remove the first checks, for as long as they are of one kind."""
    taken = []
    while checks and checks[0].kind == kind:
        taken.append(checks.pop(0))
    return taken
