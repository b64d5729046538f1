"""Following torch's names through the scopes of a syntax tree."""

from __future__ import annotations

import ast
import collections
import contextlib
import importlib.util
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torchshim._commands.check import catalog
from torchshim._commands.check.catalog import ERROR, TENSOR, WARNING, Finding, Known, library
from torchshim._commands.check.sources import Source

# None stands for anything that is neither torch's nor from another module. It hides the same name in an outer scope.
Scope = collections.ChainMap[str, Known | None]

_CAUGHT = re.compile(r"\b(Import|ModuleNotFound|Attribute|NotImplemented)Error\b|\b(Base)?Exception\b")
# Tests by which a program finds out what is there. CUDA and torch.distributed are, so asking for them guards nothing.
_ASKS = re.compile(r"hasattr\(|getattr\(|(?<!cuda\.)(?<!dist\.)(?<!distributed\.)is_\w*(available|built)\(|version|"
                   r"is_scripting\(|is_tracing\(|is_compiling\(|is_exporting\(|is_in_onnx_export\(|is_sparse|is_nested",
                   re.IGNORECASE)
_NEW_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def _local_names(body: Iterable[ast.AST]) -> set[str]:
    """The names that a function's body binds, wherever in it that happens."""
    names, outer, waiting = set(), set(), list(body)
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            outer.update(node.names)
        if isinstance(node, ast.comprehension):
            waiting += [node.iter, *node.ifs]
        elif not isinstance(node, _NEW_SCOPES):
            waiting += ast.iter_child_nodes(node)
    return names - outer


def _body_of(function: Any) -> list[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else function.body


def _merged(one: Known | None, other: Known | None) -> Known | None:
    """What a name is after two branches. `torch` itself counts even if only one of them imports it."""
    if one and other:
        return one if (one.name, one.instance) == (other.name, other.instance) else None
    return catalog.ROOT if catalog.ROOT is (one or other) else None


def catches(node: Any) -> bool:
    """Whether a `try` goes on after the error of a missing name."""
    return any(item.type is None or _CAUGHT.search(ast.unparse(item.type)) for item in node.handlers
               if not isinstance(item.body[-1], ast.Raise))


class Walker(ast.NodeVisitor):
    """Visits statements in the order in which they run. A visit to an expression gives what it is known to be."""

    # pylint: disable=missing-function-docstring  # a visit_ method is named for its node

    def __init__(self, package: str) -> None:
        self.found: list[tuple[Source, Any, Finding]] = []
        self.uses: list[tuple[Source, Any, Known, bool, bool]] = []  # of other modules; whether called, and guarded
        self.stars: list[str] = []  # the other modules that it imports everything from
        self._package = package
        self._source: Any = None
        self._scope: Scope = collections.ChainMap()
        self._enclosing = self._scope  # what a new function sees: not the body of a class
        self._guarded = self._silent = self._lazy_annotations = self._uses_torch = False
        self._own_attributes: set[str] = set()
        self._bodies: collections.deque[tuple[Any, Source, Scope, bool]] = collections.deque()

    def walk(self, sources: Sequence[Source]) -> None:
        """Visit a file, or the cells of a notebook. Functions come last, when the names around them are bound."""
        self._own_attributes = {node.name for source in sources for node in ast.walk(source.tree)
                                if isinstance(node, ast.FunctionDef)}
        for self._source in sources:
            self.visit(self._source.tree)
        while self._bodies:
            body, self._source, self._scope, self._guarded = self._bodies.popleft()
            self._enclosing = self._scope
            self._visit_all(body)

    def _visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node is not None:
                self.visit(node)

    @contextlib.contextmanager
    def _with(self, **fields: Any) -> Iterator[None]:
        previous = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        yield
        vars(self).update(previous)

    def _report(self, node: Any, finding: Finding) -> None:
        if self._guarded and finding.severity == ERROR:
            finding = finding._replace(severity=WARNING, message=f"{finding.message} The code may be ready for that.")
        if not self._silent:
            self.found.append((self._source, node, finding))

    def _use(self, node: Any, known: Known, called: bool = False) -> None:
        if not self._silent:
            self.uses.append((self._source, node, known, called, self._guarded))

    def _guarding(self) -> Any:
        return self._with(_guarded=True)

    def _settled(self, node: Any, found: Known | Finding | None) -> Known | None:
        """Report a name that is not there, after which nothing is known of it."""
        if not isinstance(found, Finding):
            if found and found.item is library:
                self._use(node, found)
            return found
        if found.name not in self._own_attributes:
            self._report(node, found)
        return None

    # Imports

    def _imported(self, node: Any, name: str) -> Known | None:
        return self._settled(node, catalog.module(name) or library(f"{name}:"))

    def visit_Import(self, node: ast.Import) -> None:
        for item in node.names:
            top = item.name.partition(".")[0]
            known = self._imported(item, item.name)
            self._scope[item.asname or top] = known if item.asname else self._imported(item, top)
            self._uses_torch |= catalog.module(top) is not None

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        owner = None
        with contextlib.suppress(ImportError):  # a relative import outside a package
            owner = self._imported(node, importlib.util.resolve_name("." * node.level + (node.module or ""),
                                                                     self._package))
        self._uses_torch |= owner is not None and owner.item is not library
        for item in node.names:
            self._lazy_annotations |= (node.module, item.name) == ("__future__", "annotations")
            if item.name != "*":
                self._scope[item.asname or item.name] = owner and self._settled(item, catalog.member(owner, item.name))
            elif owner and owner.item is library:
                self.stars.append(owner.name[:-1])
            elif owner:
                for name in catalog.exported(owner):  # looked up when it is used
                    self._scope[name] = Known(f"{owner.name}.*", owner)

    # Expressions

    def _resolve(self, node: ast.expr, called: bool = False) -> Known | None:
        """What an expression is, with the findings for the name that it spells."""
        if isinstance(node, ast.Name):
            known = self._scope.get(node.id)
            if known and known.name.endswith(".*"):
                known = self._settled(node, catalog.member(known.item, node.id))
        elif isinstance(node, ast.Attribute):
            owner = self._resolve(node.value)
            known = owner and self._settled(node, catalog.member(owner, node.attr))
            unknown = not owner or owner.item is library and owner.instance
            if unknown and called and self._uses_torch and node.attr not in self._own_attributes:
                self._settled(node, catalog.of_unknown_receiver(node.attr))
        else:
            return self.visit(node)
        if called and known and known.item is library:
            self._use(node, known, True)
        for finding in catalog.of_use(known, called) if known else ():
            self._report(node, finding)
        return None if known and isinstance(known.item, property) else known

    def visit_Name(self, node: ast.Name) -> Known | None:
        if isinstance(node.ctx, ast.Load):
            return self._resolve(node)
        self._scope[node.id] = None
        return None

    def visit_Attribute(self, node: ast.Attribute) -> Known | None:
        if isinstance(node.ctx, ast.Load):
            return self._resolve(node)
        if owner := self._resolve(node.value):
            self._own_attributes.add(f"{owner.name}.{node.attr}")
        return None

    def visit_Call(self, node: ast.Call) -> Known | None:
        callee = self._resolve(node.func, called=True)
        self._visit_all([*node.args, *node.keywords])
        for place, finding in catalog.of_arguments(callee, node) if callee else ():
            self._report(place, finding)
        return callee and catalog.result(callee)

    def visit_BinOp(self, node: ast.BinOp) -> Known | None:
        left, _ = self.visit(node.left), self.visit(node.right)
        return TENSOR if left is TENSOR else None

    def visit_Subscript(self, node: ast.Subscript) -> Known | None:
        whole, _ = self.visit(node.value), self.visit(node.slice)
        return TENSOR if whole is TENSOR else None

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self._scope[node.target.id] = self.visit(node.value)

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        with self._with(_guarded=self._guarded):
            for value in node.values:
                self.visit(value)
                self._guarded = self._guards(value)

    def visit_IfExp(self, node: ast.IfExp) -> None:
        self.visit(node.test)
        with self._with(_guarded=self._guards(node.test)):
            self._visit_all([node.body, node.orelse])

    def _comprehension(self, node: Any) -> None:
        scope = self._scope.new_child()
        with self._with(_scope=scope, _enclosing=scope):
            for part in node.generators:
                self._visit_all([part.iter, part.target, *part.ifs])
            self._visit_all([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    # Statements that bind names

    def _bind(self, target: ast.expr, known: Known | None) -> None:
        if isinstance(target, ast.Name):
            self._scope[target.id] = known
        else:
            self.visit(target)

    def _annotation(self, node: ast.expr | None) -> Known | None:
        """A tensor, if the annotation says so. One that Python does not evaluate has no findings."""
        with self._with(_silent=self._silent or self._lazy_annotations):
            known = self.visit(node) if node else None
        return TENSOR if known and known.item is TENSOR.item else None

    def visit_Assign(self, node: ast.Assign) -> None:
        known = self.visit(node.value)
        for target in node.targets:
            self._bind(target, known)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        declared = self._annotation(node.annotation)
        if node.value:
            self._bind(node.target, self.visit(node.value) or declared)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._visit_all([node.value, None if isinstance(node.target, ast.Name) else node.target])

    def visit_withitem(self, node: ast.withitem) -> None:
        self._visit_all([node.context_expr, node.optional_vars])

    def visit_With(self, node: ast.With) -> None:
        self._visit_all(node.items)
        texts = [ast.unparse(item.context_expr) for item in node.items]
        suppressed = any("suppress(" in text and _CAUGHT.search(text) for text in texts)
        with self._guarding() if suppressed else contextlib.nullcontext():
            self._visit_all(node.body)

    def _loop(self, node: Any) -> None:
        self._visit_all([node.iter, node.target, *node.body, *node.orelse])

    visit_For = visit_AsyncFor = _loop

    def _capture(self, node: Any) -> None:
        if node.name:
            self._scope[node.name] = None
        self.generic_visit(node)

    visit_ExceptHandler = visit_MatchAs = visit_MatchStar = _capture

    def _parameters(self, node: Any) -> dict[str, Known | None]:
        """The names that a function starts with."""
        given = node.args
        names: dict[str, Known | None] = dict.fromkeys(_local_names(_body_of(node)))
        names.update({item.arg: None for item in (given.vararg, given.kwarg) if item})
        with self._with(_silent=True):
            names.update({item.arg: self._annotation(item.annotation)
                          for item in (*given.posonlyargs, *given.args, *given.kwonlyargs)})
        return names

    def _define(self, node: Any) -> None:
        if not self._silent:
            self._bodies.append((_body_of(node), self._source, self._enclosing.new_child(self._parameters(node)),
                                 self._guarded))

    def _function(self, node: Any) -> None:
        given, plain = node.args, not isinstance(node, ast.Lambda)
        for decorator in node.decorator_list if plain else ():
            self._resolve(decorator, called=True)
        self._visit_all([*given.defaults, *given.kw_defaults])
        if plain:
            if not self._lazy_annotations:
                self._visit_all([*(item.annotation for item in (*given.posonlyargs, *given.args, *given.kwonlyargs)),
                                 node.returns])
            self._scope[node.name] = None
        self._define(node)

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _function

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.bases, *node.keywords])
        with self._with(_scope=self._enclosing.new_child()):
            self._visit_all(node.body)
        self._scope[node.name] = None

    # Branches

    def _guards(self, test: ast.expr) -> bool:
        return self._guarded or bool(_ASKS.search(ast.unparse(test)))

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        own, guarded = self._scope.maps[0], self._guards(node.test)
        before = dict(own)
        with self._with(_guarded=guarded, _silent=self._silent or ast.unparse(node.test).endswith("TYPE_CHECKING")
                        and not isinstance(node.test, ast.UnaryOp)):
            self._visit_all(node.body)
        taken = dict(own)
        own.clear()
        own.update(before)
        with self._with(_guarded=guarded):
            self._visit_all(node.orelse)
        for name, known in taken.items():
            own[name] = _merged(known, own.get(name, known))

    def _try(self, node: Any) -> None:
        caught = catches(node)
        with self._with(_guarded=self._guarded or caught):
            self._visit_all(node.body)
        succeeded = dict(self._scope.maps[0])
        with self._with(_guarded=self._guarded or caught):  # a handler may never run
            self._visit_all(node.handlers)
        self._scope.update(succeeded)  # so `except ImportError: torch = None` hides nothing
        self._visit_all([*node.orelse, *node.finalbody])

    visit_Try = visit_TryStar = _try
