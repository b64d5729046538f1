"""Find which of torchshim's public names the tests call, by resolving the names in their syntax trees.

A function or class counts where a test calls it, derives from it, or hands it to other code, as in a table of cases.
Anything else counts where it is read. So does what `getattr` is asked for, and what PyTorch's databases have run.
That finds too much, so tools/check_calls.py holds it against the calls that a run of the tests really made.
"""

import ast
import collections
import importlib
import inspect
import re
import textwrap
import warnings
from pathlib import Path

import torchshim
from torchshim._catalog.survey import counterpart

TESTS = Path(__file__).parents[1] / "testing"
UNCALLED = TESTS / "uncalled.txt"
# These hold names as data, and run none of them.
NO_CALLS = re.compile(r"test_(catalog|census|check|tested_names|recorded_calls)\.py$|/known/")
ORACLE = ("pytorch", "oracle")
RECEIVERS = (torchshim.Tensor, torchshim.nn.Module)  # what a value of unknown origin may be
FOREIGN = object()  # a value that is not torchshim's
ABSENT = object()
ROOT = type("Root", (), {"torch": torchshim}), "torch"  # a place is an owner and a name in it


def member(owner, name):
    """An attribute, or ABSENT."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return getattr(owner, name)
    except (AttributeError, ImportError):
        return ABSENT


def key(owner, name):
    """What tells one name from another. Two paths to one function or class are the same name."""
    item = member(owner, name)
    return id(item) if callable(item) and inspect.ismodule(owner) else (id(owner), name)


def is_ours(item):
    """Whether a module or class is torchshim's."""
    return (item.__name__ if inspect.ismodule(item) else item.__module__ if inspect.isclass(item)
            else "").partition(".")[0] == "torchshim"


def along(places, names):
    """The places that a path of attributes leads to."""
    for name in names:
        owners = [member(*place) for place in places if place is not FOREIGN]
        places = [FOREIGN] * (FOREIGN in places) + [(owner, name) for owner in owners
                                                    if is_ours(owner) and member(owner, name) is not ABSENT]
    return places


def extend(table, name, places):
    """Add to the places that a name may mean."""
    table[name] = list(dict.fromkeys([*table[name], *places]))


def trees(text):
    """The tree of a source, and those of the programs and expressions in its strings."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(textwrap.dedent(text).strip())
    except (SyntaxError, ValueError):
        return
    yield tree
    for string in strings(tree):
        if re.search(r"\w\(|\w\.\w", string):
            yield from trees(string)


def strings(tree):
    """The strings in a tree, without docstrings and patterns of messages."""
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)
             or isinstance(node, ast.keyword) and node.arg in ("match", "reason")}
    return [node.value for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in prose]


class File:
    """One file of tests. A variable stands for everything that is assigned to that name anywhere in it."""

    def __init__(self, text, helpers=None):
        found = list(trees(text))
        self.nodes = [node for tree in found for node in ast.walk(tree)]
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.words = {word for tree in found for string in strings(tree) if re.fullmatch(r"[\w.\s]+", string)
                      for word in string.split()}
        self.bound = collections.defaultdict(list)  # by variable, (owner, name) pairs or FOREIGN
        self.results = collections.defaultdict(list)  # by function, likewise
        self._helpers = helpers or (lambda name: None)
        self._guessed, self.modules = {}, set()  # the latter are those that it or its helpers name
        for _ in range(3):  # a name may be used above its assignment
            for node in self.nodes:
                self._bind(node)
        self.modules |= {place for node in self.nodes for place in self.resolve(node)
                         if place is not FOREIGN and inspect.ismodule(member(*place))}
        self._guess_modules()

    def _guess_modules(self):
        """A variable of unknown origin, as in `lambda nn: nn.Fold(2, 2)`, is the module that has all its attributes."""
        variables = collections.defaultdict(list)
        for node in self.nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and not self.resolve(node.value):
                scope = node
                while scope in self.parents and not isinstance(scope, (ast.Lambda, ast.FunctionDef)):
                    scope = self.parents[scope]
                variables[scope, node.value.id].append(node)
        for nodes in variables.values():
            names = {node.attr for node in nodes}
            fitting = {member(*place): place for place in self.modules
                       if all(member(member(*place), name) is not ABSENT for name in names)}
            alike = len({tuple(key(module, name) for name in names) for module in fitting}) == 1
            if alike and not any(all(hasattr(owner, name) for name in names) for owner in RECEIVERS):
                self._guessed.update(dict.fromkeys((node.value for node in nodes), list(fitting.values())))

    def _assign(self, target, value):
        if isinstance(target, ast.Name):
            extend(self.bound, target.id, [item for item in self.resolve(value) if item is not FOREIGN])
        elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            for pair in zip(target.elts, value.elts):
                self._assign(*pair)

    def _import(self, variable, path):
        top, *rest = path.split(".")
        if top in ("torch", "torchshim") and variable not in ORACLE:
            extend(self.bound, variable, along([ROOT], rest))
        elif top == "testing" and variable not in ORACLE:
            if helper := self._helpers(".".join([top, *rest[:-1]])):
                self.modules |= helper.modules
                extend(self.bound, variable, helper.bound[rest[-1]])
                extend(self.results, variable, helper.results[rest[-1]])
        else:
            extend(self.bound, variable, [FOREIGN])

    def _bind(self, node):
        if isinstance(node, ast.Import):
            for item in node.names:
                top = item.name.partition(".")[0]
                self._import(item.asname or top, item.name if item.asname else top)
        elif isinstance(node, ast.ImportFrom):
            for item in node.names:
                self._import(item.asname or item.name, f"{node.module}.{item.name}")
        elif isinstance(node, (ast.Assign, ast.NamedExpr)):
            for target in getattr(node, "targets", None) or [node.target]:
                self._assign(target, node.value)
        elif isinstance(node, (ast.For, ast.comprehension)):
            for item in getattr(node.iter, "elts", ()):
                self._assign(node.target, item)
        elif isinstance(node, ast.FunctionDef):
            extend(self.results, node.name, [item for part in node.body if isinstance(part, ast.Return) and part.value
                                                for item in self.resolve(part.value) if item is not FOREIGN])

    def _spelt(self, node, owner):
        """The paths below an owner that an argument of `getattr` may spell."""
        if isinstance(node, ast.Constant):
            return [str(node.value)]
        if not isinstance(node, ast.JoinedStr):
            return sorted(self.words)
        word = "|".join(map(re.escape, self.words)) + r"|\d"
        pattern = "".join(re.escape(part.value) if isinstance(part, ast.Constant) else f"(?:{word})?"
                          for part in node.values)
        return [name for name in dir(owner) if re.fullmatch(pattern, name)]

    def _of_call(self, node):
        name, arguments = ast.unparse(node.func).rpartition(".")[2], node.args
        if name == "reduce" and len(arguments) == 3 and ast.unparse(arguments[0]) == "getattr":
            name, arguments = "getattr", [arguments[2], arguments[1]]
        if name not in ("getattr", "submodule") or len(arguments) < 2:
            return list(self.results.get(name, ()))
        places = self.resolve(arguments[0]) or [(torchshim, "Tensor"), (torchshim.nn, "Module")]
        return [found for place in places if place is not FOREIGN
                for path in self._spelt(arguments[1], member(*place))
                for found in along([place], path.split("."))]

    def resolve(self, node):
        """The places that an expression may mean. None are known for the result of a computation."""
        if isinstance(node, ast.Name):
            if node.id in ORACLE:
                return [FOREIGN]
            return [ROOT] if node.id == "torch" else list(self.bound.get(node.id) or self._guessed.get(node, ()))
        if isinstance(node, ast.Attribute):
            return along(self.resolve(node.value), [node.attr])
        if isinstance(node, ast.Call):
            return self._of_call(node)
        if isinstance(node, ast.IfExp):
            return self.resolve(node.body) + self.resolve(node.orelse)
        return self.resolve(node.value) if isinstance(node, ast.NamedExpr) else []

    def _is_used(self, node):
        """Whether a function or class is more than looked at."""
        parent = self.parents.get(node)
        if isinstance(parent, ast.Call) and node is not parent.func:
            return ast.unparse(parent.func) not in ("hasattr", "callable", "inspect.signature", "repr", "id")
        if isinstance(parent, ast.Attribute):  # as in `ReduceOp.SUM` or `Function.apply`
            return not parent.attr.startswith("__")
        return not isinstance(parent, (ast.Expr, ast.arg, ast.Assert, ast.BoolOp, ast.UnaryOp, ast.Compare))

    def keys(self):
        """The keys of the names that it calls."""
        for node in self.nodes:
            if isinstance(node, ast.ClassDef):  # Module calls what a subclass defines
                yield from (key(torchshim.nn.Module, name) for item in node.body
                            for name in [getattr(item, "name", None), *map(ast.unparse, getattr(item, "targets", ()))]
                            if name)
            if not isinstance(node, (ast.Name, ast.Attribute, ast.Call)):
                continue
            places = [place for place in self.resolve(node) if place is not FOREIGN]
            if isinstance(node, ast.Attribute) and not isinstance(node.value, ast.Constant) and not any(
                    place is FOREIGN or inspect.ismodule(member(*place)) for place in self.resolve(node.value)):
                places += [(owner, node.attr) for owner in RECEIVERS]
            for owner, name in places:
                item = member(owner, name)
                compared = inspect.isclass(item) and isinstance(self.parents.get(node), ast.Compare)
                if item is not ABSENT and (not callable(item) or compared or self._is_used(node)):
                    yield key(owner, name)
                    yield from map(id, item.__mro__ if inspect.isclass(item) else ())


def in_files(folder=TESTS):
    """The keys of the names that the files in a folder call."""
    files = {}

    def read(module):
        path = folder.parent.joinpath(*module.split(".")).with_suffix(".py")
        if module not in files:
            files[module] = None
            if path.is_file():
                files[module] = File(path.read_text("utf-8"), read)
        return files[module]

    modules = [".".join(path.relative_to(folder.parent).with_suffix("").parts) for path in sorted(folder.rglob("*.py"))
               if not NO_CALLS.search(path.as_posix())]
    return {found for module in modules for found in read(module).keys()}


def in_databases():
    """The keys of the names that the drivers of PyTorch's databases call."""
    operators, layers = (importlib.import_module(f"testing.{name}.database") for name in ("opinfo", "moduleinfo"))
    optimizers = importlib.import_module("torch.testing._internal.common_optimizers").optim_db
    paths = [*(f"nn.{name}" for name in layers.ENTRIES), *(f"optim.{info.optim_cls.__name__}" for info in optimizers)]
    for info in operators.ENTRIES.values():
        if operators.function(torchshim, info):
            method = info.name if member(torchshim.Tensor, info.name) is not ABSENT else f"{info.name}_"
            plain = "." in info.name or callable(member(torchshim, info.name))
            paths.append(info.name if plain else f"Tensor.{method}")
            paths += [name for name, _ in operators.other_spellings(info)]
    return {key(*place) for path in paths for place in along([ROOT], path.split("."))}


def uncalled():
    """The full names that are known to be found wrongly."""
    return {line for line in UNCALLED.read_text("utf-8").splitlines() if line and not line.startswith("#")}


def untested(namespaces):
    """The full names that are provided, and that no test calls."""
    called = in_files() | in_databases()
    return uncalled() | {f"{item.name}.{name}" for item in namespaces for name in item.supported
                         if key(counterpart(item.name), name) not in called}
