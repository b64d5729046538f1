"""`torch.ops.torchvision`: the schemas that torchvision calls, over the kernels in `_ops/vision`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import torchshim as torch
from torchshim._ops.no_gradient import without_derivative
from torchshim._ops.vision import boxes, deformable, regions
from torchshim._tensor.primitives import cast
from torchshim._tensor.tensor import Tensor

_POOLED = "float spatial_scale, SymInt pooled_height, SymInt pooled_width"
_SHAPE = "SymInt batch_size, SymInt channels, SymInt height, SymInt width"
_DEFORMED = ("Tensor input, Tensor weight, Tensor offset, Tensor mask, Tensor bias, SymInt stride_h, SymInt stride_w, "
             "SymInt pad_h, SymInt pad_w, SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, "
             "bool use_mask")


def _roi_align(input: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool) -> Tensor:
    return regions.average_regions(input, rois, scale, (height, width), False, (ratio, bool(aligned)))


def _roi_align_backward(grad: Tensor, rois: Tensor, scale: float, *sizes: Any) -> Tensor:
    _, _, *shape, ratio, aligned = sizes
    return regions.average_regions_backward(grad, rois, scale, shape, False, (ratio, bool(aligned)))


def _roi_pool(input: Tensor, rois: Tensor, scale: float, *bins: int) -> tuple[Tensor, Tensor]:
    return regions.max_regions(input, rois, scale, bins)


def _roi_pool_backward(grad: Tensor, rois: Tensor, argmax: Tensor, _: float, *sizes: int) -> Tensor:
    return regions.max_regions_backward(grad, rois, argmax, sizes[2:])


def _sensitive(input: Tensor, rois: Tensor, scale: float, height: int, width: int,
               ratio: int | None = None) -> tuple[Tensor, Tensor]:
    """The means, and the channel of the input that each comes from."""
    sampling = None if ratio is None else (ratio, True)
    output = regions.average_regions(input, rois, scale, (height, width), True, sampling)
    channels = torch.arange(input.shape[1], dtype=torch.int32, device=input.device).view(output.shape[1:])
    return output, channels.expand_as(output).contiguous()


def _sensitive_backward(grad: Tensor, rois: Tensor, _: Tensor, scale: float, *sizes: int) -> Tensor:
    """The sizes are the bins, then the sampling ratio if there is one, and then the shape of the images."""
    sampling = (sizes[2], True) if len(sizes) == 7 else None
    return regions.average_regions_backward(grad, rois, scale, sizes[-4:], True, sampling)


def _deformed(input: Tensor, weight: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *rest: Any) -> tuple[Any, ...]:
    *numbers, groups, offset_groups, use_mask = rest
    geometry = (*zip(numbers[::2], numbers[1::2]), groups, offset_groups)
    return input, weight, offset, mask if use_mask else None, bias, geometry


def _deform_conv2d_backward(grad: Tensor, *arguments: Any) -> tuple[Tensor, ...]:
    grads = deformable.deform_conv2d_backward(grad, *_deformed(*arguments))
    return grads if arguments[-1] else (*grads[:3], torch.zeros_like(arguments[3]), grads[3])


def _box_iou_rotated(first: Tensor, second: Tensor) -> Tensor:
    result = cast(boxes.rotated_iou(first.detach(), second.detach()), torch.float32)
    return without_derivative("the IoU of rotated boxes", result, first, second)


def _quantized(*_: Any) -> NoReturn:
    raise NotImplementedError("nms and roi_align take floating tensors here. Call dequantize() first.")


OPERATORS: dict[str, Callable[..., Any]] = {
    "_cuda_version() -> int": lambda: -1,
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor": boxes.nms,
    "qnms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor": _quantized,
    "qroi_align(Tensor input, Tensor rois, float input_scale, int input_zero_point, float rois_scale, "
    f"int rois_zero_point, {_POOLED}, int sampling_ratio, bool aligned) -> Tensor": _quantized,
    "box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor": _box_iou_rotated,
    f"roi_align(Tensor input, Tensor rois, {_POOLED}, int sampling_ratio, bool aligned) -> Tensor": _roi_align,
    f"_roi_align_backward(Tensor grad, Tensor rois, {_POOLED}, {_SHAPE}, int sampling_ratio, bool aligned) -> Tensor":
        _roi_align_backward,
    f"roi_pool(Tensor input, Tensor rois, {_POOLED}) -> (Tensor, Tensor)": _roi_pool,
    f"_roi_pool_backward(Tensor grad, Tensor rois, Tensor argmax, {_POOLED}, {_SHAPE}) -> Tensor": _roi_pool_backward,
    f"ps_roi_align(Tensor input, Tensor rois, {_POOLED}, int sampling_ratio) -> (Tensor, Tensor)": _sensitive,
    f"_ps_roi_align_backward(Tensor grad, Tensor rois, Tensor channel_mapping, {_POOLED}, int sampling_ratio, {_SHAPE})"
    " -> Tensor": _sensitive_backward,
    f"ps_roi_pool(Tensor input, Tensor rois, {_POOLED}) -> (Tensor, Tensor)": _sensitive,
    f"_ps_roi_pool_backward(Tensor grad, Tensor rois, Tensor channel_mapping, {_POOLED}, {_SHAPE}) -> Tensor":
        _sensitive_backward,
    f"deform_conv2d({_DEFORMED}) -> Tensor": lambda *arguments: deformable.deform_conv2d(*_deformed(*arguments)),
    f"_deform_conv2d_backward(Tensor grad, {_DEFORMED}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)":
        _deform_conv2d_backward,
}
