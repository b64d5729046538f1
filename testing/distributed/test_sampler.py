"""DistributedSampler shards as PyTorch's does."""

import itertools

from testing.oracle import agree, fail_alike, submodule


def test_shards():
    def program(torch):
        found = []
        for length, size, shuffle, drop_last in itertools.product((0, 1, 7, 12), (1, 3, 4), *[(False, True)] * 2):
            for rank in range(size):
                sampler = submodule(torch, "utils.data.distributed").DistributedSampler(
                    range(length), size, rank, shuffle, 5, drop_last)
                first = list(sampler)
                sampler.set_epoch(3)
                found.append((first, list(sampler), len(sampler), sampler.total_size))
        return found

    agree(program)


def test_it_needs_a_valid_rank_or_a_job():
    fail_alike(lambda torch: submodule(torch, "utils.data").DistributedSampler(range(4), 2, 2), match="Invalid rank")
    fail_alike(lambda torch: submodule(torch, "utils.data").DistributedSampler(range(4)), match="init_process_group")
