"""Libraries that look at a model or at its predictions: captum, torchinfo and torchmetrics."""

import importlib

import torch
from torch import nn


def network():
    return nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
                         nn.Linear(12, 3)).eval()


def attribute(method, layer=None, **options):
    model = network()
    explainer = getattr(importlib.import_module("captum.attr"), method)(model, *[] if layer is None else [model[layer]])
    return explainer.attribute(torch.randn(2, 2, 6, 6, requires_grad=True), target=1, **options)


def summary():
    report = importlib.import_module("torchinfo").summary(
        network(), (2, 2, 6, 6), verbose=0, col_names=("output_size", "num_params", "mult_adds", "kernel_size"))
    return str(report), report.total_param_bytes, report.total_output_bytes


def _batch(kind):
    scores, labels, image = torch.randn(12, 4), torch.randint(4, (12,)), torch.rand(2, 3, 24, 24)
    return {"classes": (scores, labels), "binary": (scores[:, 0].sigmoid(), labels % 2),
            "labels": (scores.sigmoid(), (torch.rand(12, 4) > 0.5).long()),
            "numbers": (scores[:, 0], scores[:, :2].sum(1)), "tokens": (scores[None], labels[None]),
            "images": (image, (image + 0.1 * torch.rand_like(image)).clamp(0, 1)),
            "sounds": (image[0, 0], image[0, 1]), "clusters": (scores.argmax(1), labels),
            "queries": (scores[:, 0].sigmoid(), labels > 1, torch.arange(12) % 2)}[kind]


def measure(kind, *names, **options):
    """Each metric on two batches, and over both."""
    metrics, found = {}, []
    for name in names:
        module, _, last = f"torchmetrics.{name}".rpartition(".")
        metrics[last] = getattr(importlib.import_module(module), last)(**options)
    collection = importlib.import_module("torchmetrics").MetricCollection(metrics)
    for _ in range(2):
        found.append(collection(*_batch(kind)))
    return found, collection.compute()
