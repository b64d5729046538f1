"""The description of a DTensor that other libraries read as `_spec`."""

from __future__ import annotations

from typing import NamedTuple

from torchshim._tensor import dtypes
from torchshim._tensor.layouts import Size
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor._geometry import Placements


class TensorMeta(NamedTuple):
    """The global shape, strides and dtype."""

    shape: Size
    stride: tuple[int, ...]
    dtype: dtypes.dtype


class DTensorSpec(NamedTuple):
    """A mesh, placements on it, and the tensor that they divide."""

    mesh: DeviceMesh
    placements: Placements
    tensor_meta: TensorMeta | None = None

    @property
    def device_mesh(self) -> DeviceMesh:
        """The mesh."""
        return self.mesh
