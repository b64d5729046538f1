"""Finding Python files and notebooks, and parsing them as Python and IPython would."""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import re
import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

_SUFFIXES = (".py", ".pyw", ".ipynb")
_NOT_THE_USERS = ("__pycache__", "node_modules", "site-packages")
_PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "debug", "python", "python3")
_SHELL_WORDS = "pip|conda|cd|ls|pwd|cat|mkdir|rm|cp|mv|env|run|matplotlib|load_ext|autoreload"
# A line that is IPython's and not Python's. Group 1 is what stays in front of it, and group 2 is Python inside it.
_MAGIC = re.compile(r"(\s*(?:[\w.,\s()]+=\s*(?=[%!]))?)"
                    r"(?:%(?:time|timeit|prun)\s+(?:-[nrp]\s*\d+\s+|-\w\s+)*(.*)"
                    rf"|[%!?].*|\S+\?\s*|(?:{_SHELL_WORDS})\s.*)")


class Source(NamedTuple):
    """A file, or a cell of a notebook. Cells count from 1, those with text included."""

    cell: int | None
    lines: list[str]
    tree: ast.Module


class Unread(NamedTuple):
    """A path or a cell that could not be checked."""

    file: str
    cell: int | None
    line: int | None
    message: str


def _is_searched(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS
                or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta")))


def find(paths: Sequence[str], unread: list[Unread]) -> list[str]:
    """The files that were named, and those in the folders that were, without hidden ones and environments."""

    def failed(error: OSError) -> None:
        unread.append(Unread(error.filename, None, None, error.strerror or str(error)))

    found: list[str] = []
    for path in paths:
        before = len(found)
        if not os.path.isdir(path):
            found.append(path)
            continue
        for folder, folders, names in os.walk(path, onerror=failed):
            folders[:] = sorted(name for name in folders if _is_searched(Path(folder, name)))
            files = (os.path.join(folder, name) for name in sorted(names)
                     if name.lower().endswith(_SUFFIXES) and not name.startswith("."))
            found += filter(os.path.isfile, files)
        if len(found) == before:
            unread.append(Unread(path, None, None, "this folder holds no Python file or notebook"))
    return list(dict.fromkeys(map(os.path.normpath, found)))


def _parse(lines: Sequence[str]) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse("\n".join(lines) + "\n")


def _parse_cell(text: str) -> ast.Module:
    """Lines keep their numbers. Only those that Python refuses are taken for magics, so strings stay as they are."""
    lines = textwrap.dedent(text).split("\n")
    first = next((place for place, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    if lines[first].startswith("%%"):
        name, *words = lines[first][2:].split() or [""]
        if name not in _PYTHON_CELL_MAGICS and not (name == "writefile" and words and words[-1].endswith(".py")):
            return _parse([])
        lines[first] = ""
    while True:
        try:
            return _parse(lines)
        except SyntaxError as error:
            # A stray quote or bracket in a shell command is blamed on a later line.
            places = range(min(error.lineno or 1, len(lines)) - 1, -1, -1)
            place, match = next(((at, found) for at in places if (found := _MAGIC.fullmatch(lines[at]))), (0, None))
            if match is None:
                raise
            end = place
            while not match[2] and lines[end].endswith("\\") and end + 1 < len(lines):
                end += 1
                lines[end - 1] = ""
            lines[end] = ""
            lines[place] = match[1] + (match[2] or "...")


def _cells(content: bytes) -> list[tuple[int | None, str]]:
    """The number and the text of each code cell."""
    try:
        notebook: Any = json.loads(content)
    except ValueError as error:
        raise ValueError(f"a notebook is JSON in UTF-8, and this is not: {error}") from None
    try:
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language") or "python"
        return [(number, re.sub(r"\r\n?", "\n", "".join(cell["source"])))
                for number, cell in enumerate(notebook["cells"], 1)
                if cell["cell_type"] == "code" and language.lower().startswith("python")]
    except (AttributeError, KeyError, TypeError):
        raise ValueError("this is not a notebook of format 4; open it in Jupyter and save it again") from None


def _decoded(content: bytes) -> str:
    if content.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in content:
        raise ValueError("it is UTF-16 or binary, which Python cannot run; save it as UTF-8")
    try:
        return importlib.util.decode_source(content)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise ValueError(f"it cannot be decoded ({error}); save it as UTF-8, or give it a coding line") from None


def read(path: str, unread: list[Unread]) -> list[Source]:
    """The parts of a file that can be parsed. The others go to `unread`."""
    try:
        content = Path(path).read_bytes()
        parts = _cells(content) if path.lower().endswith(".ipynb") else [(None, _decoded(content))]
    except (OSError, ValueError) as error:
        unread.append(Unread(path, None, None, getattr(error, "strerror", None) or str(error)))
        return []
    found = []
    for cell, text in parts:
        lines = text.split("\n")
        try:
            found.append(Source(cell, lines, _parse_cell(text) if cell else _parse(lines)))
        except (SyntaxError, ValueError, MemoryError) as error:
            unread.append(Unread(path, cell, getattr(error, "lineno", None),
                                 f"Python cannot parse it: {getattr(error, 'msg', error)}"))
    return found
