"""What surrounds the models in torchvision and timm: data sets, drawing, box operators and training aids."""

import random
from pathlib import Path

import numpy as np
import PIL.Image
import timm
import timm.data
import timm.loss
import timm.optim
import timm.utils
import torch
import torchvision
from torchvision import ops, transforms, utils
from torchvision.transforms import v2


def write_folder(root):
    """Ten pictures of several sizes, in a folder per class."""
    noise = np.random.default_rng(0)
    for number in range(10):
        path = Path(root, "ab"[number % 2], f"{number}.{'png' if number < 6 else 'jpg'}")
        path.parent.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(noise.integers(0, 256, (20 + number, 24, 3), np.uint8)).save(path)


def folder_batches(root, version, workers, context=None):
    """Two shuffled epochs, with random transforms."""
    kit = v2 if version == 2 else transforms
    tensors = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)] if version == 2 else [transforms.ToTensor()]
    steps = [kit.RandomResizedCrop(12), *tensors, kit.RandomHorizontalFlip(), kit.Normalize([0.5] * 3, [0.2] * 3)]
    data = torchvision.datasets.ImageFolder(root, kit.Compose(steps))
    loader = torch.utils.data.DataLoader(data, 4, shuffle=True, num_workers=workers, multiprocessing_context=context)
    return data.classes, [(type(images).__name__, images, labels) for _ in range(2) for images, labels in loader]


def timm_batches(root):
    random.seed(0)
    np.random.seed(0)
    loader = timm.data.create_loader(timm.data.create_dataset("", root), (3, 16, 16), 4, is_training=True,
                                     auto_augment="rand-m5", re_prob=1.0, re_mode="pixel", num_workers=1,
                                     device=torch.device("cpu"), persistent_workers=False)
    mix = timm.data.Mixup(0.8, 1.0, num_classes=2)
    return [mix(images, labels) for images, labels in loader]


def saved_image(path):
    utils.save_image(torch.randn(5, 3, 6, 7), path, nrow=3, normalize=True, scale_each=True, pad_value=0.5)
    with PIL.Image.open(path) as picture:
        return np.asarray(picture)


def drawings():
    image = torch.randint(0, 256, (3, 20, 20), dtype=torch.uint8)
    return (utils.make_grid([torch.rand(1, 4, 4) for _ in range(3)], value_range=(0, 2), normalize=True),
            utils.draw_bounding_boxes(image, torch.tensor([[1, 2, 10, 12]]), colors="red", fill=True),
            utils.draw_segmentation_masks(image, torch.rand(2, 20, 20) > 0.5),
            utils.draw_keypoints(image, torch.tensor([[[3.0, 4], [9, 15]]]), connectivity=[(0, 1)], colors="blue"),
            utils.flow_to_image(torch.randn(2, 5, 5)))


def random_boxes(count):
    corner = torch.rand(count, 2) * 8
    return torch.cat([corner, corner + 1 + torch.rand(count, 2) * 6], 1).requires_grad_()


def python_operators():
    """Those of `torchvision.ops` that have a form in Python."""
    first, second, maps = random_boxes(4), random_boxes(4), torch.randn(2, 3, 16, 16, requires_grad=True)
    results = [
        *(function(first, second) for function in (
            ops.box_iou, ops.generalized_box_iou, ops.distance_box_iou, ops.complete_box_iou,
            ops.generalized_box_iou_loss, ops.distance_box_iou_loss, ops.complete_box_iou_loss)),
        ops.box_convert(first, "xyxy", "cxcywh"), ops.clip_boxes_to_image(first, (9, 9)),
        ops.sigmoid_focal_loss(first, (second > 5).float()), ops.stochastic_depth(maps, 0.5, "row"),
        ops.drop_block2d(maps, 0.3, 3)]
    sum((item * torch.randn(item.shape)).sum() for item in results).backward()
    return (results, first.grad, second.grad, maps.grad, ops.masks_to_boxes(maps[0] > 1.5),
            ops.remove_small_boxes(first, 3))


def timm_training(optimizer_name):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Tanh(), torch.nn.Flatten(), torch.nn.Linear(16, 5))
    optimizer = timm.optim.create_optimizer_v2(model, optimizer_name, lr=0.01, weight_decay=0.05)
    average, images, labels = timm.utils.ModelEmaV3(model, 0.5), torch.randn(6, 3, 4, 4), torch.arange(6) % 5
    for step in range(7):
        optimizer.zero_grad()
        timm.loss.LabelSmoothingCrossEntropy()(model(images), labels).backward()
        timm.utils.dispatch_clip_grad(model.parameters(), 0.1, "agc")
        optimizer.step()
        average.update(model, step)
    return model.state_dict(), average.module.state_dict(), timm.utils.accuracy(model(images), labels, (1, 2))


def pretrained(folder):
    """Logits and feature maps of a timm model with its published weights, after its own preprocessing."""
    model = timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = prepare(PIL.Image.effect_mandelbrot((300, 260), (-2, -1.2, 1, 1.2), 30).convert("RGB"))[None]
    stages = timm.create_model(f"local-dir:{folder}", pretrained=True, features_only=True).eval()
    with torch.inference_mode():
        logits = model(images)
        return logits, logits.topk(5).indices, [item.mean((2, 3)) for item in stages(images)]
