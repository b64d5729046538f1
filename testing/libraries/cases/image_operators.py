"""torchvision's native operators, the detectors that are built on them, and its image files."""

import numpy as np
import torch
import torchvision
from torch import nn
from torchvision import ops
from torchvision.models import detection

from testing.libraries.cases import region_definitions
from testing.libraries.cases.image_models import executor, gradients, prepared


def drawing(dtype):
    """A function that gives uniform numbers with the same bits on each side."""
    random = np.random.default_rng(0)
    return lambda low, high, *shape: torch.tensor(random.uniform(low, high, shape), dtype=getattr(torch, dtype))


def boxes_in(draw, count, size, longest):
    """Some reach beyond the image."""
    first = draw(-0.1 * size, size, count, 2)
    return torch.cat([first, first + draw(0.02 * longest, longest, count, 2)], 1)


def with_gradients(draw, output, *inputs):
    return output, torch.autograd.grad(output, inputs, draw(-1, 1, *output.shape))


@region_definitions.where_needed()
def pooled(name, shape, count, options, dtype="float64", run="auto"):
    draw = drawing(dtype)
    images = draw(-1, 1, *shape).requires_grad_()
    size = max(shape[2:]) / options["spatial_scale"]
    boxes = boxes_in(draw, count, size, size / (3 if count > 100 else 1))
    boxes[:count // 4] = boxes[:count // 4].round() + torch.tensor([0, 0, 1, 1])  # ties at the edges of pixels
    rois = torch.cat([draw(0, shape[0], count, 1).floor(), boxes], 1)
    with executor(run):
        output, (grad,) = with_gradients(draw, getattr(ops, name)(images, rois, **options), images)
        return [output.detach().numpy(), grad.numpy()]


@region_definitions.where_needed()
def degenerate_regions():
    images = torch.arange(48.0).view(1, 2, 4, 6).requires_grad_()
    boxes = [torch.tensor([[1.0, 1, 1, 1], [3, 3, 1, 1], [-9, -9, -5, -5], [-5, -5, 1, 1], [1.5, 0.5, 4.5, 2.5]])]
    outputs = [ops.roi_align(images, boxes, 2, 1.0, ratio, aligned) for ratio in (-1, 2) for aligned in (False, True)]
    outputs += [ops.roi_pool(images.clamp(max=9), boxes, 2), ops.ps_roi_pool(images, boxes, (1, 2))]
    return [(item, torch.autograd.grad(item.sum(), images)) for item in outputs]


@region_definitions.where_needed()
def suppressed(count, threshold, dtype="float32"):
    draw = drawing(dtype)
    boxes, scores, kinds = boxes_in(draw, count, 600, 150), draw(0, 50, count).round(), draw(0, 5, count).long()
    boxes[1::7], scores[2::31] = boxes[1::7].round(), float("nan")
    boxes[3::50, 2:] = boxes[3::50, :2]
    return ops.nms(boxes, scores, threshold), ops.batched_nms(boxes, draw(0, 1, count), kinds, threshold).sort()[0]


@region_definitions.where_needed()
def at_the_threshold():
    return [ops.nms(torch.tensor([[0, 0, 10, 1.0], [0, 0, end, 1]]), torch.ones(2), end / 10) for end in range(1, 10)]


@region_definitions.where_needed()
def deformed(shape, filters, parts, masked, reach, options, dtype="float64", run="auto"):
    """With a `reach` of 0 the offsets are zero, as at the start of training."""
    draw = drawing(dtype)
    images, weight, bias = draw(-1, 1, *shape), draw(-1, 1, *filters) / filters[1], draw(-1, 1, filters[0])
    size = nn.functional.conv2d(images, weight, groups=shape[1] // filters[1], **options).shape[2:]
    taps = parts * filters[2] * filters[3]
    inputs = [images, draw(-reach, reach, shape[0], 2 * taps, *size), weight, bias]
    inputs = [item.requires_grad_() for item in inputs + [draw(0, 1, shape[0], taps, *size)] * masked]
    with executor(run):
        output, grads = with_gradients(
            draw, ops.deform_conv2d(*inputs[:4], mask=inputs[4] if masked else None, **options), *inputs)
        return [item.detach().numpy() for item in (output, *grads)]


@region_definitions.where_needed()
def rotated(count):
    draw = drawing("float64")
    boxes = torch.cat([draw(0, 20, count, 2), draw(1, 15, count, 2), draw(-200, 200, count, 1)], 1)
    special = torch.tensor([[5.0, 5, 4, 2, 0], [5, 5, 2, 4, 90], [9, 5, 4, 2, 0], [6, 5, 4, 2, 0], [5, 5, 0, 3, 10]])
    return [ops.box_iou(first, second, "cxcywhr") for first, second in (
        (boxes, boxes[1::2]), (boxes.float(), special), (special, special), (special[:0], special))]


def under_autocast():
    """Half-precision images are pooled in float32, with boxes of float32."""
    draw = drawing("float32")
    images, boxes = draw(-1, 1, 1, 3, 9, 9).bfloat16().requires_grad_(), boxes_in(draw, 5, 9, 5)
    with torch.autocast("cpu"):
        found = ops.roi_align(images, [boxes], 2), ops.nms(boxes, draw(0, 1, 5).bfloat16(), 0.9)
        assert (boxes @ boxes.T).dtype is torch.bfloat16
    expected = ops.roi_align(images.float(), [boxes], 2).bfloat16()
    return [torch.equal(found[0], expected), len(found[1]) > 0,
            torch.equal(*(torch.autograd.grad(item.sum(), images)[0] for item in (found[0], expected)))]


def on_a_gpu():
    """The largest difference between a virtual GPU and the CPU, for each operator's results and gradients."""

    def results(device):
        draw, rois = drawing("float32"), torch.tensor([[0.0, 1, 2, 7, 6], [1, -1, 0, 4, 9]], device=device)
        images, offsets, weight = (draw(-1, 1, *shape).to(device).requires_grad_()
                                   for shape in ((2, 4, 8, 8), (2, 8, 7, 7), (3, 4, 2, 2)))
        outputs = [getattr(ops, name)(images, rois, 2) for name in ("roi_align", "roi_pool", "ps_roi_align",
                                                                    "ps_roi_pool")]
        outputs.append(ops.deform_conv2d(images, offsets, weight))
        sum(item.square().sum() for item in outputs).backward()
        jpeg = torchvision.io.encode_jpeg((images[0, :3].detach() > 0).byte() * 200).cpu()
        found = [*outputs, images.grad, offsets.grad, weight.grad, ops.nms(rois[:, 1:], rois[:, 0], 0.1),
                 ops.box_iou(rois + 1, rois + 2, "cxcywhr"), torchvision.io.decode_jpeg(jpeg, device=device)]
        assert {item.device.type for item in found} == {device}
        return [item.detach().cpu().double() for item in found]

    return [float((gpu - cpu).abs().max() / cpu.abs().max()) for gpu, cpu in zip(results("cuda"), results("cpu"))]


def failure(source):
    """The type and the message of what an expression raises by the time that it is read."""
    scope = {"torch": torch, "ops": ops, "io": torchvision.io, "images": torch.ones(1, 4, 8, 8),
             "rois": torch.tensor([[0.0, 1, 1, 5, 5]])}
    try:
        eval(source, scope).tolist()  # pylint: disable=eval-used
    except Exception as error:  # pylint: disable=broad-exception-caught
        return f"{type(error).__name__}: {error}"
    return "nothing"


def small_detector(kind):
    sizes = {"min_size": 64, "max_size": 96, "rpn_batch_size_per_image": 16, "box_batch_size_per_image": 12,
             "rpn_post_nms_top_n_train": 20, "rpn_post_nms_top_n_test": 12, "box_detections_per_img": 6}
    if kind in torchvision.models.list_models():
        return torchvision.models.get_model(kind, weights_backbone=None, num_classes=3, **sizes)
    stages = nn.Sequential(*(nn.Sequential(nn.Conv2d(width, 8, 3, 2, 1), nn.Tanh()) for width in (3, 8, 8)))
    backbone = detection.backbone_utils.BackboneWithFPN(stages, {"1": "0", "2": "1"}, [8, 8], 8)
    options = {"rpn_anchor_generator": detection.anchor_utils.AnchorGenerator(((12,), (24,), (48,)), ((0.5, 2),) * 3),
               "box_roi_pool": ops.MultiScaleRoIAlign(["0", "1"], 3, 2, canonical_scale=24, canonical_level=3),
               "box_head": detection.faster_rcnn.TwoMLPHead(72, 16),
               "box_predictor": detection.faster_rcnn.FastRCNNPredictor(16, 3)}
    if kind == "MaskRCNN":
        options.update(mask_head=detection.mask_rcnn.MaskRCNNHeads(8, [8], 1),
                       mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(8, 8, 3))
    return getattr(detection, kind)(backbone, **sizes, **options)


@region_definitions.where_needed()
def detector(kind, steps):
    """Steps of training on two images, and then predictions."""
    model, draw = prepared(small_detector(kind))
    model, images = model.double(), [draw(3, 64, 80).double().sigmoid(), draw(3, 60, 60).double().sigmoid()]
    boxes = torch.tensor([[4.0, 6, 40, 50], [30, 10, 44, 30]], dtype=torch.float64)
    targets = [{"boxes": boxes + place, "labels": torch.tensor([1, 2]), "masks": (image[:2] > 0.5).byte()}
               for place, image in enumerate(images)]
    optimizer, losses = torch.optim.SGD(model.parameters(), 1e-3), []
    for _ in range(steps):
        losses.append(model(images, targets))
        optimizer.zero_grad()
        sum(losses[-1].values()).backward()
        optimizer.step()
    with torch.no_grad():
        return losses, gradients(model), model.eval()(images)


def decoded(data, mode="UNCHANGED", upright=False):
    """The pixels of a file as (..., H, W, C), or the message that refuses it."""
    try:
        image = torchvision.io.decode_image(torch.frombuffer(bytearray(data), dtype=torch.uint8), mode, upright)
    except RuntimeError as error:
        return str(error)
    assert upright or image.movedim(-3, -1).is_contiguous()
    return image.movedim(-3, -1).numpy()


def written(pixels, folder):
    """The pixels after a round trip through a PNG file and through JPEG bytes, and a JPEG file's bytes."""
    io, image = torchvision.io, torch.tensor(pixels).permute(2, 0, 1)
    io.write_png(image, folder / "bild ä.png", 9)
    io.write_jpeg(image, folder / "picture.jpg", 90)
    return (io.read_image(folder / "bild ä.png").permute(1, 2, 0).numpy(),
            io.decode_jpeg(io.encode_jpeg([image, image], 90))[1].permute(1, 2, 0).numpy(),
            io.read_file(folder / "picture.jpg").numpy().tobytes())
