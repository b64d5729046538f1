"""PyTorch's process-wide switches for threads, determinism and precision. They are remembered, and XLA decides."""

from __future__ import annotations

import operator

from torchshim._engine.devices import core_count
from torchshim._tensor.publish import TORCH, public

_CORES = core_count()
_THREADS = "The number is remembered. XLA uses every core that the process may run on; limit those with `taskset`."
_DETERMINISM = ("The choice is remembered. On the CPU every operation is deterministic anyway; for a GPU, set "
                "XLA_FLAGS=--xla_gpu_deterministic_ops=true.")
_DEBUG_MODES = ("default", "warn", "error")
_PRECISIONS = ("highest", "high", "medium")


class Switches:
    """What was last set."""

    threads = interop_threads = _CORES
    deterministic = warn_only = False
    matmul_precision = "highest"


def _thread_count(given: int) -> int:
    if isinstance(given, (bool, float)) or operator.index(given) < 1:
        raise RuntimeError(f"the number of threads must be a positive integer, but got {given!r}")
    return operator.index(given)


@public(TORCH, inert=_THREADS)
def set_num_threads(num: int, /) -> None:
    """Ask for a number of threads within one operation."""
    Switches.threads = _thread_count(num)


@public(TORCH)
def get_num_threads() -> int:
    """What `set_num_threads` was given, or else the number of cores."""
    return Switches.threads


@public(TORCH, inert=_THREADS)
def set_num_interop_threads(num: int, /) -> None:
    """Ask for a number of threads across operations."""
    Switches.interop_threads = _thread_count(num)


@public(TORCH)
def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was given, or else the number of cores."""
    return Switches.interop_threads


@public(TORCH, inert=_DETERMINISM)
def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for the same bits on every run."""
    if not isinstance(mode, bool) or not isinstance(warn_only, bool):
        raise TypeError(f"mode and warn_only must be bools, but got {mode!r} and {warn_only!r}")
    Switches.deterministic, Switches.warn_only = mode, warn_only


@public(TORCH)
def are_deterministic_algorithms_enabled() -> bool:
    """The mode that `use_deterministic_algorithms` was given."""
    return Switches.deterministic


@public(TORCH)
def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was given."""
    return Switches.warn_only


@public(TORCH, inert=_DETERMINISM)
def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` by name or number: "default" (0), "warn" (1) or "error" (2)."""
    if not isinstance(debug_mode, (int, str)):
        raise TypeError(f"debug_mode must be str or int, but got {type(debug_mode).__name__}")
    if debug_mode not in (*_DEBUG_MODES, 0, 1, 2):
        raise RuntimeError(f"debug_mode must be 0, 1, 2 or one of {', '.join(_DEBUG_MODES)}, but got {debug_mode!r}")
    use_deterministic_algorithms(debug_mode not in ("default", 0), warn_only=debug_mode in ("warn", 1))


@public(TORCH)
def get_deterministic_debug_mode() -> int:
    """The deterministic mode as a number: 0 for off, 1 for warning and 2 for raising."""
    return 2 - Switches.warn_only if Switches.deterministic else 0


@public(TORCH, inert="The choice is remembered. Float32 products always run at full precision, which each allows.")
def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 matrix products less precision: "highest", "high" or "medium"."""
    if precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(_PRECISIONS)}, but got {precision!r}")
    Switches.matmul_precision = precision


@public(TORCH)
def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was given."""
    return Switches.matmul_precision
