"""The type annotations that TorchScript code imports from here."""

from typing import Any, Dict, List, Optional, Tuple, TypeVar as _TypeVar, Union

__all__ = ["Any", "BroadcastingList1", "BroadcastingList2", "BroadcastingList3", "Dict", "List", "Optional", "Tuple",
           "Union"]

_Item = _TypeVar("_Item")
BroadcastingList1 = Union[_Item, List[_Item]]
BroadcastingList2 = BroadcastingList3 = BroadcastingList1
