"""Sends parts of more than 2 GiB through the host transport of two ranks. Together they need 9 GB of memory."""

import numpy as np

from torchshim import distributed as dist

COUNT = (1 << 29) + 1001  # of four bytes each
MARKED = np.linspace(0, COUNT - 1, 41).astype(np.int64)


def parts(count, rank):
    """Rows that are zeros, which take no memory, but for some marks."""
    rows = np.zeros((count, COUNT), np.int32)
    rows[:, MARKED] = marks(count, rank)
    return rows


def marks(count, rank):
    return (1 + np.arange(count * MARKED.size).reshape(count, -1)) * 1000 ** rank


def check(what, function, expected):
    rows = dist.group.WORLD._compute(what, function).view(np.int32).reshape(-1, COUNT)
    np.testing.assert_array_equal(rows[:, MARKED], np.reshape(expected, (len(rows), -1)))
    assert np.count_nonzero(rows) == np.size(expected)
    print(f"{what} is right on rank {dist.get_rank()}", flush=True)


def main():
    dist.init_process_group("mpi")
    rank = dist.get_rank()
    one, two = parts(1, rank)[0], parts(2, rank)
    check("all_gather", lambda host: host.all_gather(one.view(np.uint8)), [marks(1, 0), marks(1, 1)])
    check("all_to_all", lambda host: host.all_to_all(list(two.view(np.uint8)), np.full((2, 2), one.nbytes))[1 - rank],
          marks(2, 1 - rank)[rank])
    check("reduce_scatter", lambda host: host.reduce_scatter(two.reshape(-1), "SUM"), (marks(2, 0) + marks(2, 1))[rank])
    check("all_reduce", lambda host: host.all_reduce(one, "SUM"), marks(1, 0) + marks(1, 1))
    check("broadcast", lambda host: host.broadcast(one.view(np.uint8), 1), marks(1, 1))


if __name__ == "__main__":
    main()
