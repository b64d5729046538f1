"""What runs of a library's file: its top level on import, and of a function the lines that every call comes to."""

from __future__ import annotations

import ast
import dataclasses
import re
from collections.abc import Iterable
from typing import Any

from torchshim._commands.check.catalog import ERROR, ONLY_IN_PYTORCH, Finding, Known, library
from torchshim._commands.check.sources import Source
from torchshim._commands.check.walker import Scope, Walker, catches

CERTAIN, LIKELY, UNLIKELY = range(3)  # that a line runs, and that its error is not caught
_TRUE = re.compile(r"(\w+\.)*is_torch_available\(\)|(\w+\.)*dist(ributed)?\.is_available\(\)")
_FALSE = re.compile(r"(\w+\.)?TYPE_CHECKING|__name__ == '__main__'")


@dataclasses.dataclass
class Part:
    """The errors of a top level or a function, by line, and what it uses of other code. Each has its doubt."""

    file: str
    errors: list[tuple[int, Finding, int]] = dataclasses.field(default_factory=list)
    uses: list[tuple[Known, bool, int]] = dataclasses.field(default_factory=list)


def _truth(test: ast.expr) -> bool | None:
    """The outcome of a test, where it is the same in every program."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return None if (inner := _truth(test.operand)) is None else not inner
    if isinstance(test, ast.BoolOp):
        found, decisive = set(map(_truth, test.values)), isinstance(test.op, ast.Or)
        return decisive if decisive in found else None if None in found else not decisive
    text = ast.unparse(test)
    return True if _TRUE.fullmatch(text) else False if _FALSE.fullmatch(text) else None


class LibraryWalker(Walker):
    """Walks the top level at once, and a function when it is asked to."""

    # pylint: disable=missing-function-docstring  # a visit_ method is named for its node

    def __init__(self, file: str, source: Source, name: str, package: str) -> None:
        super().__init__(package)
        self._name, self._source = name, source
        self._doubt, self._caught_errors = CERTAIN, 0
        self._owner: str | None = ""  # the class whose body this is, with a dot; None in a function
        self._functions: dict[str, tuple[Any, Scope]] = {}
        self.bases: dict[str, list[str]] = {}  # by class
        self.top = self._part = Part(file)
        self.visit(source.tree)
        self.names = {key: known.name for key, known in self._scope.items() if known and known.item is library}
        self.functions = set(self._functions)

    def function(self, path: str) -> Part:
        """What a call of a function or method runs."""
        (node, scope), owner, part = self._functions[path], path.rpartition(".")[0], Part(self.top.file)
        with self._with(_part=part, _owner=None, _doubt=UNLIKELY):
            scope = scope.new_child(self._parameters(node))
            if owner and node.args.args and node.args.args[0].arg in ("self", "cls"):
                scope[node.args.args[0].arg] = library(f"{self._name}:{owner}", node.args.args[0].arg == "self")
                scope["super"] = library(f"{self._name}:{owner}.super")
            with self._with(_scope=scope, _enclosing=scope, _doubt=CERTAIN):
                self._visit_all(node.body)
        return part

    def _report(self, node: Any, finding: Finding) -> None:
        # A name that PyTorch lacks too lies in code for another version.
        if finding.severity == ERROR and not self._silent and (
                finding.kind != "missing" or finding.argument or finding.message == ONLY_IN_PYTORCH):
            self._caught_errors += 1
            if self._doubt < UNLIKELY:
                self._part.errors.append((node.lineno, finding, self._doubt))

    def _use(self, node: Any, known: Known, called: bool = False) -> None:
        if self._doubt < UNLIKELY and not self._silent:
            self._part.uses.append((known, called, self._doubt))

    def _doubting(self, doubt: int) -> Any:
        return self._with(_doubt=max(doubt, self._doubt))

    def _branch_doubt(self, test: ast.expr) -> int:
        """At the top level a test mostly asks for a version or a package. In a function it asks for an option."""
        return UNLIKELY if self._owner is None or re.search(r"(has|get)attr\(", ast.unparse(test)) else LIKELY

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        with self._doubting(CERTAIN):
            for node in filter(None, nodes):
                self.visit(node)
                if self._owner is None and isinstance(node, (ast.If, ast.Try, ast.With, ast.For, ast.While, ast.Match)):
                    if any(isinstance(item, (ast.Return, ast.Continue, ast.Break)) for item in ast.walk(node)):
                        self._doubt = UNLIKELY

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        truth, own = _truth(node.test), self._scope.maps[0]
        for taken, branch in ((False, node.orelse), (True, node.body)):  # so that the first branch's names win
            before = dict(own)
            with self._doubting(self._branch_doubt(node.test) if truth is None else CERTAIN if truth == taken
                                else UNLIKELY):
                self._visit_all(branch)
            if truth is None and taken:  # a tensor in one branch may be anything after it
                own.update({name: None for name, known in own.items()
                            if known and known.instance and before.get(name) is not known})

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit(node.test)
        with self._doubting(self._branch_doubt(node.test)):
            self._visit_all([node.body, node.orelse])

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])
        with self._doubting(self._branch_doubt(node)):
            self._visit_all(node.values[1:])

    def _seldom(self, node: Any) -> None:
        with self._doubting(UNLIKELY):
            self.generic_visit(node)

    visit_Match = visit_Assert = visit_Raise = _seldom

    def _guarding(self) -> Any:
        return self._doubting(UNLIKELY)

    def _try(self, node: Any) -> None:
        before = self._caught_errors
        with self._doubting(UNLIKELY if catches(node) else CERTAIN):
            self._visit_all(node.body)
        failed, succeeded = self._caught_errors > before, dict(self._scope.maps[0])
        with self._doubting(CERTAIN if failed and len(node.handlers) == 1 else UNLIKELY):
            self._visit_all(node.handlers)
        if not failed:
            self._scope.update(succeeded)
        with self._doubting(UNLIKELY if failed else CERTAIN):
            self._visit_all(node.orelse)
        self._visit_all(node.finalbody)

    visit_Try = visit_TryStar = _try

    def _define(self, node: Any) -> None:
        if self._owner is not None and not isinstance(node, ast.Lambda):
            self._functions[self._owner + node.name] = node, self._enclosing
            self._scope[node.name] = library(f"{self._name}:{self._owner}{node.name}")

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.keywords])
        bases, path = [self.visit(base) for base in node.bases], f"{self._owner}{node.name}"
        with self._with(_scope=self._enclosing.new_child(), _owner=None if self._owner is None else f"{path}."):
            self._visit_all(node.body)
        self._scope[node.name] = None if self._owner is None else library(f"{self._name}:{path}")
        self.bases[path] = [base.name for base in bases if base and base.item is library]
