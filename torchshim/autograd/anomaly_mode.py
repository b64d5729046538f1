"""Finding the operation whose backward pass fails or gives NaN."""

from __future__ import annotations

import warnings
from typing import Any

from torchshim._tensor.modes import Anomalies

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class set_detect_anomaly:
    """Switch anomaly detection on or off, at once or for a block."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._previous = Anomalies.enabled, Anomalies.check_nan
        Anomalies.enabled, Anomalies.check_nan = mode, check_nan

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        Anomalies.enabled, Anomalies.check_nan = self._previous


class detect_anomaly:
    """In this block a backward pass raises at the first NaN, and any error in it names the forward call."""

    def __init__(self, check_nan: bool = True) -> None:
        warnings.warn("Anomaly Detection has been enabled. It reads every gradient as soon as it is made, which is "
                      "slow: use it only for debugging.", stacklevel=2)
        self.check_nan = check_nan
        self._switches: list[set_detect_anomaly] = []

    def __enter__(self) -> None:
        self._switches.append(set_detect_anomaly(True, self.check_nan))

    def __exit__(self, *_: Any) -> None:
        self._switches.pop().__exit__()
