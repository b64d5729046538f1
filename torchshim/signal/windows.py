"""Window functions with SciPy's names and arguments."""

from torchshim._namespace import populate as _populate

_populate(globals())
