"""Comparing torchshim with PyTorch. A test is a function of a torch-like module, which is run on both."""

import importlib
import warnings

import numpy as np
import pytest
import torch as pytorch

import torchshim

# (relative, absolute) by dtype. The 16-bit entries allow two roundings of the result.
TOLERANCES = {"float16": (2e-3, 1e-3), "bfloat16": (1.6e-2, 1e-2), "float32": (1e-4, 1e-5), "complex64": (1e-4, 1e-5),
              "float64": (1e-7, 1e-9), "complex128": (1e-7, 1e-9), "complex32": (2e-3, 1e-3)}


def submodule(torch, name):
    """`submodule(torch, "utils.data")` on either side."""
    return importlib.import_module(f"{torch.__name__}.{name}")


def to_numpy(tensor):
    """A copy of either side's tensor. It does not make a torchshim storage shared."""
    tensor = tensor.detach().to_dense()
    if isinstance(tensor, pytorch.Tensor):
        tensor = tensor.resolve_conj().resolve_neg()
    tensor = tensor.cfloat() if "complex32" in str(tensor.dtype) else tensor
    return (tensor.float() if "bfloat16" in str(tensor.dtype) else tensor.clone()).cpu().numpy()


def assert_same(actual, expected, tolerance=None, where="result"):
    """Compare a torchshim result with PyTorch's: nesting, shapes, dtypes, `requires_grad` and values."""
    if isinstance(expected, pytorch.Tensor):
        assert isinstance(actual, torchshim.Tensor), f"{where} is a {type(actual).__name__}, not a Tensor"
        ours, theirs = ((tuple(item.shape), str(item.dtype), item.requires_grad) for item in (actual, expected))
        assert ours == theirs, f"{where} has (shape, dtype, requires_grad) {ours}, but PyTorch's has {theirs}"
        limits = TOLERANCES.get(str(expected.dtype).removeprefix("torch."))
        if limits is None:
            np.testing.assert_array_equal(to_numpy(actual), to_numpy(expected), err_msg=where)
        else:
            np.testing.assert_allclose(to_numpy(actual), to_numpy(expected), *(tolerance or limits), err_msg=where)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected), f"{where} has keys {list(actual)}, not {list(expected)}"
        for key, item in expected.items():
            assert_same(actual[key], item, tolerance, f"{where}[{key!r}]")
    elif isinstance(expected, (tuple, list)):
        assert isinstance(actual, (tuple, list)) and len(actual) == len(expected), f"{where}: {actual} != {expected}"
        for position, (ours, theirs) in enumerate(zip(actual, expected)):
            assert_same(ours, theirs, tolerance, f"{where}[{position}]")
    elif isinstance(expected, (float, complex, np.ndarray)):
        assert isinstance(actual, type(expected)), f"{where}: {actual!r} != {expected!r}"
        np.testing.assert_allclose(actual, expected, *(tolerance or TOLERANCES["float32"]), err_msg=where)
    elif type(expected).__module__.partition(".")[0] == "torch":  # a dtype, a device and the like
        assert repr(actual) == repr(expected), f"{where}: {actual!r} != {expected!r}"
    else:
        assert actual == expected and isinstance(actual, bool) == isinstance(expected, bool), (
            f"{where}: {actual!r} != {expected!r}")


def _run(program, torch):
    torch.manual_seed(0)
    with warnings.catch_warnings():
        if torch is pytorch:
            warnings.simplefilter("ignore")
        return program(torch)


def agree(program, tolerance=None):
    """`program(torch)` gives the same on both sides, from the same seed. `tolerance` is (relative, absolute)."""
    assert_same(_run(program, torchshim), _run(program, pytorch), tolerance)


def agree_on(device, program, tolerance=None):
    """`program(torch, device)` gives on one of torchshim's devices what it gives on PyTorch's CPU."""
    agree(lambda torch: program(torch, "cpu" if torch is pytorch else device), tolerance)


def agree_with_gradients(function, *shapes, dtype="float32", tolerance=None):
    """`function(torch, *inputs)` agrees on normal inputs of these shapes, and so do the gradients of the inputs."""

    def program(torch):
        inputs = [torch.randn(shape, dtype=getattr(torch, dtype), requires_grad=True) for shape in shapes]
        result = function(torch, *inputs)
        for output in result if isinstance(result, (tuple, list)) else [result]:
            if output.requires_grad:
                output.backward(torch.randn(output.shape, dtype=output.dtype), retain_graph=True)
        return result, [item.grad for item in inputs]

    agree(program, tolerance)


def fail_alike(program, match=None):
    """`program(torch)` raises on PyTorch, and the same built-in type on torchshim by the time its result is read."""
    with pytest.raises(Exception) as expected:
        _run(program, pytorch)
    with pytest.raises(next(kind for kind in expected.type.__mro__ if kind.__module__ == "builtins"), match=match):
        result = _run(program, torchshim)
        for item in result if isinstance(result, (tuple, list)) else [result]:
            if isinstance(item, torchshim.Tensor):
                item.tolist()
