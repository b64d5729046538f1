"""What the operators of `aten` and the custom ones have in common."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from torchshim import _deferred


class OperatorBase:
    """Something in `torch.ops` that can be called. Each exists once, so it serves as a key."""

    __name__: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def __deepcopy__(self, memo: Any) -> OperatorBase:
        return self


class OpOverload(OperatorBase):  # pylint: disable=abstract-method
    """One signature of an operator, such as `torch.ops.aten.add.Tensor`."""

    def __init__(self, qualified: str) -> None:
        self.qualified = qualified
        self.namespace, _, short = qualified.partition("::")
        self.__name__ = short if "." in short else f"{short}.default"
        self._opname, _, self._overloadname = self.__name__.partition(".")

    def __repr__(self) -> str:
        return f"{self.namespace}.{self.__name__}"

    def name(self) -> str:
        """"namespace::name", or "namespace::name.overload"."""
        return self.qualified

    @property
    def overloadpacket(self) -> OpOverloadPacket:
        """The operator that this is an overload of."""
        return packet(f"{self.namespace}::{self._opname}")

    _overloadpacket = overloadpacket


class OpOverloadPacket(OperatorBase):  # pylint: disable=abstract-method
    """All overloads of one name, as its attributes. A call goes to the first that takes its arguments."""

    def __init__(self, qualified: str) -> None:
        self._qualified_op_name, self.__name__ = qualified, qualified.partition("::")[2]

    def __repr__(self) -> str:
        return self._qualified_op_name.replace("::", ".")

    def _members(self) -> Mapping[str, OpOverload]:
        raise NotImplementedError

    def overloads(self) -> list[str]:
        """The name of each overload; "default" for the one without."""
        return list(self._members())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._members():
            raise AttributeError(f"the operator has no overload {name!r}")
        return self._members()[name]


@functools.cache
def packet(qualified: str) -> Any:
    """The one object for "namespace::name"."""
    return _deferred.module("library._aten" if qualified.startswith("aten::") else "library._operators").Packet(
        qualified)
