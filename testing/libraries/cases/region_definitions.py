"""torchvision's native operators as plain definitions, since its library does not load beside PyTorch's CPU build.

The thorough tests run the same cases on a build that does load, so the definitions are held to that.
"""

import contextlib
import itertools
import math
import sys
import types
from unittest import mock

import torch
import torchvision


def nms(boxes, scores, threshold):
    iou, kept = torchvision.ops.box_iou(boxes, boxes).double(), []
    alive = torch.ones(len(boxes), dtype=torch.bool)
    for index in scores.argsort(descending=True, stable=True).tolist():
        if alive[index]:
            kept.append(index)
            alive &= ~(iou[index] > threshold)
    return torch.tensor(kept, dtype=torch.int64)


def tent(places, size):
    """The weight of each pixel of an axis in a linear interpolation."""
    return (1 - (places[..., None] - torch.arange(size)).abs()).clamp(min=0)


def bin_weights(start, extent, bins, ratio, size):
    """The summed weights (bins, size) of each bin's samples, and their number."""
    count = ratio if ratio > 0 else math.ceil(extent / bins)
    within = (torch.arange(max(count, 0)).to(start) + 0.5) / count
    places = start + (torch.arange(bins)[:, None] + within) * extent / bins
    return (tent(places.clamp(0, size - 1), size) * ((places >= -1) & (places <= size))[..., None]).sum(1), count


def stacked(results, input, channels, bins):
    return torch.stack(results) if results else input.new_zeros(0, channels, *bins) + 0 * input.sum()


def roi_align(input, rois, scale, height, width, ratio, aligned):
    results = []
    for roi in rois.detach():
        corners = roi[1:] * scale - 0.5 * aligned
        extent = (corners[2:] - corners[:2]).clamp(min=-math.inf if aligned else 1)
        down, rows = bin_weights(corners[1], extent[1], height, ratio, input.shape[2])
        across, columns = bin_weights(corners[0], extent[0], width, ratio, input.shape[3])
        results.append(down @ input[int(roi[0])] @ across.T / max(rows * columns, 1))
    return stacked(results, input, input.shape[1], (height, width))


def own_bins(pooled):
    """From bins of every channel, those that each channel serves in position-sensitive pooling."""
    bins = pooled.shape[2:]
    return pooled.flatten(2).unflatten(1, (-1, bins.numel())).diagonal(0, 2, 3).unflatten(2, bins), None


def ps_roi_align(input, rois, scale, height, width, ratio):
    return own_bins(roi_align(input, rois, scale, height, width, ratio, True))


def pooled_by(reduce, input, rois, scale, bins, extra, margin=0):
    results = []
    for roi in rois.detach():
        corners = ((roi[1:] * scale).abs() + 0.5).floor() * roi[1:].sign()
        spans = []
        for axis, count in enumerate(bins):
            first, last = corners[1 - axis::2]
            edges = torch.arange(count + 1) * ((last - first + extra).clamp(min=1) / count)
            ends = torch.stack([edges[:-1].floor(), edges[1:].ceil()], 1) + first
            spans.append([slice(*pair) for pair in ends.clamp(0, input.shape[2 + axis] - margin).long().tolist()])
        cells = [input[int(roi[0]), :, down, across].flatten(1) for down, across in itertools.product(*spans)]
        values = [reduce(cell) if cell.numel() else cell.sum(1) for cell in cells]
        results.append(torch.stack(values, 1).unflatten(1, bins))
    return stacked(results, input, input.shape[1], bins)


def roi_pool(input, rois, scale, *bins):
    return pooled_by(lambda cell: cell.max(1)[0], input, rois, scale, bins, 1), None


def ps_roi_pool(input, rois, scale, *bins):
    """The values leave out the image's last row and column, and the gradients do not."""
    values, slopes = (pooled_by(lambda cell: cell.mean(1), input, rois, scale, bins, 0, margin) for margin in (1, 0))
    return own_bins(values.detach() + (slopes - slopes.detach()))


def two_sided_tent(places, size):
    """As `tent`, with the slope towards the next pixel at whole places."""
    low, pixels = places.detach().floor()[..., None], torch.arange(size)
    return (pixels == low) * (1 + low - places[..., None]) + (pixels == low + 1) * (places[..., None] - low)


def deform_conv2d(input, weight, offset, mask, bias, *rest):
    stride, padding, dilation, (groups, parts, use_mask) = rest[:2], rest[2:4], rest[4:6], rest[6:]
    offset = offset.unflatten(1, (parts, *weight.shape[2:], 2))
    grid = [(torch.arange(weight.shape[2 + axis]) * dilation[axis])[:, None] - padding[axis]
            + torch.arange(offset.shape[5 + axis]) * stride[axis] for axis in range(2)]
    down = two_sided_tent(grid[0][:, None, :, None] + offset[:, :, :, :, 0], input.shape[2])
    across = two_sided_tent(grid[1][None, :, None, :] + offset[:, :, :, :, 1], input.shape[3])
    if use_mask:
        down = down * mask.view(down.shape[:-1])[..., None]
    values = torch.einsum("ngijpqy,ngcyx,ngijpqx->ngcijpq", down, input.unflatten(1, (parts, -1)), across)
    return torch.einsum("ngcijpq,gocij->ngopq", values.flatten(1, 2).unflatten(1, (groups, -1)),
                        weight.unflatten(0, (groups, -1))).flatten(1, 2) + bias[:, None, None]


def outline(box):
    x, y, width, height, degrees = box
    turn = complex(math.cos(math.radians(degrees)), -math.sin(math.radians(degrees)))
    return [complex(x, y) + turn * complex(a * width, b * height) / 2 for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))]


def edges_of(polygon):
    return zip(polygon, polygon[1:] + polygon[:1])


def rotated_iou(first, second):
    """One outline is clipped by each edge of the other."""
    polygon = outline(first)
    for start, stop in edges_of(outline(second)):
        clipped = []
        for pair in edges_of(polygon):
            here, there = (((stop - start).conjugate() * (point - start)).imag for point in pair)
            clipped += [pair[0]] * (here >= 0)
            if here * there < 0:
                clipped.append(pair[0] + (pair[1] - pair[0]) * here / (here - there))
        polygon = clipped
    shared = abs(sum((one.conjugate() * other).imag for one, other in edges_of(polygon))) / 2
    areas = first[2] * first[3], second[2] * second[3]
    return shared / (sum(areas) - shared) if all(areas) else 0.0


def box_iou_rotated(first, second):
    return torch.tensor([[rotated_iou(one, other) for other in second.tolist()] for one in first.tolist()]).view(
        len(first), len(second))


@contextlib.contextmanager
def where_needed():
    """Have torchvision call the definitions, if it has no operators."""
    with contextlib.ExitStack() as stack:
        if not torchvision.extension._has_ops():
            stack.enter_context(mock.patch.object(torch.ops, "torchvision", types.SimpleNamespace(**globals())))
            for name in ("torchvision.extension", "torchvision.ops.roi_align"):
                stack.enter_context(mock.patch.object(sys.modules[name], "_has_ops", lambda: True))
        yield
