"""Which shards each family of ops keeps. `test_dtensor_operators.py` has the values of every op."""

import copy

import pytest

import torchshim as torch
from testing.distributed.ranks.inputs import SIZE
from testing.distributed.ranks.meshes import gathered, mesh_of, on_one_transport, on_ranks, shared, spread
from torchshim.nn import functional
from torchshim.testing import assert_close

pytestmark = on_one_transport
IDS = torch.tensor([[4, 0, 5], [1, 1, 3], [2, 5, 0]])
LABELS = torch.tensor([4, 1, -100, 0, 5])
MATRIX, CUBE, HEADS = (5, 6), (5, 6, 4), (3, 6, 5, 2)
# A function, then the shape or value and the placement of each operand, then the placement of the result.
KEPT = {
    "broadcast": (lambda x, y: x * y + 1, MATRIX, "0", (6,), "R", "S(0)"),
    "partial sums": (lambda x, y, z: (x - y) * z / 2, MATRIX, "P", MATRIX, "P", (6,), "R", "P(sum)"),
    "partial plus a number": (lambda x: x + 1, MATRIX, "P", "R"),
    "batched product": (torch.matmul, CUBE, "1", (4, 3), "R", "S(1)"),
    "row-wise linear": (functional.linear, CUBE, "2", (3, 4), "1", (3,), "R", "P(sum)"),
    "einsum": (lambda x, y: torch.einsum("...ij,kj", x, y), CUBE, "R", (3, 4), "0", "S(2)"),
    "convolution": (functional.conv1d, CUBE, "0", (3, 6, 2), "R", (3,), "R", "S(0)"),
    "sum": (lambda x: x.sum(0), MATRIX, "0", "P(sum)"),
    "mean": (lambda x: x.mean(), MATRIX, "0", "P(avg)"),
    "maximum with ties": (lambda x: x.round().amax(0), MATRIX, "0", "R"),
    "tied gradient": (lambda x: (x - x.detach()).max(), MATRIX, "0", "R"),
    "norm and deviation": (lambda x: x.norm(dim=0) + x.std(0) + x.logsumexp(0), MATRIX, "0", "R"),
    "heads": (lambda x: x.t().reshape(5, 6, 2).transpose(0, 1), (12, 5), "0", "S(0)"),
    "flattened rows": (lambda x: x.view(30, 4), CUBE, "1", "_S(0, 5)"),
    "there and back": (lambda x: x.view(30, 4).sin().view(CUBE), CUBE, "1", "S(1)"),
    "slices": (lambda x: torch.cat([x[:, None, 1:, 0], x[..., :2, 1].unsqueeze(1)], 2), CUBE, "0", "S(0)"),
    "rows of a table": (lambda ids, x: functional.embedding(ids, x, 5), IDS, "R", (6, 2), "0", "P(sum)"),
    "softmax": (lambda x: x.softmax(1), MATRIX, "1", "S(1)"),
    "layer norm": (lambda x, w: functional.layer_norm(x, (6,), w), MATRIX, "1", (6,), "R", "S(1)"),
    "grouped attention": (lambda q, k: functional.scaled_dot_product_attention(q, k, k, enable_gqa=True),
                          (1, 12, 5, 2), "1", (1, 6, 5, 2), "1", "S(1)"),
    "attention with dropout": (lambda x: functional.scaled_dot_product_attention(x, x, x, None, 0.5, True),
                               HEADS, "1", "S(1)"),
    "squared error": (functional.mse_loss, MATRIX, "0", MATRIX, "0", "P(avg)"),
    "samples' cross entropy": (functional.cross_entropy, MATRIX, "0", LABELS, "0", "P(avg)"),
    "classes' cross entropy": (lambda x, y: functional.cross_entropy(x, y, label_smoothing=0.1),
                               MATRIX, "1", LABELS, "R", "R"),
}
GATHERED = {"cumsum": (lambda x: x.cumsum(0), MATRIX, "0", "R"), "pinv": (torch.linalg.pinv, MATRIX, "0", "R")}


def compare(function, *description):
    """Check a call's values and gradients against those of whole tensors, and the placement of its result."""
    mesh = mesh_of(torch)
    plain = [item if torch.is_tensor(item) else shared(torch, *item, salt=place).requires_grad_()
             for place, item in enumerate(description[:-1:2])]
    sharded, found = [spread(item, mesh, text) for item, text in zip(plain, description[1::2])], []
    for operands in (plain, sharded):
        torch.manual_seed(0)
        result = function(*operands)
        result.sin().sum().backward()
        found.append([result.tolist(), *(item.grad.tolist() for item in operands if item.requires_grad)])
    assert_close(found[1], found[0])
    assert str(result.placements[0]) == description[-1]


@pytest.fixture(autouse=True)
def _fresh_report():
    gathered()


@on_ranks(2, thorough=(3,))
@pytest.mark.parametrize("name", KEPT)
def test_shards_are_kept(name):
    compare(*KEPT[name])
    assert not gathered()


@on_ranks(2)
@pytest.mark.parametrize("name", GATHERED)
def test_any_other_op_gathers_and_says_so(name):
    compare(*GATHERED[name])
    assert gathered() == [name]


def write_around(x, y):
    """In-place ops, through views that keep the shards and views that cannot."""
    x, y = x.clone(), y.clone()
    row, column, flat = x[1], x[:, 2], x.view(-1)
    row.mul_(2)
    x[:, 1] = y[:, 0]
    x += y
    flat[::4] = 7
    column += row.sum()
    x[x > 1] = 0.5
    x.t().reshape(-1).zero_()  # a copy
    x.diagonal().neg_()
    x.data[3].add_(1)
    y.mul_(x).exp_().t_()
    return x + y.t() + row + flat.view(x.shape)


@on_ranks(2, thorough=(3,))
@pytest.mark.parametrize("texts", ["00", "1P", "P0", "R1"])
def test_writes_reach_the_tensor_and_all_its_views(texts):
    mesh, found = mesh_of(torch), []
    plain = [shared(torch, *MATRIX, salt=salt).requires_grad_() for salt in range(2)]
    for operands in (plain, [spread(item, mesh, text) for item, text in zip(plain, texts)]):
        result = write_around(*operands)
        result.sin().sum().backward()
        found.append([result.tolist(), *(item.grad.tolist() for item in operands)])
    assert_close(found[1], found[0])


@on_ranks(thorough=(2, 3))
@pytest.mark.parametrize("autocast", [False, True])
def test_stock_layers_run_on_a_split_batch_as_on_a_whole_one(autocast):
    nn, everybody = torch.nn, torch.placement.all("cpu")
    torch.manual_seed(0)
    plain = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2),
                          nn.Dropout2d(0.25), nn.GroupNorm(2, 4), nn.Flatten(2),
                          nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), nn.Flatten(), nn.Linear(16, 3))
    sharded, found = copy.deepcopy(plain).to_global(everybody, torch.sbp.broadcast), []
    for model, where in ((plain, {}), (sharded, {"placement": everybody, "sbp": torch.sbp.split(0)})):
        torch.manual_seed(1)
        with torch.autocast("cpu", enabled=autocast):
            scores = model(torch.randn(2 * SIZE + 1, 2, 4, 4, **where))
            loss = functional.cross_entropy(scores, torch.randint(3, (2 * SIZE + 1,), **where))
        loss.backward()
        found.append((scores.dtype, loss.dtype, loss.item(), [item.tolist() for item in model.buffers()],
                      [] if autocast else [item.grad.tolist() for item in model.parameters()]))
    assert found[0][:2] == found[1][:2] and not gathered()
    assert_close(found[0][2:], found[1][2:], rtol=1.6e-2 if autocast else 1e-4, atol=1e-2 if autocast else 1e-5)


@on_ranks(2)
def test_a_bad_index_raises_on_every_rank():
    mesh = mesh_of(torch)
    table, ids = spread(shared(torch, 4, 4), mesh, "0"), spread(torch.tensor([0, 1, 2, 4]), mesh, "R")
    for call in (lambda: functional.embedding(ids, table), lambda: functional.cross_entropy(table.t(), ids)):
        with pytest.raises(IndexError):
            call().tolist()


@on_ranks(thorough=(4,))
def test_a_convolution_leaves_no_rank_without_channels():
    mesh, plain = mesh_of(torch, (2, 2)), [shared(torch, 1, 2, 4), shared(torch, 2, 2, 3), shared(torch, 2)]
    for texts in (("RR", "0R", "R0"), ("1R", "R1", "RR")):
        sharded = [spread(item, mesh, text) for item, text in zip(plain, texts)]
        assert_close(functional.conv1d(*sharded).full_tensor(), functional.conv1d(*plain))
