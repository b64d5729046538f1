"""A module as a program that needs none of its Python code. The program is StableHLO. See docs/jax.md."""

from torchshim._namespace import populate as _populate
from torchshim.export._files import load, save
from torchshim.export._program import ExportedProgram
from torchshim.export._tracing import export
from torchshim.export.dynamic_shapes import Dim, dims

__all__ = ["Dim", "ExportedProgram", "dims", "export", "load", "save"]
_populate(globals())
