"""Print the cost of single calls on small tensors, on PyTorch and on torchshim in turn, in one process.

    python calls.py             # every call
    python calls.py add conv    # those with one of these words in their names

A figure is the least of several rounds. Speed is PyTorch's time over torchshim's. What a round has recorded is run
within it.
"""

import itertools
import sys
import time

import numpy as np
import torch as pytorch

import torchshim

ROUNDS = 7


def known_shapes(torch):
    """Calls that have been made before, by name."""
    x, y, one = torch.randn(8, 16), torch.randn(8, 16), torch.randn(())
    weight, layer = torch.randn(8, 16, requires_grad=True), torch.nn.Linear(16, 16).requires_grad_(False)
    identity, array, index = torch.nn.Identity(), np.zeros(16, np.float32), torch.tensor([0, 3])
    return {
        "add": lambda: x + y,
        "multiply by a number": lambda: x * 0.5,
        "add in place": lambda: y.add_(x),
        "relu": x.relu,
        "sum": x.sum,
        "three ops and backward": lambda: (weight * x).relu().sum().backward(),
        "module": lambda: identity(x),
        "linear module": lambda: layer(x),
        "view": lambda: x.view(4, -1),
        "transpose": lambda: x.transpose(0, 1),
        "split": lambda: x.split(4, 1),
        "index by a number": lambda: x[1],
        "index by slices": lambda: x[1:3, :4],
        "index by a tensor": lambda: x[index],
        "cat": lambda: torch.cat([x, y]),
        "item": one.item,
        "from_numpy": lambda: torch.from_numpy(array),
        "tensor": lambda: torch.tensor([1.0, 2.0]),
        "zeros": lambda: torch.zeros(4, 4),
    }


def new_shapes(torch):
    """Calls that meet another shape each time, by name. The making of their inputs counts too."""
    functional, sizes = torch.nn.functional, itertools.product(range(2, 1000), range(5, 25))
    filters, weight, data = torch.randn(4, 3, 3, 3), torch.randn(8, 4, requires_grad=True), np.ones(1 << 20, np.float32)

    def fresh(*tail):
        shape = (*next(sizes), *tail)
        return torch.from_numpy(data[:shape[0] * shape[1] * (tail[0] if tail else 1)].reshape(shape))

    return {
        "new shape: add": lambda: fresh() + 1,
        "new shape: conv": lambda: functional.conv2d(fresh(3).permute(2, 0, 1)[:, :8], filters, padding=1),
        "new shape: softmax": lambda: fresh().softmax(-1),
        "new shape: linear and backward": lambda: functional.linear(fresh(4), weight).sum().backward(),
    }


def seconds(torch, call, count):
    """The time of one call."""
    start = time.perf_counter()
    for _ in range(count):
        call()
    torch.cpu.synchronize()
    return (time.perf_counter() - start) / count


def main():
    """Print the table."""
    print(f"{'call':32}{'PyTorch µs':>12}{'torchshim µs':>14}{'speed':>8}")
    for calls, count in ((known_shapes, 500), (new_shapes, 20)):
        theirs, ours = calls(pytorch), calls(torchshim)
        for name in (name for name in theirs if any(word in name for word in sys.argv[1:] or [""])):
            rounds = [(seconds(pytorch, theirs[name], count), seconds(torchshim, ours[name], count))
                      for _ in range(ROUNDS)]
            reference, own = map(min, zip(*rounds))
            print(f"{name:32}{1e6 * reference:12.2f}{1e6 * own:14.2f}{reference / own:8.2f}")


if __name__ == "__main__":
    main()
