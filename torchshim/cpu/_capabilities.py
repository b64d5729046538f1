"""The CPU's instruction sets, under PyTorch's names."""

from __future__ import annotations

import platform
import types
from collections.abc import Mapping
from typing import Any

from numpy._core._multiarray_umath import __cpu_features__  # pylint: disable=no-name-in-module

from torchshim._catalog.records import constrained

_X86 = """sse sse2 sse3 ssse3 sse4_1 sse4_2 avx avx2 f16c fma3 fma4 popcnt avx512_f avx512_cd avx512_dq avx512_bw
    avx512_vl avx512_ifma avx512_vbmi avx512_vbmi2 avx512_bitalg avx512_vpopcntdq avx512_vnni avx512_fp16""".split()
_NUMPY_NAMES = {"x86_64": {name: name.replace("_", "").upper() for name in _X86},
                "arm64": {"neon": "ASIMD", "fp16_arith": "ASIMDHP", "dot": "ASIMDDP", "sve": "SVE"}}


@constrained(differences="It has `architecture` and the vector instructions that NumPy detects, and nothing on AMX, "
             "bfloat16, caches or cores.")
def get_capabilities() -> Mapping[str, Any]:
    """The kind of CPU, and for each instruction set whether it has that."""
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "aarch64": "arm64"}.get(machine, machine)
    return types.MappingProxyType({"architecture": machine, **{
        name: __cpu_features__[key] for name, key in _NUMPY_NAMES.get(machine, {}).items() if key in __cpu_features__}})
