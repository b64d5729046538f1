"""What `fully_shard` keeps for a module."""

from __future__ import annotations

from typing import Any


def _get_module_state(module: Any) -> Any:
    """An opaque object for a sharded module, and None for any other."""
    return vars(module).get("_fsdp_unit")
