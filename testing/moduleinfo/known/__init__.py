"""Known differences from PyTorch on its module database, as data with a reason each.

Each module here has a list `ENTRIES` of `Difference` and `Tolerance` records, as for operators. `names` are class names
such as "Conv2d", and `when` tests PyTorch's ModuleInput. The `parts` of a Difference are any of: construction values
gradients errors.
"""

from testing.opinfo.known import Difference, Tolerance, entries

__all__ = ["Difference", "Tolerance", "entries"]
