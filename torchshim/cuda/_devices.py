"""Counting, choosing and describing accelerators."""

from __future__ import annotations

import dataclasses
from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._tensor import devices
from torchshim._tensor.tensor import Tensor

# pylint: disable=redefined-outer-name


def index_of(device: Any) -> int:
    """The index of an accelerator that exists. None means the current one."""
    wanted = devices.device("cuda" if device is None else device)
    if wanted.type != "cuda":
        raise ValueError(f"Expected a cuda device, such as 'cuda:0', in place of {wanted}")
    return int(devices.resolve(wanted).partition(":")[2])


def _backend(device: Any) -> Any:
    return _engine.accelerator(f"cuda:{index_of(device)}")


def memory_figures(device: Any) -> dict[str, int]:
    """What JAX's allocator reports. A virtual device has none."""
    return _backend(device).memory_figures()


def device_count() -> int:
    """The number of accelerators."""
    return _engine.accelerator_count()


def is_available() -> bool:
    """Whether there is an accelerator."""
    return device_count() > 0


def init() -> None:
    """Start JAX's accelerators, or raise if there is none."""
    index_of(None)


def is_initialized() -> bool:
    """Whether there is an accelerator that has been started. A virtual one needs no start."""
    return _engine.accelerators_started()


def current_device() -> int:
    """The index of the accelerator that a bare "cuda" means."""
    return index_of(None)


def set_device(device: Any) -> None:
    """Choose the accelerator that a bare "cuda" means. A negative index changes nothing."""
    if not isinstance(device, int) or device >= 0:
        devices.Current.index = index_of(device)


class device:
    """Makes an accelerator the current one for a `with` block. None or a negative index changes nothing."""

    def __init__(self, device: Any) -> None:
        self.idx = -1 if device is None or isinstance(device, int) and device < 0 else index_of(device)
        self.prev_idx = -1

    def __enter__(self) -> None:
        self.prev_idx = devices.Current.index
        set_device(self.idx)

    def __exit__(self, *_: Any) -> None:
        if self.idx >= 0:
            devices.Current.index = self.prev_idx


class device_of(device):
    """Makes the accelerator of a tensor or storage the current one for a `with` block, if it is on one."""

    def __init__(self, obj: Tensor) -> None:
        super().__init__(obj.device if obj.is_cuda else None)


def synchronize(device: Any = None) -> None:
    """Run all recorded work, on every device, and wait for it."""
    index_of(device)
    _engine.synchronize("cuda.synchronize()")


@dataclasses.dataclass(frozen=True)
class _Properties:
    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


@constrained(differences="It has `name`, `major`, `minor`, `total_memory` and `multi_processor_count`. The memory is "
             "what JAX may use. A device that is no NVIDIA GPU has the capability 0.0.")
def get_device_properties(device: Any = None) -> _Properties:
    """The description of an accelerator."""
    return _Properties(*_backend(device).properties)


def get_device_name(device: Any = None) -> str:
    """The name of an accelerator's model."""
    return get_device_properties(device).name


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The major and minor compute capability of an NVIDIA GPU; (0, 0) for any other accelerator."""
    properties = get_device_properties(device)
    return properties.major, properties.minor


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the current accelerator computes in bfloat16. XLA emulates it where the hardware does not."""
    return is_available() and (including_emulation or get_device_capability()[0] >= 8)


def is_tf32_supported() -> bool:
    """Whether the current accelerator is an NVIDIA GPU that can multiply in TF32."""
    return is_available() and get_device_capability()[0] >= 8


@constrained(differences="XLA compiles for the GPUs at hand, so it lists theirs.")
def get_arch_list() -> list[str]:
    """The NVIDIA architectures that can be used, such as "sm_90"."""
    found = set(map(get_device_capability, range(device_count())))
    return [f"sm_{major}{minor}" for major, minor in sorted(found) if major]
