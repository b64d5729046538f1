"""Differentiation: backward passes, custom functions and the switches around them."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.autograd import forward_ad, functional, graph
from torchshim.autograd._passes import backward, grad
from torchshim.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from torchshim.autograd.function import Function
from torchshim.autograd.grad_mode import (enable_grad, inference_mode, is_multithreading_enabled, no_grad,
                                          set_grad_enabled, set_multithreading_enabled)
from torchshim.autograd.gradcheck import gradcheck, gradgradcheck
from torchshim.autograd.profiler import _disable_profiler, _profiler_enabled, kineto_available
from torchshim.autograd.profiler_util import DeviceType, ProfilerActivity
from torchshim.autograd.variable import Variable
from torchshim.overrides import handle_torch_function, has_torch_function, is_tensor_like

__all__ = ["DeviceType", "Function", "ProfilerActivity", "Variable", "backward", "detect_anomaly", "enable_grad",
           "forward_ad", "functional", "grad", "gradcheck", "gradgradcheck", "graph", "handle_torch_function",
           "has_torch_function", "inference_mode", "is_multithreading_enabled", "is_tensor_like", "kineto_available",
           "no_grad", "set_detect_anomaly", "set_grad_enabled", "set_multithreading_enabled"]

_common("torch.autograd", "The nodes behind `grad_fn` are torchshim's own: one node may stand for several of "
        "PyTorch's, its name may differ, and it has no `_saved_*` attributes.")

_populate(globals())
