"""Note which of torchshim's public names a process calls, in the file that TORCHSHIM_TEST_CALLS names.

tools/test puts this folder on PYTHONPATH, so that Python runs it in every process of the tests. A wrapper would change
a function's identity, signature and depth in the stack, and a profile hook would slow every call. So a function gets a
few instructions in front of its own, which note its first call and take themselves away. Constructors keep theirs.
"""

import dis
import functools
import importlib.machinery
import json
import os
import sys
import types

VARIABLE = "TORCHSHIM_TEST_CALLS"
SUPPORTED = sys.version_info[:2] == (3, 11)  # the layout of code objects changes with every version
_LISTED = ("Tensor", "Module")  # the classes whose members are names of their own
_NO_LINE = 0b1111_1000  # an entry of the table of lines. Its last bits count the instructions, less one.


def function_of(item):
    """The Python function that runs when a name is called or read, or a class is made. None if there is none."""
    if isinstance(item, type):
        found = (function_of(getattr(item, name)) for name in ("__new__", "__init__"))
        return next((function for function in found if function and function.__code__.co_argcount
                     and function.__module__.startswith("torch")), None)
    if isinstance(item, (property, types.MethodType)):
        item = item.fget if isinstance(item, property) else item.__func__
    return item if isinstance(item, types.FunctionType) else None


def _shifted_handlers(code, by):
    """The table of exception handlers, for instructions that lie further on."""
    table = bytearray()
    for entry in dis._parse_exception_table(code):
        first = len(table)
        for number in (entry.start // 2 + by, (entry.end - entry.start) // 2, entry.target // 2 + by,
                       entry.depth << 1 | entry.lasti):
            table += bytes([*(number >> shift & 63 | 64 for shift in (18, 12, 6) if number >> shift), number & 63])
        table[first] |= 128
    return bytes(table)


class Probe:
    """What a function's new first statement, `first argument in probe`, asks."""

    importing = 0  # what torchshim calls while it loads is no test
    classes = {}  # the names of the public ones that have not been made yet
    watched = set()

    def __init__(self, function, name):
        """The probe of a constructor has no name of its own."""
        self.function, self.name, self.code = function, name, function.__code__
        code, place = self.code, len(self.code.co_consts)
        load = [("EXTENDED_ARG", place >> 8), ("LOAD_CONST", place & 255)]
        steps = [*(load if name else [("LOAD_FAST", 0)]), *load, ("CONTAINS_OP", 0), ("POP_TOP", 0)]
        function.__code__ = code.replace(
            co_code=bytes(byte for step, argument in steps for byte in (dis.opmap[step], argument)) + code.co_code,
            co_consts=(*code.co_consts, self), co_stacksize=max(code.co_stacksize, 2),
            co_linetable=bytes([_NO_LINE + len(steps) - 1]) + code.co_linetable,
            co_exceptiontable=_shifted_handlers(code, len(steps)))

    def __contains__(self, first):
        if self.importing:
            return False
        if not self.name:
            for kind in (first if isinstance(first, type) else type(first)).__mro__:
                if (name := self.classes.get(kind)) and _note(name):
                    self.classes.pop(kind, None)
        elif _note(self.name):
            self.function.__code__ = self.code
        return False


def _note(name, path=os.environ.get(VARIABLE), calls=(os.open, os.write, os.close)):
    """Write a name down at once, since a process may be killed. Tests replace parts of `os`, and use up its limits."""
    try:
        file = calls[0](path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            calls[1](file, f"{name}\n".encode())
        finally:
            calls[2](file)
    except OSError:
        return False
    return True


def _watch(name, item):
    function = function_of(item)
    if function and isinstance(item, type):
        Probe.classes.setdefault(item, name)
    if function and function not in Probe.watched:
        Probe.watched.add(function)
        Probe(function, None if isinstance(item, type) else name)


def _own_methods(kind):
    """A class that is never made in the usual way, such as a Function, counts when one of these runs."""
    found = (function_of(getattr(item, "__func__", item)) for name, item in vars(kind).items()
             if name[0] != "_" and isinstance(item, (types.FunctionType, classmethod, staticmethod, property)))
    return [item for item in found if item and item.__qualname__.startswith(f"{kind.__qualname__}.")]


@functools.cache
def _names(package):
    with open(os.path.join(package, "_catalog", "pytorch_names.json"), encoding="utf-8") as file:
        return json.load(file)["names"]


class Loader(importlib.machinery.SourceFileLoader):
    """Gives the public names in one of torchshim's modules their probes."""

    @classmethod
    def find_spec(cls, fullname, path=None, target=None):
        """The usual spec, with this loader."""
        spec = fullname.partition(".")[0] == "torchshim" and importlib.machinery.PathFinder.find_spec(
            fullname, path, target)
        if not spec or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        spec.loader = cls(fullname, spec.origin)
        return spec

    def exec_module(self, module):
        Probe.importing += 1
        try:
            super().exec_module(module)
        finally:
            Probe.importing -= 1
        root = vars(sys.modules["torchshim"])
        names, namespace = _names(root["__path__"][0]), "torch" + self.name.removeprefix("torchshim")
        lazy = getattr(sys.modules.get("torchshim._namespace"), "ELSEWHERE", {})
        places = [*((namespace, name) for name in names.get(namespace, ())),
                  *(("torch", name) for name, home in lazy.items() if f"torch.{home}" == namespace)]
        for owner, name in places:
            _watch(f"{owner}.{name}", item := vars(module).get(name))
            if isinstance(item, type):
                for member in names.get(f"{owner}.{name}", ()):
                    _watch(f"{owner}.{name}.{member}", getattr(item, member, None))
                for method in () if item.__name__ in _LISTED or not function_of(item) else _own_methods(item):
                    _watch(f"{owner}.{name}", method)


if __name__ == "sitecustomize" and SUPPORTED and VARIABLE in os.environ:
    sys.meta_path.insert(0, Loader)
