"""kornia and torchaudio. A call is given as source text, since its arguments are tensors."""

import importlib
from unittest import mock

import torch


def _with_gradient(call, shape, dtype, scope):
    """The call's result for `x`, which is uniform in [0, 1), and the gradient of `x`."""
    torch.set_default_dtype(getattr(torch, dtype))  # windows and kernels are made in it
    try:
        given = torch.rand(shape, requires_grad=True)
        result = eval(call, {"torch": torch, "x": given, **scope})  # pylint: disable=eval-used
        first = result[0] if isinstance(result, (tuple, list)) else result
        if first.requires_grad:
            first = torch.view_as_real(first) if first.is_complex() else first
            (first * torch.rand(first.shape)).sum().backward()
        return result, given.grad
    finally:
        torch.set_default_dtype(torch.float32)


def on_images(call, dtype):
    scope = {**vars(importlib.import_module("kornia")), "y": torch.randint(3, (2, 16, 16))}
    return _with_gradient(call, (2, 3, 16, 16), dtype, scope)


def on_sounds(call, dtype):
    torchaudio = importlib.import_module("torchaudio")
    filtering = torchaudio.functional.filtering
    loop = filtering._lfilter_core_loop
    # The Python form of that loop, which PyTorch's side runs, overwrites an input that the backward pass needs.
    with mock.patch.object(filtering, "_lfilter_core_loop", lambda waves, *rest: loop(waves.clone(), *rest)):
        return _with_gradient(f"(lambda x: {call})(x - 0.5)", (2, 600), dtype,
                              {"T": torchaudio.transforms, "F": torchaudio.functional, "torchaudio": torchaudio})
