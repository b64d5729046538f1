"""Immutable values, the pending graph, and the back ends that run it. It knows no op and no Tensor.

The layers above `_ops` may use only what is shown here.
"""

from torchshim._engine.backends.registry import (accelerator, accelerator_count, accelerators_started, backend_of,
                                                 may_have_accelerators, name_of)
from torchshim._engine.backends.xla.clients import core_count, keep_to_gpu, require_xla, xla_usable
from torchshim._engine.backends.xla.exchange import copy_of_dlpack, device_holding, is_jax_array
from torchshim._engine.backends.xla.private import coordinator, link_to
from torchshim._engine.backends.xla.teams import AXIS, Exchange, Team
from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.values import (CPU, META, Failure, Later, NeedsLoop, OutOfMemoryError, Shape, Spec, Value,
                                         number, on_host, spec_of)
from torchshim._engine.runtime import profiling, report
from torchshim._engine.runtime.collectives import Collective, resized
from torchshim._engine.runtime.joining import move_accelerator
from torchshim._engine.runtime.policy import same_bits
from torchshim._engine.runtime.process import quiet_fork
from torchshim._engine.runtime.recorder import (at_once, capturing, flush, flush_checks, lock, settle, switch,
                                                synchronize)
from torchshim._engine.runtime.steps import begin_step, begin_update, end_update
from torchshim._engine.runtime.switches import InForce
from torchshim._engine.runtime.transfers import to_host, to_jax, transfer, vouch_for
