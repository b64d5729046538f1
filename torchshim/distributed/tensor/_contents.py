"""What stands for a DTensor's storage: it refuses to be read, and keeps views that had to be gathered in step."""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn

from torchshim._tensor import primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor._geometry import Placements
from torchshim.distributed.tensor._moves import Route, moved


class Origin(NamedTuple):
    """The DTensor that a view was taken of, and the redistributed copy of its piece that the view really looks at."""

    tensor: Any
    copy: Tensor
    placements: Placements
    taped: bool


class Contents(Storage):
    """Shared by a DTensor and its views. Code that knows nothing of DTensors fails here, and never gets a piece."""

    __slots__ = ("origin", "seen")

    def __init__(self, layout: Layout, origin: Origin | None = None) -> None:
        super().__init__(None, layout)
        self.direct, self.origin = None, origin
        self.seen = origin and _writes(origin.tensor)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise RuntimeError("this needs a plain tensor, but got a DTensor, whose elements lie on several ranks. Pass "
                           "its full_tensor() for the whole, or its to_local() for this rank's piece.")

    read = write = share = host_view = saved = replace = _refuse  # type: ignore[assignment]


def _writes(tensor: Any) -> tuple[int, int]:
    """Changes whenever a DTensor is written to, on every rank alike."""
    return tensor._storage.version, tensor._local_tensor._storage.version


def piece_of(tensor: Any) -> Tensor:
    """A DTensor's piece, with its history. A gathered view first catches up with writes to its origin."""
    contents = tensor._storage
    if (origin := contents.origin) is not None:
        base, piece = origin.tensor, piece_of(origin.tensor)
        if contents.seen != _writes(base):
            with grad_enabled(origin.taped):
                primitives.copy_into(origin.copy, moved(piece, base._mesh, base._layout.shape,
                                                        Route(base._placements, origin.placements)))
            contents.seen = _writes(base)
    return tensor._local_tensor


def write_back(tensor: Any, copy: Tensor, placements: Placements) -> None:
    """Give a DTensor the contents of a redistributed copy of its piece."""
    primitives.copy_into(tensor._local_tensor, moved(copy, tensor._mesh, tensor._layout.shape,
                                                     Route(placements, tensor._placements)))
    note_write(tensor)


def note_write(tensor: Any) -> None:
    """After a write to a DTensor's piece: if it is a gathered view, pass the write on to its origin."""
    contents = tensor._storage
    contents.version += 1
    if (origin := contents.origin) is not None:
        with grad_enabled(mode.grad and edge_of(tensor._local_tensor) is not None):
            write_back(origin.tensor, origin.copy, origin.placements)
        contents.seen = _writes(origin.tensor)
