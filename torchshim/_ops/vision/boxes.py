"""The overlaps of boxes: non-maximum suppression, and the IoU of rotated boxes."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_BLOCK = 64  # boxes that are compared with all later ones at once
_PAIRS_AT_ONCE = 1 << 14
_LEAST_AREA = 1e-14
_REASON = "nms sets a shape"


def _overlapping(first: np.ndarray, second: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose IoU exceeds the threshold. Boxes are the columns (x1, y1, x2, y2, area)."""
    near = first[0, :, None] < second[2]
    near &= first[2, :, None] > second[0]
    near &= first[1, :, None] < second[3]
    near &= first[3, :, None] > second[1]
    rows, columns = np.divmod(np.flatnonzero(near) if threshold >= 0 else np.arange(near.size), max(1, near.shape[1]))
    one, other = first.take(rows, 1), second.take(columns, 1)
    shared = np.maximum(np.minimum(one[2:4], other[2:4]) - np.maximum(one[:2], other[:2]), 0).prod(0)
    over = shared / (one[4] + other[4] - shared) > np.float64(threshold)
    return rows[over], columns[over]


def _greedy(corners: np.ndarray, order: np.ndarray, threshold: float) -> np.ndarray:
    boxes = np.concatenate([corners, (corners[2:] - corners[:2]).prod(0, keepdims=True)]).take(order, 1)
    kept = [order[:0]]
    while len(order):
        head, alive = boxes[:, :_BLOCK], np.ones(len(order), bool)
        beats = np.zeros((head.shape[1],) * 2, bool)
        beats[_overlapping(head, head, threshold)] = True
        beats, winners = np.triu(beats, 1), alive[:_BLOCK]
        for place in np.flatnonzero(beats.any(1)):
            if winners[place]:
                winners &= ~beats[place]
        kept.append(order[:_BLOCK][winners])
        alive[_BLOCK + _overlapping(head[:, winners], boxes[:, _BLOCK:], threshold)[1]] = False
        alive[:_BLOCK] = False
        boxes, order = boxes.compress(alive, 1), order[alive]
    return np.concatenate(kept)


def nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    """The boxes that no better one that is kept overlaps by more than `threshold`, best first.

    Their number is a shape, so the boxes come to the host in any case, and the choice is made there.
    """
    if boxes.ndim != 2 or boxes.shape[1] != 4 or scores.shape != boxes.shape[:1]:
        raise RuntimeError(f"nms needs boxes (N, 4) and scores (N,), but got {list(boxes.shape)} and "
                           f"{list(scores.shape)}")
    if boxes.dtype is not scores.dtype or boxes.device != scores.device:
        raise RuntimeError(f"nms needs boxes and scores of one dtype on one device, but got {boxes.dtype} on "
                           f"{boxes.device} and {scores.dtype} on {scores.device}")
    if boxes.numel() and not boxes.dtype.is_floating_point:
        raise NotImplementedError(f"nms is not implemented for {boxes.dtype}; convert the boxes with .float()")
    wide = np.float64 if boxes.dtype.itemsize == 8 else np.float32
    corners = np.array(host_array(boxes, _REASON).T, wide, order="C")
    ranks = host_array(scores, _REASON).astype(np.float64)
    with np.errstate(all="ignore"):
        kept = _greedy(corners, np.lexsort((-ranks, ~np.isnan(ranks))).astype(np.int64), threshold)
    return wrap_host(kept, boxes._layout.spec.device)


def _turned(x: Array, y: Array, degrees: Array) -> tuple[Array, Array]:
    """Points turned counter-clockwise in an image, whose y points down."""
    cos, sin = jnp.cos(degrees * (math.pi / 180)), jnp.sin(degrees * (math.pi / 180))
    return x * cos + y * sin, y * cos - x * sin


def _shared_areas(box: Array, others: Array) -> Array:
    """In the frame of `box`, each other's outline is pressed into it. The area that this encloses is the shared one."""
    signs = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]], box.dtype)[:, :, None] / 2
    centres = _turned(others[:, 0] - box[0], others[:, 1] - box[1], -box[4])
    corners = _turned(signs[0] * others[:, 2], signs[1] * others[:, 3], others[:, 4] - box[4])
    starts = jnp.stack(centres)[:, None] + jnp.stack(corners)  # (axis, edge, box)
    runs, half = jnp.roll(starts, -1, 1) - starts, jnp.abs(box[2:4, None, None]) / 2
    # A pressed edge bends only where it crosses one of the lines that bound the box.
    crossings = jnp.concatenate([(side - starts) / jnp.where(runs == 0, 1, runs) for side in (-half, half)])
    times = jnp.concatenate([jnp.zeros_like(runs[:1]), jnp.sort(jnp.clip(crossings, 0, 1), 0), jnp.ones_like(runs[:1])])
    x, y = jnp.clip(starts[:, None] + times * runs[:, None], -half[:, None], half[:, None])
    area = jnp.abs(((x[1:] + x[:-1]) * (y[1:] - y[:-1])).sum((0, 1))) / 2
    # Rounding would leave a trace where the outline only runs along the border.
    apart = ((starts.min(1) >= half[:, 0]) | (starts.max(1) <= -half[:, 0])).any(0)
    return jnp.where(apart, 0, area)


@kernel(FLOATING)
def rotated_iou(first: Array, second: Array) -> Array:
    """The IoU (N, M) of boxes that are given as (centre x, centre y, width, height, degrees)."""
    if any(item.ndim != 2 or item.shape[1] != 5 for item in (first, second)):
        raise RuntimeError(f"rotated boxes are given as (N, 5), not as {list(first.shape)} and {list(second.shape)}")
    if not first.size or not second.size:
        return jnp.zeros((len(first), len(second)), first.dtype)
    shared = lax.map(lambda box: _shared_areas(box, second), first,
                     batch_size=max(1, _PAIRS_AT_ONCE // int(len(second))))
    one, other = (first[:, 2] * first[:, 3])[:, None], second[:, 2] * second[:, 3]
    return jnp.where((one < _LEAST_AREA) | (other < _LEAST_AREA), 0, shared / (one + other - shared))
