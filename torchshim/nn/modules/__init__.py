"""The layers, one file per family. Every class imported here is also a name of `torchshim.nn`."""

from torchshim._namespace import populate as _populate
from torchshim.nn.modules.container import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from torchshim.nn.modules.module import Module

__all__ = [_name for _name, _item in list(globals().items()) if isinstance(_item, type)]

_populate(globals())
