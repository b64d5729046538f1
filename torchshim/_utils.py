"""The functions that rebuild tensors and parameters, under the path that PyTorch's pickles name, and small helpers."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

import torchshim as torch
from torchshim._api.pickling import (_rebuild_meta_tensor_no_storage, _rebuild_qtensor, _rebuild_sparse_tensor,
                                     _rebuild_tensor, _rebuild_tensor_v2, _rebuild_tensor_v3, _rebuild_wrapper_subclass,
                                     set_state)
from torchshim._catalog.missing import module_getattr
from torchshim._tensor.tensor import Tensor
from torchshim.nn.parameter import Parameter

__all__ = ["_rebuild_meta_tensor_no_storage", "_rebuild_parameter", "_rebuild_parameter_with_state",
           "_rebuild_qtensor", "_rebuild_sparse_tensor", "_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3",
           "_rebuild_wrapper_subclass"]


def _rebuild_parameter(data: Tensor, requires_grad: bool, backward_hooks: Any) -> Parameter:
    del backward_hooks  # always empty: hooks are not saved
    return Parameter(data, requires_grad)


def _rebuild_parameter_with_state(data: Tensor, requires_grad: bool, backward_hooks: Any, state: Any) -> Parameter:
    result = _rebuild_parameter(data, requires_grad, backward_hooks)
    set_state(result, state)
    return result


def _element_size(dtype: Any) -> int:
    return dtype.itemsize


def _get_available_device_type() -> str | None:
    return "cuda" if torch.cuda.is_available() else None


def _get_device_module(device_type: str) -> Any:
    return torch.get_device_module(device_type)


def _get_device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """The index of an accelerator; with `optional`, the current one's if none is given. The CPU's is -1."""
    if isinstance(device, int):
        return device
    device = torch.device("cuda" if device is None else device)
    if device.type == "cpu" and allow_cpu:
        return -1
    if device.type == "cpu" or device.index is None and not optional:
        raise ValueError(f"an accelerator with an index is needed here, such as 'cuda:0', not '{device}'")
    return torch.cuda.current_device() if device.index is None else device.index


def _flatten_dense_tensors(tensors: Iterable[Tensor]) -> Tensor:
    """The elements of all the tensors in one vector. That of a single contiguous tensor is a view."""
    flat = [item.contiguous().view(-1) for item in tensors]
    return flat[0] if len(flat) == 1 else torch.cat(flat)


def _unflatten_dense_tensors(flat: Tensor, tensors: Iterable[Tensor]) -> tuple[Tensor, ...]:
    """Views of such a vector, in the shapes of the tensors."""
    shapes = [item.shape for item in tensors]
    starts = itertools.accumulate((shape.numel() for shape in shapes), initial=0)
    return tuple(flat.narrow(0, start, shape.numel()).view(shape) for start, shape in zip(starts, shapes))


__getattr__ = module_getattr(__name__)
