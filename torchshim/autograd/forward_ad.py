"""Forward-mode differentiation: within `dual_level`, a tensor may carry a tangent, which every op passes on."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor import layouts, tangents
from torchshim._tensor.modes import Duals, mode as _mode
from torchshim._tensor.overrides import overriding
from torchshim._tensor.tensor import Tensor, is_dual

__all__ = ["UnpackedDualTensor", "dual_level", "enter_dual_level", "exit_dual_level", "make_dual", "unpack_dual"]

_current_level = -1  # pylint: disable=invalid-name


class UnpackedDualTensor(NamedTuple):
    """The two parts of a dual tensor."""

    primal: Tensor
    tangent: Tensor | None


def _open_level(level: int | None) -> tangents.Level:
    if Duals.level is None:
        raise RuntimeError("forward-mode differentiation needs an open level. Use `with forward_ad.dual_level():`.")
    if level not in (None, 0):
        raise RuntimeError(f"there is no dual level {level}: the one that is open is 0")
    return Duals.level


def enter_dual_level() -> int:
    """Begin to carry tangents, in all threads. Returns the number of the level."""
    global _current_level  # pylint: disable=global-statement
    if Duals.level is not None:
        raise RuntimeError("dual levels do not nest, and one is open already. Nest torch.func.jvp instead.")
    tangents.Level().open()
    _current_level = 0
    return _current_level


def exit_dual_level(*, level: int | None = None) -> None:
    """End the level. Its dual tensors become plain ones."""
    global _current_level  # pylint: disable=global-statement
    _open_level(level).close()
    _current_level = -1


class dual_level(contextlib.ContextDecorator):
    """A block, or a decorated function, within which tensors can carry tangents."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *_: Any) -> None:
        exit_dual_level()


@constrained(differences=(
    "A tangent takes the dtype and the device of its tensor, and `print` does not show it.",
    "Most calls for which PyTorch has no forward formula work, as do `out=` and an expanded tensor. Random draws "
    "have no tangent, where PyTorch's have zeros. DTensors and collectives refuse dual tensors."))
def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A view of `tensor` that carries `tangent`."""
    current = _open_level(level)
    if not _is_fwd_grad_enabled():
        raise RuntimeError("make_dual was called where tangents are switched off, as they are under inference_mode "
                           "and within an autograd.Function. Use no_grad, or make the dual tensor outside.")
    for name, item in (("tensor", tensor), ("tangent", tangent)):
        if not (item.is_floating_point() or item.is_complex()):
            raise ValueError(f"make_dual needs a floating point or complex {name}, not one of {item.dtype}")
        if is_dual(item):
            raise RuntimeError(f"make_dual was given a {name} that is dual already. Take its unpack_dual().primal.")
        if overriding((item,)) or item.layout is not layouts.strided:
            raise NotImplementedError(f"make_dual takes plain dense tensors, but the {name} is a "
                                      f"{type(item).__name__} with the layout {item.layout}")
    if tangent.shape != tensor.shape:
        raise RuntimeError(f"a tangent needs the shape of its tensor, {list(tensor.shape)}, "
                           f"but has {list(tangent.shape)}")
    return current.with_tangent(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """A view of the tensor without its tangent, and that tangent or None."""
    if Duals.level is None and (level is None or level < 0):
        return UnpackedDualTensor(tensor, None)
    tangent = _open_level(level).tangent(tensor)
    return UnpackedDualTensor(tensor if tangent is None else tangents.primal_of(tensor), tangent)


def _is_fwd_grad_enabled() -> bool:
    return _mode.tangents and not _mode.inference


_set_fwd_grad_enabled = tangents.tangents_enabled

_populate(globals())
