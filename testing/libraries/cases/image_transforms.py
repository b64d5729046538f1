"""torchvision's transforms, on each kind of input."""

import copy
import pickle
import random

import numpy as np
import PIL.Image
import torch
from torchvision import transforms, tv_tensors
from torchvision.transforms import InterpolationMode, v2

HEIGHT, WIDTH = 20, 28


def pixels(seed=0):
    return np.random.default_rng(seed).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def plain(item):
    """A result with its class and its attributes spelt out."""
    if isinstance(item, PIL.Image.Image):
        return np.asarray(item)
    if isinstance(item, torch.Tensor):
        return type(item).__name__, str(sorted(vars(item).items())), item
    return {key: plain(part) for key, part in item.items()} if isinstance(item, dict) else list(map(plain, item))


def sample():
    """An image with everything that marks objects in it."""
    size = (HEIGHT, WIDTH)
    # No box ends on the last pixel: a perspective maps that onto a whole number, so rounding decides its truncation.
    return {"image": tv_tensors.Image(torch.from_numpy(pixels()).permute(2, 0, 1) / 255),
            "boxes": tv_tensors.BoundingBoxes([[2, 3, 14, 12], [10, 5, 26, 18]], format="XYXY", canvas_size=size),
            "turned": tv_tensors.BoundingBoxes([[12.0, 9, 8, 6, 30]], format="CXCYWHR", canvas_size=size),
            "points": tv_tensors.KeyPoints([[4.0, 5], [20, 11]], canvas_size=size),
            "mask": tv_tensors.Mask(pixels(1)[..., 0] // 64), "labels": torch.tensor([1, 2])}


INPUTS = {"pil": lambda: PIL.Image.fromarray(pixels()), "uint8": lambda: torch.from_numpy(pixels()).permute(2, 0, 1),
          "float": lambda: transforms.ToTensor()(pixels()), "sample": sample,
          "boxes": lambda: {key: item for key, item in sample().items() if key in ("image", "boxes", "labels")}}


def even(kind):
    """AugMix with even weights in the place of its Dirichlet draws, which differ between the sides."""
    return type("Even", (kind,), {"_sample_dirichlet": lambda _, alpha: alpha / alpha.sum(-1, keepdim=True)})()


def apply(version, source, kind, rounds):
    """Apply the transform that `source` spells, such as "Resize(8)", a few times in one random stream."""
    scope = {**vars(v2 if version == 2 else transforms), **InterpolationMode.__members__, "torch": torch, "even": even}
    transform = eval(source, scope)  # pylint: disable=eval-used
    random.seed(0)
    return [plain(transform(INPUTS[kind]())) for _ in range(rounds)]


def mixed_batches():
    images, labels = torch.rand(4, 3, 8, 8), torch.tensor([0, 2, 1, 2])
    return [(mixed.shape, targets.sum(1), targets.gather(1, labels[:, None]).gt(0), mixed.sum(0), images.sum(0))
            for mixed, targets in (kind(num_classes=3)(images, labels) for kind in (v2.MixUp, v2.CutMix))]


def subclass_rules():
    """Which calls on a tv_tensor keep its class."""
    boxes = sample()["boxes"]
    results = [boxes + 1, boxes.clone(), boxes.to(torch.float64), boxes.detach(), boxes[0], boxes.float(), boxes.T,
               boxes.data, torch.cat([boxes, boxes]), tv_tensors.wrap(boxes * 2, like=boxes), boxes.clone().add_(1),
               boxes.to(torch.float32).requires_grad_(), copy.deepcopy(boxes), pickle.loads(pickle.dumps(boxes))]
    with tv_tensors.set_return_type("TVTensor"):
        results += [boxes + 1, boxes.split(1)[0]]
    return plain(results), repr(boxes), boxes.shape, boxes.ndim, boxes.dtype, boxes.device
