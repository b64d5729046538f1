"""The models of torchvision and timm, small and on small images."""

import contextlib

import numpy as np
import torch
import torchvision
from torch.utils._pytree import tree_leaves

SAMPLES = 48  # elements that stand for a whole parameter, beside its norm


def build(library, name, options):
    if library == "timm":
        import timm  # pylint: disable=import-outside-toplevel  # the side with torchvision's native build has none
        return timm.create_model(name, num_classes=10, **options)
    return getattr(torchvision.models, name)(num_classes=10, **options)


def digest(tensor):
    """The root mean square, and evenly spaced elements."""
    values = tensor.detach().numpy().astype("float64").ravel()
    return np.append(np.sqrt(np.mean(values ** 2)), values[::max(values.size // SAMPLES, 1)])


def scramble(model, random):
    """Give both sides the same bits, and every branch a part in the result: many start at or near zero."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            noise = random.random(parameter.shape, "float32") * 2 - 1
            if parameter.dim() > 1:
                noise *= (3 * len(parameter) / parameter.numel()) ** 0.5
            else:
                noise = noise * 0.2 + (0 if "bias" in name else 0.7)
            parameter.copy_(torch.as_tensor(noise))


def without_randomness(model):
    for module in model.modules():
        for name in ("p", "drop_prob", "drop_rate", "dropout", "attention_dropout"):
            if isinstance(vars(module).get(name), float):
                setattr(module, name, 0.0)


def gradients(model):
    return {name: digest(item.grad) for name, item in model.named_parameters() if item.grad is not None}


def one_pass(model, images, labels):
    images = images.clone().requires_grad_()
    model.zero_grad()
    outputs = model(images)
    outputs = [item for item in outputs if item is not None] if isinstance(outputs, tuple) else [outputs]
    sum(torch.nn.functional.cross_entropy(item, labels) for item in outputs).backward()
    return {"outputs": {"logits": torch.cat(outputs).detach().numpy()},
            "gradients": {"images": images.grad.numpy(), **gradients(model)},
            "buffers": {name: digest(item) for name, item in model.named_buffers() if item.numel()}}


def executor(name):
    """A context in which torchshim runs every graph one way."""
    if "torchshim" not in torch.__version__:
        return contextlib.nullcontext()
    from torchshim._engine.runtime import policy  # pylint: disable=import-outside-toplevel
    return policy.using_executor(name)


def prepared(model):
    random = np.random.default_rng(0)
    scramble(model, random)
    without_randomness(model)
    return model, lambda *shape: torch.as_tensor(random.standard_normal(shape, "float32"))


def passes(library, name, size, options):
    """The first weights, then a pass in float32 for evaluation, then one in float64 for training."""
    model = build(library, name, options)
    first = {key: digest(item) for key, item in model.state_dict().items()}
    images, labels = prepared(model)[1](2, 3, size, size), torch.tensor([3, 7])
    return {"first": {"weights": first}, "float32": one_pass(model.eval(), images, labels),
            "float64": one_pass(model.double().train(), images.double(), labels)}


def compiled_pass(library, name, size, options):
    model, draw = prepared(build(library, name, options))
    with executor("compile"):
        return {"float32": one_pass(model.eval(), draw(2, 3, size, size), torch.tensor([3, 7]))}


def other_task(name, shapes, options, dtype="float64"):
    """A training pass through a model for segmentation, detection, video or optical flow."""
    model, draw = prepared(torchvision.models.get_model(name, **options))
    inputs = [draw(*shape).to(getattr(torch, dtype)) for shape in shapes]
    if "detection" in type(model).__module__:
        boxes = torch.tensor([[4.0, 6, 40, 50], [20, 10, 60, 44]], dtype=torch.float64)
        inputs.append([{"boxes": boxes + place, "labels": torch.tensor([1, 2])} for place in range(len(inputs[0]))])
    outputs = dict(enumerate(tree_leaves(model.to(inputs[0].dtype).train()(*inputs))))
    sum(item.square().mean() for item in outputs.values()).backward()
    return {dtype: {"outputs": {key: digest(item) for key, item in outputs.items()}, "gradients": gradients(model)}}
