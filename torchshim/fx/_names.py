"""The names of nodes, and of what they call. Feature extractors address nodes by them, so they are PyTorch's."""

from __future__ import annotations

import builtins
import importlib
import keyword
import re
from typing import Any

from torchshim._catalog.missing import pytorch_name
from torchshim.library._overloads import OperatorBase

_RESERVED = frozenset({*keyword.kwlist, *vars(builtins), "NoneType", "device", "inf", "nan", "self", "torch"})
_PREFIXES = {"torchshim.linalg": "linalg_", "torchshim.special": "special_", "torchshim.fft": "fft_"}
_RENAMED = {("torchshim.nn.functional", "threshold"): "_threshold",
            ("torchshim.nn.functional", "logsigmoid"): "log_sigmoid"}


class Namespace:
    """Hands out identifiers, each once."""

    def __init__(self) -> None:
        self.used: set[str] = set()
        self._latest: dict[str, int] = {}

    def claim(self, wish: str) -> str:
        """The wish as an identifier, or with the next free number if it is taken."""
        name = re.sub(r"[^0-9a-zA-Z_]+", "_", wish) or "_unnamed"
        name = "_" * name[0].isdigit() + name
        numbered = re.fullmatch(r"(.+)_(\d+)", name)
        base = numbered[1] if numbered else name
        number = int(numbered[2]) if numbered and name not in self.used else self._latest.get(base, 0)
        while name in self.used or name in _RESERVED:
            number += 1
            name = f"{base}_{number}"
        self.used.add(name)
        self._latest[base] = number
        return name


def is_identifier(text: Any) -> bool:
    """Whether something can be written after a dot."""
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def name_for(target: Any) -> str:
    """What a node with this target is called, before it is made unique."""
    if not isinstance(target, str):
        module, name = getattr(target, "__module__", None) or "", getattr(target, "__name__", type(target).__name__)
        target = _RENAMED.get((module, name)) or _PREFIXES.get(module, "") + name
    elif target.startswith("__") and target.endswith("__"):
        target = target[2:-2]
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", target).lower()


def path_in_torch(target: Any) -> str | None:
    """The expression that reaches a function or class from `torch`, if there is one."""
    if isinstance(target, OperatorBase):
        return f"torch.ops.{target!r}"
    module, name = getattr(target, "__module__", None) or "", getattr(target, "__name__", "")
    found = module.partition(".")[0] == "torchshim" and vars(importlib.import_module(module)).get(name) is target
    return f"{pytorch_name(module)}.{name}" if found else None


def qualified_name(target: Any) -> str:
    """The module and the name of a function or class, for people to read."""
    module = (getattr(target, "__module__", None) or "").replace("_operator", "operator")
    return path_in_torch(target) or f"{module}.{getattr(target, '__name__', type(target).__name__)}".lstrip(".")
