"""Moving a unit's tensors between shards and wholes on the accelerators, with the graph that is pending."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torchshim import _engine
from torchshim._tensor.dtypes import dtype as DType
from torchshim._tensor.tensor import Tensor, value_of, wrap
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._transport import shards
from torchshim.distributed._transport.devices import Plan
from torchshim.distributed.fsdp._movement import Cut, described


class Gathering(NamedTuple):
    """This rank's parts of some tensors. The floats among the wholes get `dtype`."""

    what: str = ""
    cuts: Sequence[Cut] = ()
    parts: Sequence[Tensor] = ()
    dtype: DType | None = None


class Scattering(NamedTuple):
    """Whole tensors, of whose sums over the ranks this one gets its parts, times `scale`."""

    what: str = ""
    cuts: Sequence[Cut] = ()
    wholes: Sequence[Tensor] = ()
    scale: float = 1.0


def _resized(tensor: Tensor, shape: _engine.Shape) -> Tensor:
    return wrap(_engine.resized(value_of(tensor), shape))


def move(group: ProcessGroup, gathering: Gathering = Gathering(),
         scattering: Scattering = Scattering()) -> tuple[list[Tensor], list[Tensor]]:
    """The wholes and the parts. The gathering waits for nothing that is pending, so XLA can do both at once."""
    count, taken = group.size(), len(gathering.parts)
    gathered, scattered = (tuple(shards.Share(cut.shape, cut.part_shape(count, 0), cut.dim) for cut in side.cuts)
                           for side in (gathering, scattering))
    statics = gathered, gathering.dtype and gathering.dtype._numpy, scattered, scattering.scale
    what = ", and ".join(described(side.what, side.cuts, [item._layout.spec for item in side[2]])
                         for side in (gathering, scattering) if side.cuts)
    operands = [*(_resized(part, share.part) for part, share in zip(gathering.parts, gathered)), *scattering.wholes]
    results = group._compute_on_devices(what + f" as {gathering.dtype}" * bool(gathering.dtype),
                                        lambda _, *tensors: Plan(shards.move, statics, tensors, cuts=True), operands)
    return list(results[:taken]), [_resized(part, cut.part_shape(count, group.rank()))
                                   for part, cut in zip(results[taken:], scattering.cuts)]
