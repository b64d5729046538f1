"""Following a program's imports and calls into other modules, which are read and never run."""

from __future__ import annotations

import functools
import heapq
import importlib.machinery
import importlib.util
import itertools
import os
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from torchshim._commands.check import sources
from torchshim._commands.check.catalog import ERROR, WARNING, Finding, Known
from torchshim._commands.check.library_walker import CERTAIN, LIKELY, LibraryWalker, Part

# torchshim itself runs on these.
_SOUND = frozenset({"jax", "jaxlib", "ml_dtypes", "numpy", "scipy", *sys.stdlib_module_names})


class _Module(NamedTuple):
    """Where a module lies. One without source has no file."""

    name: str
    file: str | None
    folders: tuple[str, ...] | None

    @property
    def package(self) -> str:
        """What its relative imports start from."""
        return self.name if self.folders is not None else self.name.rpartition(".")[0]


class _Summary(NamedTuple):
    """What is kept of a module. Its syntax tree is too large for that."""

    top: Part
    names: dict[str, str]
    stars: list[str]
    bases: dict[str, list[str]]
    functions: set[str]


_Unit = tuple[_Module, str]  # a function's path in a module, or "" for the top level


def _defined_in(file: str) -> set[str]:
    """The functions and classes at a file's top level, and "*" if it imports everything from another."""
    text = Path(file).read_bytes().decode("latin-1")
    return {*re.findall(r"\n(?:class|def) (\w+)", f"\n{text}"), *"*" * (" import *" in text)}


def home_of(path: str) -> tuple[str, str]:
    """The folder from which a file would be imported, and its package."""
    folder, names = Path(path).resolve().parent, list[str]()
    while (folder / "__init__.py").exists() and folder.name:
        folder, names = folder.parent, [folder.name, *names]
    return str(folder), ".".join(names)


class Libraries:
    """The modules that some files may import. `checked` are those that get a report of their own."""

    def __init__(self, checked: Collection[str]) -> None:
        self._checked = set(map(os.path.realpath, checked))
        self._folders: Sequence[str] = ()
        self._found: dict[tuple[Sequence[str], str], _Module | None] = {}
        self._reached: dict[_Unit, int] = {}
        self._reported: dict[tuple[str, str | None], int] = {}
        self._walker = functools.lru_cache(32)(self._walk)
        self._summary = functools.cache(self._summarise)
        self._defined = functools.cache(_defined_in)
        self._part = functools.cache(self._part_of)

    def begin(self, path: str) -> None:
        """Go on to a file, whose neighbours come before what is installed."""
        self._folders = str(Path(path).resolve().parent), home_of(path)[0], os.getcwd()
        self._reached, self._reported = {}, {}

    def _find(self, name: str) -> _Module | None:
        if (self._folders, name) not in self._found:
            parent, _, last = name.rpartition(".")
            spec = None
            if parent and (outer := self._find(parent)) and outer.folders:
                spec = importlib.machinery.PathFinder.find_spec(last, outer.folders)
            elif not parent and name not in _SOUND:
                spec = importlib.machinery.PathFinder.find_spec(name, [*self._folders, *sys.path])
                if spec is None and name not in sys.modules:  # an editable installation has a finder of its own
                    spec = importlib.util.find_spec(name)
            folders = None if spec is None else spec.submodule_search_locations
            self._found[self._folders, name] = None if spec is None else _Module(
                name, spec.origin if (spec.origin or "").endswith(".py") else None,
                None if folders is None else tuple(folders))
        return self._found[self._folders, name]

    @staticmethod
    def _walk(module: _Module) -> LibraryWalker | None:
        try:
            return next((LibraryWalker(module.file or "", source, module.name, module.package)
                         for source in (sources.read(module.file, []) if module.file else ())), None)
        except RecursionError:
            return None

    def _summarise(self, module: _Module) -> _Summary:
        if (walker := self._walker(module)) is None:
            return _Summary(Part(""), {}, [], {}, set())
        return _Summary(walker.top, walker.names, walker.stars, walker.bases, walker.functions)

    def _part_of(self, module: _Module, function: str) -> Part:
        walker = self._walker(module) if function else None
        try:
            return walker.function(function) if walker else self._summary(module).top
        except RecursionError:
            return Part("")

    def _exporter(self, module: _Module, name: str, seen: set[_Module]) -> _Module | None:
        """The module that has a name, along `from ... import *`."""
        seen.add(module)
        if module.folders is None and module.file and len(seen) > 1 and not self._defined(module.file) & {name, "*"}:
            return None  # a lazy package has thousands of these, too many to parse
        summary = self._summary(module)
        if name in summary.names:
            return module
        others = (found for star in reversed(summary.stars) if (found := self._find(star)) and found not in seen)
        return next(filter(None, (self._exporter(other, name, seen) for other in others)), None)

    def _resolve(self, path: str, imported: list[_Unit], seen: frozenset[str] = frozenset()) -> _Unit | None:
        """Where "module:attributes" is defined. The modules on the way there go to `imported`."""
        name, _, rest = path.partition(":")
        module = None
        for outer in itertools.accumulate(name.split("."), lambda left, right: f"{left}.{right}"):
            if (module := self._find(outer)) is None:
                return None
            imported.append((module, ""))
        if module is None or not rest or len(seen) > 50:
            return None
        first, dot, rest = rest.partition(".")
        target, seen = self._summary(module).names.get(first), seen | {f"{name}:{first}"}
        if target == f"{name}:{first}" and first in (*self._summary(module).functions, *self._summary(module).bases):
            return self._member(module, first, rest, imported, seen)
        if target is None or target in seen:
            exporter = None if self._find(f"{name}.{first}") or target else self._exporter(module, first, set())
            target = f"{exporter.name}:{first}" if exporter else f"{name}.{first}:"
        return self._resolve(target + (rest if target.endswith(":") else dot + rest), imported, seen)

    def _member(self, module: _Module, owner: str, rest: str, imported: list[_Unit],
                seen: frozenset[str]) -> _Unit | None:
        """A definition, or what a class or its bases have under a name."""
        summary, path = self._summary(module), f"{owner}.{rest}".rstrip(".")
        if path in summary.functions or path in summary.bases:
            return module, path
        found = (self._resolve(f"{base}.{rest.removeprefix('super.')}", imported, seen)
                 for base in summary.bases.get(owner, ()) if base not in seen)
        return next(filter(None, found), None)

    def _units(self, known: Known, called: bool) -> list[_Unit]:
        """The code that the use of a name runs."""
        units: list[_Unit] = []
        found = self._resolve(known.name, units)
        if found and called and found[1] in self._summary(found[0]).bases:
            methods = ("__call__", "forward") if known.instance else ("__init__",)
            units += filter(None, [self._resolve(f"{known.name}.{name}", units) for name in methods])
        elif found and called and not known.instance:
            units.append(found)
        return [(module, path) for module, path in units if not path or path in self._summary(module).functions]

    def findings(self, known: Known, called: bool, guarded: bool) -> Iterator[Finding]:
        """The errors that a use runs into, each once for a file."""
        order = itertools.count()
        waiting = [(LIKELY if guarded else CERTAIN, next(order), unit) for unit in self._units(known, called)]
        while waiting:
            doubt, _, unit = heapq.heappop(waiting)
            if self._reached.get(unit, doubt + 1) <= doubt or os.path.realpath(unit[0].file or "") in self._checked:
                continue
            self._reached[unit], part = doubt, self._part(*unit)
            for line, finding, own in part.errors:
                if self._reported.get((finding.name, finding.argument), LIKELY + 1) <= max(own, doubt):
                    continue
                self._reported[finding.name, finding.argument] = max(own, doubt)
                sure, cause = max(own, doubt) == CERTAIN, known.name.replace(":", ".").rstrip(".")
                yield finding._replace(
                    severity=ERROR if sure else WARNING, via=f"{part.file}:{line}",
                    message=f"{cause} {'needs' if sure else 'may need'} it, at {part.file}:{line}. {finding.message}")
            for used, is_call, own in part.uses:
                for following in self._units(used, is_call):
                    if self._reached.get(following, LIKELY + 1) > max(own, doubt):
                        heapq.heappush(waiting, (max(own, doubt), next(order), following))
