"""OneFlow's records on several ranks."""

import pytest

import torchshim as flow
from testing.distributed.ranks.inputs import RANK
from testing.distributed.ranks.meshes import on_one_transport, on_ranks
from testing.ofrecord import IDS, SAMPLE
from torchshim import distributed as dist, nn

pytestmark = on_one_transport
S0, B = flow.sbp.split(0), flow.sbp.broadcast


def ids(batch):
    return nn.OFRecordRawDecoder("id", (), flow.int64)(batch)


def everyones(value):
    dist.all_gather_object(found := [None] * dist.get_world_size(), value)
    return found


@on_ranks(2)
def test_local_batches_come_from_each_ranks_own_parts():
    assert ids(nn.OFRecordReader(SAMPLE, 6, 4)()).tolist() == [[0, 1, 2, 10, 11, 0], [20, 21, 30] * 2][RANK]
    with pytest.raises(ValueError, match="2 ranks need part files of their own"):
        nn.OFRecordReader(SAMPLE)
    assert ids(nn.OFRecordReader(SAMPLE, 3, 3)()).tolist() == [[0, 1, 2], [20, 21, 20]][RANK]
    reader = nn.OFRecordReader(SAMPLE, 40, 4, shuffle_after_epoch=True, random_seed=RANK)
    starts = [item for item in ids(reader()).tolist() if item % 10 == 0]
    dealt = [sorted(sum(everyones(starts[2 * epoch:][:2]), [])) for epoch in range(6)]
    assert dealt == [[0, 10, 20, 30]] * 6 and len(set(starts)) == 4


@on_ranks(2)
def test_global_batches():
    both, last = flow.placement.all("cpu"), flow.placement("cpu", [1])
    found = ids(nn.OFRecordReader(SAMPLE, 5, 4, placement=both, sbp=S0)())
    assert (found.sbp, found.tolist()) == ((S0,), [0, 1, 2, 20, 21])
    found = ids(nn.OFRecordReader(SAMPLE, 8, 4, placement=last, sbp=B)())
    assert (found.to_local().tolist(), found.tolist()) == (IDS * RANK, IDS)
    with pytest.raises(ValueError, match=r"split\(0\) or broadcast"):
        nn.OFRecordReader(SAMPLE, 8, 4, placement=both, sbp=flow.sbp.partial_sum)


class Loader(nn.Module):
    """The usual training pipeline."""

    def __init__(self, **where):
        super().__init__()
        self.reader, self.flip = nn.OFRecordReader(SAMPLE, 4, 4, random_shuffle=True, **where), nn.CoinFlip(4, **where)
        self.decoder, self.resize = nn.OFRecordImageDecoderRandomCrop("encoded"), nn.image.Resize([3, 2])
        self.normalize = nn.CropMirrorNormalize(mean=[128], std=[64])

    def forward(self):
        records = self.reader()
        return self.normalize(self.resize(self.decoder(records))[0], self.flip()), ids(records)


@on_ranks(2, thorough=(4,))
def test_replicas_draw_alike_whatever_their_seeds():
    flow.manual_seed(RANK)
    grid = [[0, 1], [2, 3]] if dist.get_world_size() == 4 else [[0, 1]]
    loader = Loader(placement=flow.placement("cpu", grid), sbp=(S0, B))
    pieces = everyones([item.to_local().tolist() for _ in range(2) for item in loader()])
    assert pieces[0] == pieces[1] and pieces[-2] == pieces[-1] and (pieces[0] != pieces[-1]) == (len(grid) == 2)


@on_ranks(2)
def test_a_graph_with_stages_trains_on_records():
    first, second = flow.placement("cpu", [0]), flow.placement("cpu", [1])

    class Training(nn.Graph):
        def __init__(self):
            super().__init__()
            self.loader, self.hidden = Loader(placement=first, sbp=S0), nn.Linear(18, 5).to_global(first, B)
            self.head = nn.Linear(5, 31).to_global(second, B)
            for stage, module in enumerate((self.hidden, self.head)):
                module.to(nn.graph.GraphModule).set_stage(stage)
            self.config.set_gradient_accumulation_steps(2)
            self.add_optimizer(flow.optim.Adam([*self.hidden.parameters(), *self.head.parameters()], 0.1))

        def build(self):  # pylint: disable=arguments-differ
            pictures, labels = self.loader()
            scores = self.head(self.hidden(flow.amp_white_identity(pictures).flatten(1)).to_global(second, B))
            (loss := nn.functional.cross_entropy(scores, labels.to_global(second, B))).backward()
            return loss

    flow.manual_seed(0)
    graph = Training()
    losses = [graph().mean().item() for _ in range(12)]
    assert sum(losses[-3:]) < sum(losses[:3])
