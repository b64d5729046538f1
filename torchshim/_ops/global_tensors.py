"""OneFlow's spelling of global tensors: `placement`, and members of Tensor. `distributed.tensor` does the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim import _deferred
from torchshim._catalog.records import constrained
from torchshim._tensor.publish import TENSOR, TORCH, attribute, export
from torchshim._tensor.tensor import Tensor

EXTENSION = "OneFlow's spelling of global tensors; see docs/global_tensors.md."


def spelling(module: str = "_global") -> Any:
    """A module that does the work. It lies in a higher layer, and loads on first use."""
    return _deferred.module(f"distributed.tensor.{module}")


@constrained(extension=EXTENSION)
class placement:  # pylint: disable=invalid-name
    """The ranks that hold a global tensor, as a list or as a grid. The first one made joins the launcher's ranks."""

    __module__ = "torchshim"

    def __init__(self, type: str, ranks: Any) -> None:
        self._mesh = spelling().mesh_for_ranks(type, ranks)

    @staticmethod
    def all(type: str) -> placement:
        """Every rank of the job, in a row."""
        return placement(type, None)

    @property
    def type(self) -> str:
        """"cpu" or "cuda"."""
        return self._mesh.device_type

    @property
    def ranks(self) -> np.ndarray:
        """The ranks."""
        return self._mesh._ranks.copy()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, placement) and self._mesh == other._mesh

    def __hash__(self) -> int:
        return hash(self._mesh)

    def __repr__(self) -> str:
        return f'torchshim.placement(type="{self.type}", ranks={self._mesh._ranks.tolist()})'

    def __reduce__(self) -> tuple[Any, ...]:
        return placement, (self.type, self._mesh._ranks.tolist())


@constrained(extension=EXTENSION,
             ignored={"grad_sbp": "A gradient has the same value however it lies, and it lies as its tensor does."})
# pylint: disable-next=redefined-outer-name
def to_global(self: Tensor, placement: Any = None, sbp: Any = None, *, grad_sbp: Any = None) -> Tensor:
    """A global tensor. A local tensor is this rank's piece of it; a global one moves, and keeps what is left out."""
    return spelling().to_global(self, placement, sbp, grad_sbp)


@constrained(extension=EXTENSION)
def to_local(self: Tensor) -> Tensor:
    """This rank's piece of a global tensor. A local tensor is returned as it is."""
    return self


def is_global(self: Tensor) -> bool:
    """Whether the tensor lies on several ranks, as a DTensor."""
    return "_local_tensor" in vars(self)


def is_local(self: Tensor) -> bool:
    """Whether the tensor belongs to this rank alone."""
    return not is_global(self)


def _of_global(name: str, meaning: str) -> Callable[[Tensor], Any]:
    def getter(self: Tensor) -> Any:
        if not is_global(self):
            raise AttributeError(f"a local tensor has no {name}. Make it global with to_global(placement, sbp).")
        return getattr(spelling(), f"{name}_of")(self)

    getter.__name__, getter.__doc__ = name, meaning
    return getter


export(TORCH, "placement", placement)
export(TENSOR, "to_global", to_global)
export(TENSOR, "to_local", to_local)
for _getter in (is_global, is_local, _of_global("placement", "The ranks that hold a global tensor."),
                _of_global("sbp", "How a global tensor lies along each axis of its placement.")):
    attribute(constrained(extension=EXTENSION)(_getter))
