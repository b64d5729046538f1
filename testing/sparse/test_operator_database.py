"""The sparse samples of PyTorch's operator database, as dense values and layouts."""

import contextlib
import warnings

import pytest
import torch as pytorch
from torch.testing._internal.common_methods_invocations import op_db

import torchshim
from testing.opinfo.database import full_name, lookup
from testing.oracle import assert_same, to_numpy

LAYOUTS = {"coo": pytorch.sparse_coo, "csr": pytorch.sparse_csr, "csc": pytorch.sparse_csc}
# torch.masked takes only dense tensors, and random values are compared elsewhere.
ENTRIES = [(info, name) for info in op_db for name, layout in LAYOUTS.items()
           if info.supports_sparse_layout(layout) and not info.name.startswith(("masked", "randn"))]
ENTRIES += [(info, None) for info in op_db if "sparse" in info.name]


def ours(item):
    """An argument of a sample for torchshim."""
    if isinstance(item, (list, tuple)):
        return type(item)(map(ours, item))
    if isinstance(item, dict):
        return {key: ours(entry) for key, entry in item.items()}
    if isinstance(item, (pytorch.dtype, pytorch.layout)):
        return getattr(torchshim, str(item).removeprefix("torch."))
    if not isinstance(item, pytorch.Tensor):
        return str(item) if isinstance(item, pytorch.device) else item
    if item.layout is pytorch.strided:
        return torchshim.tensor(to_numpy(item)).to(ours(item.dtype))
    return rebuilt(item)


def rebuilt(item):
    """A sparse tensor with the same entries."""
    if item.is_sparse:
        return torchshim.sparse_coo_tensor(ours(item._indices()), ours(item._values()), item.shape,
                                           is_coalesced=item.is_coalesced())
    parts = (item.crow_indices(), item.col_indices()) if item.is_sparse_csr else (
        item.ccol_indices(), item.row_indices())
    return torchshim.sparse_compressed_tensor(*ours(parts), ours(item.values()), item.shape, layout=ours(item.layout))


def samples(info, name, dtype):
    """Those for a layout, or else the dense ones. PyTorch cannot make all of them."""
    found = []
    with contextlib.suppress(IndexError, RuntimeError):
        found.extend(info.sample_inputs_sparse(LAYOUTS[name], "cpu", dtype) if name else ())
    return found or list(info.sample_inputs("cpu", dtype))


def compare(info, name, dtype, most):
    """Returns how many samples PyTorch took."""
    count = 0
    pytorch.manual_seed(0)
    for sample in (found := samples(info, name, dtype))[::max(len(found) // most, 1)]:
        first = sample.input
        if "sparse_b" in str(sample.kwargs.get("layout")):
            continue
        try:
            first = first.to_sparse(layout=LAYOUTS[name]) if name and first.layout is pytorch.strided else first
            expected = info.op(first, *sample.args, **sample.kwargs)
            dense = expected.to_dense()
        except (IndexError, RuntimeError):
            continue
        actual = lookup(torchshim, info.name)(ours(first), *ours(sample.args), **ours(sample.kwargs))
        assert_same([actual.layout, actual.to_dense()], [expected.layout, dense],
                    where=f"{name} {dtype} {tuple(first.shape)} {sample.kwargs}")
        count += 1
    return count


@pytest.mark.parametrize("dtypes, most", [
    ([pytorch.float32], 4),
    pytest.param([pytorch.float32, pytorch.float64, pytorch.int64, pytorch.bool, pytorch.complex64], 1000,
                 marks=pytest.mark.thorough)], ids=["slice", "all"])
@pytest.mark.parametrize("operator", [
    pytest.param(name, marks=[pytest.mark.thorough] * (name == "mul"))  # PyTorch takes seconds to make its samples
    for name in sorted({full_name(info) for info, _ in ENTRIES})])
def test_sparse_samples_agree(operator, dtypes, most):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert sum(compare(info, name, dtype, most) for info, name in ENTRIES if full_name(info) == operator
                   for dtype in dtypes if dtype in info.supported_dtypes("cpu"))
