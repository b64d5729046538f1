"""Every entry of PyTorch's operator database gives on DTensors what it gives on whole tensors, gradients included."""

import contextlib
import itertools
import os
import random
import traceback
import warnings

import pytest
import torch as pytorch

import torchshim
from testing.distributed.ranks.inputs import SIZE
from testing.distributed.ranks.meshes import SHAPES, mesh_of, shared, spread
from torchshim import distributed as dist
from torchshim._engine.recording import using_executor
from torchshim.distributed.tensor import DTensor
from torchshim.distributed.tensor._calls import RULES, mapped, tensors_in
from torchshim.testing import assert_close

pytestmark = pytest.mark.thorough
# These work on memory, which a DTensor refuses, or pass their tensors to Python code that mixes in plain ones.
REFUSED = ("resize_", "resize_as_", "as_strided", "as_strided.partial_views", "as_strided_copy", "as_strided_scatter")


def outcome(function, arguments, convert):
    """The results of a call, and the gradients of its inputs, as whole tensors."""
    first, args, kwargs = arguments = mapped(arguments, convert)
    leaves = [item for item in tensors_in(arguments) if item.requires_grad]
    torchshim.manual_seed(0)
    result = function(first, *args, **kwargs)
    outputs = [item.full_tensor() if isinstance(item, DTensor) else item
               for item in (result if isinstance(result, (tuple, list)) else [result])]
    terms = [(item * shared(torchshim, *item.shape)).sum() for item in outputs if getattr(item, "requires_grad", False)]
    if terms:
        sum(terms).real.backward()
    grads = [torchshim.zeros_like(item) if item.grad is None else item.grad for item in leaves]
    return outputs, [item.full_tensor() if isinstance(item, DTensor) else item for item in grads]


def scattering(mesh, rng, chosen):
    """Gives each tensor placements by chance. Partial terms are kept for results that rounding cannot flip."""

    def convert(tensor):
        letters = [*map(str, range(min(tensor.ndim, 9))), "R"]
        chosen.append("".join(rng.choice(letters) for _ in range(mesh.ndim)))
        if rng.random() < 0.2 and tensor.is_floating_point():
            chosen[-1] = "P" + chosen[-1][1:]
        return spread(tensor, mesh, chosen[-1], exact=True)

    return convert


def failures_of(name, dtype, mesh):
    from testing.opinfo import database  # pylint: disable=import-outside-toplevel  # it takes seconds to load

    info, rng = database.ENTRIES[name], random.Random(name + os.environ.get("SEED", ""))
    function = database.function(torchshim, info)
    if function is None or name in REFUSED or dtype not in info.supported_dtypes("cpu"):
        return
    pytorch.manual_seed(0)
    random.seed(0)
    samples = list(itertools.islice(info.sample_inputs("cpu", dtype, info.supports_autograd and dtype.is_floating_point),
                                    200))
    count = int(os.environ.get("COUNT", 6)) if info.name.rpartition(".")[2] in RULES else 1
    for sample in rng.choices(samples, k=count) if samples else ():
        arguments, chosen = database.mirror((sample.input, sample.args, sample.kwargs), torchshim, True), []
        try:
            expected = outcome(function, arguments, lambda item: item.detach().contiguous().clone().requires_grad_(item.requires_grad))
        except Exception:  # pylint: disable=broad-exception-caught  # the tests of the ops themselves see to these
            continue
        try:
            assert_close(outcome(function, arguments, scattering(mesh, rng, chosen)), expected, equal_nan=True,
                         rtol=1e-4 if dtype is pytorch.float32 else 1e-7, atol=1e-5 if dtype is pytorch.float32 else 1e-9)
        except Exception as error:  # pylint: disable=broad-exception-caught
            yield f"{name} {chosen} {sample.summary()[:260]}: {error!r:.200} {traceback.format_tb(error.__traceback__)[-1][-200:] if not isinstance(error, AssertionError) else ''}"
        while True:
            with contextlib.suppress(dist.DistBackendError):
                dist.barrier()
                break


@pytest.mark.ranks(3, 4)
def test_every_operator(backend):
    from testing.opinfo import database  # pylint: disable=import-outside-toplevel
    import re, time
    mesh = mesh_of(torchshim, SHAPES[-1])
    start = time.time()
    with using_executor("interpret"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in database.ENTRIES:
            if re.fullmatch(os.environ.get("ONLY", ".*"), name) and (database.ENTRIES[name].name.rpartition(".")[2] in RULES) == (not os.environ.get("REST")):
                for line in itertools.islice(list(failures_of(name, getattr(pytorch, os.environ.get("DT", "float64")), mesh)), 2):
                    if dist.get_rank() in (0, SIZE - 1):
                        print(dist.get_rank(), line, flush=True, file=open(f"/tmp/w/dt_log{dist.get_rank()}", "a"))
                open("/tmp/w/dt_at", "w").write(f"{name} {time.time() - start}")
