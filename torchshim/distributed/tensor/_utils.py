"""The private helpers of PyTorch's that other libraries import from here."""

from __future__ import annotations

from collections.abc import Sequence

from torchshim._engine import Shape
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor.placement_types import Placement


def compute_local_shape_and_global_offset(global_shape: Sequence[int], mesh: DeviceMesh,
                                          placements: Sequence[Placement]) -> tuple[Shape, Shape]:
    """The shape of this rank's piece, and the global index of its first element."""
    if mesh.get_coordinate() is None:
        return (0,), ()
    spans = _geometry.global_spans(global_shape, mesh, _geometry.checked(placements, mesh, len(global_shape)))
    return tuple(map(_geometry.total, spans)), tuple(runs[0][0] for runs in spans)
