"""The older name for `hub.load_state_dict_from_url`, and the progress bar that libraries import from here."""

from __future__ import annotations

import sys
from typing import Any

from torchshim.hub import load_state_dict_from_url as load_url

__all__ = ["load_url", "tqdm"]


class _Counter:
    """Shows progress where the tqdm package is not installed. Of its options, it reads those that are not for looks."""

    def __init__(self, total: float | None = None, disable: bool = False, **_looks: Any) -> None:
        self.total, self.disable, self.n = total, disable, 0.0

    def update(self, n: float = 1) -> None:
        """Count `n` more."""
        self.n += n
        if not self.disable:
            print(f"\r{self.n / self.total:.1%}" if self.total else f"\r{self.n:.0f}", end="", file=sys.stderr)

    def close(self) -> None:
        """End the line."""
        if not self.disable:
            print(file=sys.stderr)
        self.disable = True

    def __enter__(self) -> _Counter:
        return self

    def __exit__(self, *_error: Any) -> None:
        self.close()


try:
    from tqdm import tqdm
except ImportError:
    tqdm = _Counter  # type: ignore[misc, assignment, unused-ignore]
