"""How a module tells checkpoints of tensors that differ from rank to rank, such as those of experts.

It defines `_owned_tensors()`, which yields each one's path within the module and an `Owned`.
"""

from __future__ import annotations

from typing import NamedTuple

from torchshim.distributed._c10d.group import ProcessGroup

OWNER_NOTE = "first_expert"  # in the `_metadata` of a state dict that holds such tensors under their local names


class Owned(NamedTuple):
    """A tensor's place in the model that the ranks of `group` form together."""

    group: ProcessGroup
    stacked: bool  # the ranks' tensors of this name are joined along their first dimension
    own_prefix: str = ""  # the start of its path on this rank
    whole_prefix: str = ""  # what stands for that in the whole model
