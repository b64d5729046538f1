"""Functions of sparse tensors whose gradients stay sparse. docs/sparse.md describes them."""

from __future__ import annotations

import contextlib as _contextlib
from typing import TYPE_CHECKING as _TYPE_CHECKING, Any as _Any

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim._ops.sparse.construction import Invariants as _Invariants
from torchshim._tensor.tensor import Tensor
from torchshim.sparse._types import define as _define_types

if _TYPE_CHECKING:
    from torchshim._ops.sparse.construction import spdiags
    from torchshim._ops.sparse.products import _sparse_addmm as addmm, _sparse_mm as mm, sampled_addmm
    from torchshim._ops.sparse.reductions import _sparse_sum as sum, log_softmax, softmax

_common("torch.sparse", "The layouts are COO, CSR and CSC. Indices are read on the host. The order and number of the "
        "entries of an uncoalesced result may differ from PyTorch's.")


class check_sparse_tensor_invariants(_contextlib.ContextDecorator):
    """Whether the constructors also check that indices are sorted and distinct where they have to be."""

    def __init__(self, enable: bool = True) -> None:
        self._wanted = enable
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(_Invariants.checked)
        _Invariants.checked = self._wanted

    def __exit__(self, *_: _Any) -> None:
        _Invariants.checked = self._previous.pop()

    @staticmethod
    def is_enabled() -> bool:
        """Whether they do."""
        return _Invariants.checked

    @staticmethod
    def enable() -> None:
        """Have them check from now on."""
        _Invariants.checked = True

    @staticmethod
    def disable() -> None:
        """Have them check only that each index is in range."""
        _Invariants.checked = False


__all__ = ["check_sparse_tensor_invariants"]
_define_types("cpu")
_populate(globals())
