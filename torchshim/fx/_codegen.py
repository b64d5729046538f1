"""The Python source of a graph."""

from __future__ import annotations

import builtins
import dataclasses
import math
import operator
from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim.fx import _names
from torchshim.fx.node import Node

WRAPPED = "__wrapped_by_fx__"  # among the globals of generated code: the names that stay whole in another trace
_OPERATORS = {
    **{getattr(operator, name): f"{{}} {symbol} {{}}" for name, symbol in (
        pair.split(":") for pair in "add:+ sub:- mul:* truediv:/ floordiv:// mod:% pow:** matmul:@ lshift:<< rshift:>> "
        "and_:& or_:| xor:^ eq:== ne:!= lt:< le:<= gt:> ge:>=".split())},
    operator.neg: "-{}", operator.pos: "+{}", operator.invert: "~{}", operator.getitem: "{}[{}]"}


@dataclasses.dataclass
class PythonCode:
    """The definition of `forward`, and the globals that it needs."""

    src: str
    globals: dict[str, Any]


class Writer:
    """Writes one graph. Whatever has no literal becomes a global, so any argument comes out as it went in."""

    def __init__(self, nodes: Sequence[Node], root: str) -> None:
        self._nodes, self._root = nodes, root
        self._namespace = _names.Namespace()
        self._parameters = {node: node.target.lstrip("*") for node in nodes if node.op == "placeholder"}
        self._namespace.used.update(self._parameters.values())
        self._locals = {node: node.name if self._parameters.get(node) == node.name else self._namespace.claim(node.name)
                        for node in nodes}
        self._globals: dict[str, Any] = {WRAPPED: set()}
        self._global_names: dict[int, str] = {}

    def _global(self, item: Any, wish: str) -> str:
        if id(item) not in self._global_names:
            own = item is torch or vars(builtins).get(wish, self) is item or wish in ("inf", "nan")
            name = wish if own and wish not in self._namespace.used else self._namespace.claim(wish)
            self._global_names[id(item)], self._globals[name] = name, item
        return self._global_names[id(item)]

    def _reference(self, item: Any) -> str:
        """The expression for a function, a class or another object."""
        if path := _names.path_in_torch(item):
            return self._global(torch, "torch") + path.removeprefix("torch")
        name = _names.qualified_name(item).removeprefix("builtins.")
        return self._global(item, name.replace(".", "_"))

    def _container(self, item: Any) -> str:
        if isinstance(item, dict):
            return "{" + ", ".join(f"{self._value(key)}: {self._value(part)}" for key, part in item.items()) + "}"
        parts = ", ".join(map(self._value, (item.start, item.stop, item.step) if isinstance(item, slice) else item))
        if isinstance(item, slice) or hasattr(item, "_fields"):
            return f"{self._reference(type(item))}({parts})"
        return f"[{parts}]" if isinstance(item, list) else f"({parts}{',' * (len(item) == 1)})"

    def _value(self, item: Any) -> str:
        if isinstance(item, Node):
            if item not in self._locals:
                raise RuntimeError(f"the node {item.name} is used, but was erased or belongs to another graph")
            return self._locals[item]
        if isinstance(item, (tuple, list, dict, slice)):
            return self._container(item)
        if item.__class__ is float and not math.isfinite(item):
            name = repr(abs(item))
            return "-" * (item < 0) + self._global(getattr(math, name), name)
        if item is None or item is Ellipsis or item.__class__ in (bool, int, float, str, bytes):
            return repr(item)
        if isinstance(item, (torch.dtype, torch.layout, torch.memory_format)):
            return self._global(torch, "torch") + repr(item).removeprefix("torch")
        return f"{self._global(torch, 'torch')}.device('{item}')" if isinstance(item, torch.device) else (
            self._reference(item))

    def _operand(self, item: Any) -> str:
        text = self._value(item)
        return f"({text})" if text[0] == "-" or text[0].isdigit() else text

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        return ", ".join([*map(self._value, args), *(
            f"{key} = {self._value(item)}" if _names.is_identifier(key) else f"**{self._value({key: item})}"
            for key, item in kwargs.items())])

    def _attribute(self, owner: str, *path: str) -> str:
        for name in path:
            owner = (f"{owner}.{name}" if _names.is_identifier(name)
                     else f"{self._reference(getattr)}({owner}, {name!r})")
        return owner

    def _call_function(self, node: Node) -> str:
        args, form = node.args, _OPERATORS.get(node.target)
        if form and not node.kwargs and form.count("{}") == len(args):
            tight = node.target in (operator.pow, operator.getitem)  # they bind more tightly than a minus sign
            return form.format((self._operand if tight else self._value)(args[0]), *map(self._value, args[1:]))
        if node.target is getattr and len(args) == 2 and isinstance(args[1], str):
            return self._attribute(self._operand(args[0]), args[1])
        function = self._reference(node.target)
        if node.meta.get("is_wrapped"):
            self._globals[WRAPPED].add(function)
        return f"{function}({self._arguments(args, node.kwargs)})"

    def _expression(self, node: Node) -> str:
        if node.op == "call_function":
            return self._call_function(node)
        if node.op == "call_method":
            method = self._attribute(self._operand(node.args[0]), node.target)
            return f"{method}({self._arguments(node.args[1:], node.kwargs)})"
        member = self._attribute(self._root, *node.target.split("."))
        return member if node.op == "get_attr" else f"{member}({self._arguments(node.args, node.kwargs)})"

    def _signature(self) -> str:
        parts, defaults, starred = ["self"], False, False
        for node in self._parameters:
            starred = starred or node.target.startswith("*")
            if defaults and not node.args and not starred:  # it was keyword-only
                parts.append("*")
                starred = True
            defaults = defaults or bool(node.args)
            parts.append(node.target + ("" if node.type is None else f" : {self._value(node.type)}")
                         + "".join(f" = {self._value(default)}" for default in node.args))
        kinds = [node.type for node in self._nodes if node.op == "output" and node.type is not None]
        return f"def forward({', '.join(parts)})" + (f" -> {self._value(kinds[0])}:" if kinds else ":")

    def code(self) -> PythonCode:
        """The source. Each name is cleared after its last use, so that its tensor is freed as in the original."""
        last_user = {source: node for node in self._nodes for source in node.all_input_nodes}
        lines = [f"{self._locals[node]} = {name}" for node, name in self._parameters.items()
                 if self._locals[node] != name]
        for node in self._nodes:
            if node.op == "output":
                lines.append(f"return {self._value(node.args[0])}")
            elif node.op != "placeholder":
                line = f"{self._locals[node]} = {self._expression(node)}"
                done = [item for item in node.all_input_nodes if last_user[item] is node] + [node] * (not node.users)
                lines.append(line + (f";  {' = '.join(map(self._value, done))} = None" if done else ""))
        return PythonCode("\n    ".join([f"\n\n\n{self._signature()}", *(lines or ["pass"])]) + "\n", self._globals)
