"""The flags for matrix products and attention on a GPU."""

import contextlib as _contextlib
from collections.abc import Callable as _Callable, Iterator as _Iterator

from torchshim import cuda as _cuda
from torchshim._api.switches import (Switches as _Switches, means_tf32 as _means_tf32,
                                     set_float32_matmul_precision as _set_precision)
from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate

_remembered = _constrained(inert="The choice is remembered. Attention has one implementation, which XLA compiles.")
_attention = dict.fromkeys(("flash", "math", "mem_efficient", "cudnn"), True)
_narrow_sums = {"allowed": False}


def is_built() -> bool:
    """Whether the installed JAX has found an accelerator."""
    return _cuda.is_available()


class _Matmul:
    """What a matrix product may leave out. Only TF32 is ever used."""

    allow_fp16_reduced_precision_reduction = allow_bf16_reduced_precision_reduction = True
    allow_fp16_accumulation = False
    _exact = "none"

    @property
    def allow_tf32(self) -> bool:
        """Another view of `torch.get_float32_matmul_precision`."""
        return _Switches.matmul_precision != "highest"

    @allow_tf32.setter
    def allow_tf32(self, allowed: bool) -> None:
        _set_precision("high" if allowed else "highest")

    @property
    def fp32_precision(self) -> str:
        """The same switch by name: "tf32", or else "ieee" or "none"."""
        return "tf32" if self.allow_tf32 else self._exact

    @fp32_precision.setter
    def fp32_precision(self, name: str) -> None:
        self.allow_tf32 = _means_tf32(name, False)
        self._exact = "ieee" if name == "ieee" else "none"


matmul = _Matmul()


def _attention_flag(kind: str) -> tuple[_Callable[[bool], None], _Callable[[], bool]]:
    def enable(enabled: bool) -> None:
        """Allow or forbid one of PyTorch's attention kernels."""
        _attention[kind] = enabled

    def query() -> bool:
        """Whether one of PyTorch's attention kernels is allowed."""
        return _attention[kind]

    enable.__name__ = enable.__qualname__ = f"enable_{kind}_sdp"
    query.__name__ = query.__qualname__ = f"{kind}_sdp_enabled"
    return _remembered(enable), query


enable_flash_sdp, flash_sdp_enabled = _attention_flag("flash")
enable_math_sdp, math_sdp_enabled = _attention_flag("math")
enable_mem_efficient_sdp, mem_efficient_sdp_enabled = _attention_flag("mem_efficient")
enable_cudnn_sdp, cudnn_sdp_enabled = _attention_flag("cudnn")


@_remembered
def allow_fp16_bf16_reduction_math_sdp(enabled: bool) -> None:
    """Allow or forbid attention to sum in 16 bits."""
    _narrow_sums["allowed"] = enabled


def fp16_bf16_reduction_math_sdp_allowed() -> bool:
    """Whether attention is allowed to sum in 16 bits."""
    return _narrow_sums["allowed"]


@_remembered
@_contextlib.contextmanager
def sdp_kernel(enable_flash: bool = True, enable_math: bool = True, enable_mem_efficient: bool = True,
               enable_cudnn: bool = True) -> _Iterator[None]:
    """Set the four flags for a `with` block."""
    previous = dict(_attention)
    _attention.update(flash=enable_flash, math=enable_math, mem_efficient=enable_mem_efficient, cudnn=enable_cudnn)
    try:
        yield
    finally:
        _attention.update(previous)


__all__ = ["allow_fp16_bf16_reduction_math_sdp", "cudnn_sdp_enabled", "enable_cudnn_sdp", "enable_flash_sdp",
           "enable_math_sdp", "enable_mem_efficient_sdp", "flash_sdp_enabled", "fp16_bf16_reduction_math_sdp_allowed",
           "is_built", "math_sdp_enabled", "matmul", "mem_efficient_sdp_enabled", "sdp_kernel"]
_populate(globals())
