"""Showing a layer's settings in its repr."""

from __future__ import annotations

from typing import Any


def shown(layer: Any, *names: str) -> str:
    """Some attributes of a layer, each as name=value."""
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names)
