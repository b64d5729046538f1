"""Write `torchshim/_stubs`, through which editors and type checkers see the names that ops publish.

With `--check`, write nothing and exit 1 if a stub is stale.
"""

import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import torchshim
from torchshim._tensor import publish

FOLDER = Path(torchshim.__file__).parent / "_stubs"
FILES = {publish.TORCH: "root", publish.FUNCTIONAL: "functional", publish.LINALG: "linalg", publish.FFT: "fft",
         publish.SPECIAL: "special"}
HEADER = """# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

"""
TYPES = {**dict.fromkeys(("Array", "Raw", "Tensor"), "_Tensor"), "None": "None", "Sequence": "Sequence",
         **{name: f"builtins.{name}" for name in ("int", "float", "bool", "str", "tuple", "list")}}


def spell(annotation):
    """An annotation in the names that a stub knows."""
    text = annotation if isinstance(annotation, str) else "Any"
    if not set(re.findall(r"\w+", text)) <= TYPES.keys():
        return "Any"
    return re.sub(r"\w+", lambda match: TYPES[match[0]], text)


class Text(str):
    """Shown as it is inside a signature."""

    def __repr__(self):
        return str(self)


def declare(name, function, method):
    """The stub of one function."""
    signature = inspect.signature(function)
    parameters = [item.replace(annotation=Text(spell(item.annotation)),
                               default=item.default if item.default is item.empty else Text("..."))
                  for item in signature.parameters.values()]
    if method and parameters[0].kind is not inspect.Parameter.VAR_POSITIONAL:
        parameters[0] = inspect.Parameter("self", parameters[0].kind)
    takes_more = any(item.kind is item.VAR_KEYWORD or item.name == "out" for item in parameters)
    if not method and not takes_more and hasattr(function, "__wrapped__"):
        parameters.append(inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=Text("..."),
                                            annotation=Text("Any")))
    result = spell(signature.return_annotation)
    if "|" in result or getattr(function, "_result_type", None):  # an overload, or a tuple with named fields
        result = "Any"
    summary = (inspect.getdoc(function) or "").partition("\n\n")[0].replace("\n", " ").replace('"', "'")
    return [f"def {name}{inspect.Signature(parameters)} -> {result}:", f'    r"""{summary}"""']


def declarations(namespace):
    """The lines for everything in a namespace."""
    for name, item in sorted(publish.EXPORTS[namespace].items()):
        if isinstance(item, property):
            yield f"{name}: {spell(item.fget.__annotations__.get('return'))}"
        elif inspect.isfunction(item):
            yield from declare(name, item, namespace == publish.TENSOR)
        elif inspect.isclass(item) and (home := defining_module(item)):
            yield f"from {home} import {item.__name__} as {name}"
        else:
            yield f"{name}: Any"


def defining_module(cls):
    """The private module that defines a class; public classes give their public module as their own."""
    for name, module in sorted(sys.modules.items()):
        if name.startswith("torchshim._") and getattr(module, cls.__name__, None) is cls:
            if re.search(rf"^class {cls.__name__}\b", inspect.getsource(module), re.MULTILINE):
                return name
    return None


def stubs():
    """The text of each stub, by path."""
    files = {name: list(declarations(namespace)) for namespace, name in FILES.items()}
    elsewhere = importlib.import_module("torchshim._namespace").ELSEWHERE
    files["root"] += [f"from torchshim.{module} import {name} as {name}" for name, module in sorted(elsewhere.items())]
    files["root"] += [f"import torchshim.{item.name} as {item.name}"
                      for item in pkgutil.iter_modules(torchshim.__path__)
                      if not item.name.startswith("_") and item.name not in publish.EXPORTS[publish.TORCH]]
    names = [match[1] for line in files["root"] if (match := re.match(r"(?:def |.* as )?(\w+)(?:[(:]|$)", line))]
    files["root"].append(f"__all__ = {names}")  # or a star import would leave out those with an underscore
    files["methods"] = ["class TensorBase:", *(f"    {line}" for line in declarations(publish.TENSOR))]
    return {FOLDER / f"{name}.pyi": HEADER + "\n".join(lines) + "\n" for name, lines in files.items()}


def main():
    """Write the stubs, or check them."""
    stale = {path: text for path, text in stubs().items() if not path.exists() or path.read_text("utf-8") != text}
    if "--check" in sys.argv and stale:
        sys.exit(f"stale: {', '.join(path.name for path in stale)}. Run python tools/write_stubs.py")
    for path, text in stale.items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
