"""Profiling through JAX's profiler."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.autograd.profiler import kineto_available, record_function
from torchshim.autograd.profiler_util import DeviceType
from torchshim.profiler.profiler import (ProfilerAction, ProfilerActivity, profile, schedule, supported_activities,
                                         tensorboard_trace_handler)

__all__ = ["DeviceType", "ProfilerAction", "ProfilerActivity", "kineto_available", "profile", "record_function",
           "schedule", "supported_activities", "tensorboard_trace_handler"]

_common("torch.profiler",
        "There are no `aten::` events. `call::NAME` is the time to record a call, `engine::run` is where recorded "
        "work runs, `numpy::NAME` is an interpreted kernel, and `xla::NAME` is a compiled one, which may fuse "
        "operations of the forward pass, the backward pass and the update.",
        "Pending work runs when a recording starts and when it stops. An event's stack is its one calling line.")

_populate(globals())
