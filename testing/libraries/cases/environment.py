"""What a worker has around it."""

import importlib.metadata

import huggingface_hub  # pylint: disable=import-error  # it is in the libraries' environment
import torch

# Configurations, tokenizers and safetensors weights, without the copies for other frameworks.
MODEL_FILES = {"allow_patterns": ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"], "ignore_patterns": ["*/*"]}


def versions(*names):
    return {"torch": str(torch.__version__), **{name: importlib.metadata.version(name) for name in names}}


def download(model):
    """(folder, None), or (None, why there is none)."""
    try:
        return huggingface_hub.snapshot_download(model, **MODEL_FILES), None
    except OSError as error:  # no network, or a refusal
        return None, type(error).__name__
