"""The inert names of the C++ dispatcher, and of fake tensors."""

from __future__ import annotations

import enum

from torchshim._inert.makers import Table, answering, each, empty_class, own_class, refusing, without_effect

_DISPATCHER = "There is no C++ dispatcher."
_FAKE = "There are no fake or symbolic tensors; the meta device gives shapes without data."

_DispatchKey = enum.Enum("_DispatchKey", "CPU CUDA Meta Autograd AutocastCPU AutocastCUDA AutocastXPU")


class _DispatchKeySet:
    def __init__(self, *keys: _DispatchKey) -> None:
        self.keys = frozenset(keys)

    def __or__(self, other: _DispatchKeySet) -> _DispatchKeySet:
        return _DispatchKeySet(*self.keys, *other.keys)


TABLE: Table = {
    "torch": each("SymBool SymFloat SymInt", empty_class(_FAKE)),
    "torch._C": {
        "DispatchKey": own_class(_DispatchKey, f"Its members select nothing. {_DISPATCHER}"),
        "DispatchKeySet": own_class(_DispatchKeySet, f"Sets can be made and joined, and select nothing. {_DISPATCHER}"),
        "_log_api_usage_once": without_effect("Usage is not logged.")},
    "torch._custom_ops": {"get_ctx": refusing(_FAKE)},
    "torch._subclasses": {"FakeTensor": "torch._subclasses.fake_tensor.FakeTensor"},
    "torch._subclasses.fake_tensor": {"FakeTensor": empty_class(_FAKE)},
    "torch.utils._python_dispatch": {"TorchDispatchMode": empty_class(_DISPATCHER),
                                     "is_traceable_wrapper_subclass": answering(False, _DISPATCHER)},
}
