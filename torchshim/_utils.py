"""The functions that rebuild tensors and parameters, under the path that PyTorch's pickles name."""

from __future__ import annotations

from typing import Any

from torchshim._api.pickling import (_rebuild_meta_tensor_no_storage, _rebuild_sparse_tensor, _rebuild_tensor,
                                     _rebuild_tensor_v2, _rebuild_tensor_v3, _rebuild_wrapper_subclass, set_state)
from torchshim._tensor.tensor import Tensor
from torchshim.nn.parameter import Parameter

__all__ = ["_rebuild_meta_tensor_no_storage", "_rebuild_parameter", "_rebuild_parameter_with_state",
           "_rebuild_sparse_tensor", "_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3",
           "_rebuild_wrapper_subclass"]


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: Any) -> Parameter:
    del backward_hooks  # always empty: hooks are not saved
    return Parameter(data, requires_grad)


def _rebuild_parameter_with_state(data: Tensor, requires_grad: bool, backward_hooks: Any, state: Any) -> Parameter:
    result = _rebuild_parameter(data, requires_grad, backward_hooks)
    set_state(result, state)
    return result
