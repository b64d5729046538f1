"""Reductions over sliding windows, and their derivatives."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends.numpy_rules.reductions import highest, lowest
from torchshim._engine.backends.numpy_rules.registry import Site, rule, widened
from torchshim._engine.backends.numpy_rules.shapes import pad

Function = Callable[..., Any]


def _taps(shape: Sequence[int], window: Sequence[int], strides: Sequence[int],
          dilation: Sequence[int] | None = None) -> Iterator[tuple[slice, ...]]:
    """For each place in the window, the index that picks this place out of every window."""
    for place in itertools.product(*map(range, window)):
        yield tuple(slice(start * spread, start * spread + (count - 1) * stride + 1, stride)
                    for start, count, stride, spread in zip(place, shape, strides, dilation or [1] * len(shape)))


def _config(padding: Any, dilation: Sequence[int] | None = None) -> list[tuple[int, int, int]]:
    return [(before, after, spread - 1) for (before, after), spread in zip(padding, dilation or [1] * len(padding))]


def _register_window(name: str, ufunc: Any, identity: Callable[[np.dtype], Any]) -> None:
    def build(site: Site, *, window_dimensions: Sequence[int], window_strides: Sequence[int], padding: Any,
              base_dilation: Sequence[int], window_dilation: Sequence[int]) -> Function:
        def reduce(x: Any) -> Any:
            padded = pad(x, identity(site.dtype), _config(padding, base_dilation))
            result = np.full_like(x, identity(site.dtype), shape=site.shape)
            for tap in _taps(site.shape, window_dimensions, window_strides, window_dilation) if result.size else ():
                ufunc(result, padded[tap], out=result)
            return result

        return widened(reduce, site)

    rule(name)(build)


_register_window("reduce_window_sum", np.add, lambda dtype: 0)
_register_window("reduce_window_max", np.maximum, lowest)
_register_window("reduce_window_min", np.minimum, highest)


def _winners(padded: Any, taps: Sequence[tuple[slice, ...]], select: str) -> Any:
    """The number of the tap that each window selects."""
    keeps = np.greater_equal if select == "ge" else np.less_equal
    best = padded[taps[0]]
    winner = np.zeros_like(best, np.int32)
    for position, tap in enumerate(taps[1:], 1):
        kept = keeps(best, padded[tap])
        best, winner = np.where(kept, best, padded[tap]), np.where(kept, winner, np.int32(position))
    return winner


@rule("select_and_scatter_add")
def _select_and_scatter(site: Site, *, select_prim: Any, window_dimensions: Sequence[int],
                        window_strides: Sequence[int], padding: Any) -> Function:
    fill = (lowest if select_prim.name == "ge" else highest)(site.dtype)
    inside = tuple(slice(before, before + size) for (before, _), size in zip(padding, site.shape))

    def scatter(source: Any, x: Any) -> Any:
        padded = pad(x, fill, _config(padding))
        taps = list(_taps(source.shape, window_dimensions, window_strides))
        winner, result = _winners(padded, taps, select_prim.name), np.zeros_like(padded)
        for position, tap in enumerate(taps):
            result[tap] += np.where(winner == position, source, 0)
        return result[inside]

    return widened(scatter, site)


@rule("select_and_gather_add")
def _select_and_gather(site: Site, *, select_prim: Any, window_dimensions: Sequence[int], window_strides: Sequence[int],
                       padding: Any, base_dilation: Sequence[int], window_dilation: Sequence[int]) -> Function:
    fill, config = (lowest if select_prim.name == "ge" else highest)(site.dtype), _config(padding, base_dilation)

    def gather(source: Any, x: Any) -> Any:
        taps = list(_taps(site.shape, window_dimensions, window_strides, window_dilation))
        winner, source = _winners(pad(x, fill, config), taps, select_prim.name), pad(source, 0, config)
        result = source[taps[0]]
        for position, tap in enumerate(taps):
            result = np.where(winner == position, source[tap], result)
        return result

    return widened(gather, site)
