"""Entries of PyTorch's operator database give on DTensors what they give on whole tensors, gradients included."""

import importlib
import itertools
import random
import warnings

import pytest
import torch as pytorch

import torchshim
from testing.distributed.ranks.inputs import SIZE
from testing.distributed.ranks.meshes import SHAPES, mesh_of, on_one_transport, on_ranks, shared, spread
from torchshim._engine.runtime.policy import using_executor
from torchshim.distributed.tensor import DTensor
from torchshim.distributed.tensor._calls import RULES, mapped, tensors_in
from torchshim.testing import assert_close

# These change or read a tensor's memory beyond its elements, which a DTensor refuses.
REFUSED = ("resize_", "resize_as_", "as_strided", "as_strided_copy", "as_strided_scatter")


def whole(item):
    if isinstance(item, (tuple, list)):
        return list(map(whole, item))
    return item.full_tensor() if isinstance(item, DTensor) else item


def outcome(function, arguments, convert):
    """The results of a call, and the gradients of its inputs, as whole tensors."""
    first, args, kwargs = arguments = mapped(arguments, convert)
    leaves = [item for item in tensors_in(arguments) if item.requires_grad]
    torchshim.manual_seed(0)
    result = function(first, *args, **kwargs)
    outputs = list(map(whole, result if isinstance(result, (tuple, list)) else [result]))
    terms = [(item * shared(torchshim, *item.shape)).sum() for item in outputs if getattr(item, "requires_grad", False)]
    if terms:
        sum(terms).real.backward()
    return outputs, [whole(torchshim.zeros_like(item) if item.grad is None else item.grad) for item in leaves]


def plain_copy(tensor):
    return tensor.detach().contiguous().clone().requires_grad_(tensor.requires_grad)


def compare(function, arguments, mesh, rng):
    """Compare one sample, whose tensors get their placements by chance. Returns whether whole tensors take it."""
    chosen = []

    def scattered(tensor):
        letters = [*map(str, range(min(tensor.ndim, 9))), "R"] * 2 + ["P"] * tensor.is_floating_point()
        chosen.append("".join(rng.choices(letters, k=mesh.ndim)))
        return spread(tensor, mesh, chosen[-1], exact=True)

    try:
        expected = outcome(function, arguments, plain_copy)
    except (RuntimeError, TypeError):  # the tests of the ops themselves see to these
        return False
    assert_close(outcome(function, arguments, scattered), expected, equal_nan=True,
                 msg=lambda text: f"with the placements {chosen}: {text}")
    return True


def compare_entry(name, mesh, count):
    """Compare some samples of an entry, and return how many."""
    database = importlib.import_module("testing.opinfo.database")  # it takes seconds to load
    info, rng = database.ENTRIES[name], random.Random(f"{name} {SIZE}")
    function, known = database.function(torchshim, info), info.supported_dtypes("cpu")
    dtype = next((item for item in (pytorch.float64, pytorch.int64) if item in known), None)
    if function is None or dtype is None or info.name in REFUSED:
        return 0
    pytorch.manual_seed(0)
    random.seed(0)
    source = info.sample_inputs("cpu", dtype, info.supports_autograd and dtype.is_floating_point)
    samples = [(sample.input, sample.args, sample.kwargs) for sample in itertools.islice(source, 100)]
    return sum(compare(function, database.mirror(sample, torchshim, True), mesh, rng)
               for sample in rng.choices(samples, k=count if samples else 0))


@on_ranks(thorough=(3, 4))
@on_one_transport
@pytest.mark.parametrize("ruled", [True, False], ids=["with a rule", "gathering"])
def test_operators_give_what_they_give_on_whole_tensors(ruled):
    entries = importlib.import_module("testing.opinfo.database").ENTRIES
    mesh, compared = mesh_of(torchshim, SHAPES[-1]), 0
    with using_executor("interpret"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, info in entries.items():
            try:
                if (info.name.rpartition(".")[2] in RULES) == ruled:
                    compared += compare_entry(name, mesh, 2 if ruled else 1)
            except Exception as error:
                error.add_note(f"in the entry {name}")
                raise
    assert compared > 100
