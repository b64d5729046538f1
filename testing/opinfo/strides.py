"""Compare the strides of results with PyTorch's, on the operator database's samples laid out in other orders.

    python -m testing.opinfo.strides              # every entry
    python -m testing.opinfo.strides cat 'linalg.*'
"""

import fnmatch
import random
import re
import sys
import warnings

import torch as pytorch

import torchshim
from testing.opinfo import checks, database
from torchshim._engine.runtime.policy import using_executor
from torchshim._engine.runtime.recorder import synchronize

# From a rank, the axes in the order of memory.
ORDERS = {"contiguous": lambda rank: [*range(rank)], "channels last": lambda rank: [0, *range(2, rank), 1],
          "reversed": lambda rank: [*range(rank)][::-1], "columns": lambda rank: [*range(rank - 2), rank - 1, rank - 2],
          "heads": lambda rank: [0, 2, 1, *range(3, rank)] if rank > 2 else [0, 1]}
# What ConstraintList.md names as differing, and reflected operators, which Python never calls on two tensors.
KNOWN = re.compile(
    r"fft\.i?[hr]?fft[2n]?|stft|kron|ldexp|(nan)?quantile|unique.*|unravel_index|__r(add|mul|and|x?or)__"
    r"|linalg\.(ldl.*|lstsq.*|matrix_power|tensorinv)|nn\.functional\.conv(_transpose)?3d")


def laid_out(item, torch, order):
    """A nest with its tensors copied into an order of memory."""
    if isinstance(item, torch.Tensor) and item.ndim > 1:
        axes = ORDERS[order](item.ndim)
        return item.permute(axes).contiguous().permute([axes.index(axis) for axis in range(item.ndim)])
    if isinstance(item, dict):
        return {key: laid_out(entry, torch, order) for key, entry in item.items()}
    return type(item)(laid_out(entry, torch, order) for entry in item) if type(item) in (list, tuple) else item


def outline(result, torch):
    """The shape of each tensor, and the strides that matter: those of the axes longer than one."""
    return [(tuple(item.shape), tuple(stride if size > 1 and item.numel() else None
                                      for size, stride in zip(item.shape, item.stride())))
            for item in checks.tensors_in(result, torch)]


def _outcome(torch, info, sample, order, every):
    first, args, kwargs = database.mirror((sample.input, sample.args, sample.kwargs), torch, False)
    first = laid_out(first, torch, order)
    args, kwargs = laid_out((args, kwargs), torch, order if every else "contiguous")
    return outline((first, args, kwargs), torch), outline(database.function(torch, info)(first, *args, **kwargs), torch)


def differences(name, limit=6):
    """(order, inputs, ours, PyTorch's) for each call of an entry whose results have other strides."""
    info = database.ENTRIES[name]
    dtype = next((item for item in (pytorch.float32, pytorch.int64, pytorch.complex64)
                  if item in info.supported_dtypes("cpu")), None)
    samples = list(info.sample_inputs("cpu", dtype)) if dtype and database.function(torchshim, info) else []
    samples = [sample for sample in samples if any(
        item.numel() and sum(size > 1 for size in item.shape) > 1
        for item in checks.tensors_in((sample.input, sample.args), pytorch))]
    found, seen = [], []
    with using_executor("interpret"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for number, sample in enumerate(random.Random(name).sample(samples, min(limit, len(samples)))):
            for order, every in ((order, every) for order in ORDERS for every in (True, False)):
                try:
                    inputs, expected = _outcome(pytorch, info, sample, order, every)
                except RuntimeError:  # a view that these strides do not allow
                    continue
                if (number, inputs) not in seen:
                    seen.append((number, inputs))
                    actual = _outcome(torchshim, info, sample, order, every)[1]
                    if actual != expected:
                        found.append((order, inputs, actual, expected))
        synchronize("the end of an entry")
    return found


def main():
    """Print the differences. The exit status is 1 if one is not known."""
    pytorch.set_num_threads(1)
    names = [name for name in database.ENTRIES if any(fnmatch.fnmatchcase(name, item) for item in sys.argv[1:] or "*")]
    differing = unknown = 0
    for name in names:
        found = differences(name)
        differing += bool(found)
        unknown += bool(found) and not KNOWN.fullmatch(name)
        for order, inputs, actual, expected in {item[0]: item for item in found}.values():
            print(f"{name} ({order}): {inputs} gives {actual}, not {[strides for _, strides in expected]}", flush=True)
    print(f"{len(names) - differing} of {len(names)} entries agree")
    return bool(unknown)


if __name__ == "__main__":
    sys.exit(main())
