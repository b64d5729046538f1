"""PyTorch's process-wide switches for threads, determinism and precision."""

from __future__ import annotations

import importlib
import operator

import threadpoolctl

from torchshim import _engine
from torchshim._engine import InForce, core_count
from torchshim._tensor.publish import TORCH, public

_CORES = core_count()
_DETERMINISM = ("While it is on, no graph is compiled whole, since that would change the last bits of its results. "
                "Every operation is then deterministic, so `warn_only` changes nothing.")
_DEBUG_MODES = ("default", "warn", "error")
_PRECISIONS = ("highest", "high", "medium")


class Switches:
    """What was last set, beside what the engine keeps."""

    interop_threads = _CORES
    warn_only = False
    matmul_precision = "highest"


def means_tf32(name: str, default: bool) -> bool:
    """What a value of an `fp32_precision` switch asks for."""
    if name not in ("ieee", "tf32", "none"):
        raise RuntimeError(f'fp32_precision must be "ieee", "tf32" or "none", but got {name!r}')
    return default if name == "none" else name == "tf32"


def _thread_count(given: int) -> int:
    if isinstance(given, (bool, float)) or operator.index(given) < 1:
        raise RuntimeError(f"the number of threads must be a positive integer, but got {given!r}")
    return operator.index(given)


@public(TORCH, differences="It also limits the BLAS threads of the program's own NumPy and SciPy. No more threads than "
        "cores are used.")
def set_num_threads(num: int, /) -> None:
    """Limit the threads that compute on the CPU."""
    _engine.switch(threads=_thread_count(num))
    importlib.import_module("scipy.linalg")  # it brings a second BLAS, which can be limited only once it is loaded
    threadpoolctl.threadpool_limits(min(get_num_threads(), core_count()), "blas")


@public(TORCH)
def get_num_threads() -> int:
    """What `set_num_threads` was given, or else the number of cores."""
    return InForce.switches.threads or _CORES


@public(TORCH, inert="Operations share the threads that `set_num_threads` allows.")
def set_num_interop_threads(num: int, /) -> None:
    """Ask for a number of threads across operations."""
    Switches.interop_threads = _thread_count(num)


@public(TORCH)
def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was given, or else the number of cores."""
    return Switches.interop_threads


@public(TORCH, differences=_DETERMINISM)
def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for the same bits on every run."""
    if not isinstance(mode, bool) or not isinstance(warn_only, bool):
        raise TypeError(f"mode and warn_only must be bools, but got {mode!r} and {warn_only!r}")
    _engine.switch(deterministic=mode)
    Switches.warn_only = warn_only


@public(TORCH)
def are_deterministic_algorithms_enabled() -> bool:
    """The mode that `use_deterministic_algorithms` was given."""
    return InForce.switches.deterministic


@public(TORCH)
def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was given."""
    return Switches.warn_only


@public(TORCH, differences=_DETERMINISM)
def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` by name or number: "default" (0), "warn" (1) or "error" (2)."""
    if not isinstance(debug_mode, (int, str)):
        raise TypeError(f"debug_mode takes the name or the number of a level, not {type(debug_mode).__name__}")
    if debug_mode not in (*_DEBUG_MODES, 0, 1, 2):
        raise RuntimeError(f"debug_mode must be 0, 1, 2 or one of {', '.join(_DEBUG_MODES)}, but got {debug_mode!r}")
    use_deterministic_algorithms(debug_mode not in ("default", 0), warn_only=debug_mode in ("warn", 1))


@public(TORCH)
def get_deterministic_debug_mode() -> int:
    """The deterministic mode as a number: 0 for off, 1 for warning and 2 for raising."""
    return 2 - Switches.warn_only if InForce.switches.deterministic else 0


@public(TORCH, differences='"high" and "medium" both mean TF32 on a GPU. The CPU always computes at full precision.')
def set_float32_matmul_precision(precision: str) -> None:
    """Allow float32 matrix products less precision: "highest", "high" or "medium"."""
    if precision not in _PRECISIONS:
        raise ValueError(f"precision must be one of {', '.join(_PRECISIONS)}, but got {precision!r}")
    _engine.switch(tf32_products=precision != "highest")
    Switches.matmul_precision = precision


@public(TORCH)
def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was given."""
    return Switches.matmul_precision
