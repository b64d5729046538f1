"""A DataPipe that several ranks read."""

from testing.distributed.ranks.inputs import RANK
from testing.oracle import agree, submodule


def test_ranks_shuffle_alike_and_keep_their_own_shares():
    def program(torch):
        torch.manual_seed(RANK)
        pipe = submodule(torch, "utils.data.datapipes.iter").IterableWrapper(range(13)).shuffle().sharding_filter()
        return list(torch.utils.data.DataLoader(pipe, 2))

    agree(program)
