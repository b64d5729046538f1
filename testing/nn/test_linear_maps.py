"""Linear layers, embeddings, reshaping layers and distances."""

import pytest

import torchshim
from testing.nn.layer_runs import layer_agrees
from testing.oracle import agree, agree_with_gradients, fail_alike


@pytest.mark.parametrize("build, shapes", [
    (lambda nn: nn.Sequential(nn.Identity(3, a=1), nn.Flatten(), nn.Linear(6, 4), nn.Unflatten(1, (2, -1))),
     [(2, 3, 2)]),
    (lambda nn: nn.LazyLinear(4), [(2, 3)]),
    (lambda nn: nn.LazyLinear(4, bias=False), [(3,)]),
    (lambda nn: nn.Bilinear(2, 3, 4), [(5, 2), (5, 3)]),
    (lambda nn: nn.CosineSimilarity(0, 3.0), [(4, 3), (4, 1)]),
    (lambda nn: nn.PairwiseDistance(3, keepdim=True), [(4, 3), (3,)]),
])
def test_layer(build, shapes):
    layer_agrees(build, *shapes)


def test_lazy_linear_takes_its_shapes_from_a_state_dict():
    def program(torch):
        layer = torch.nn.LazyLinear(2)
        before = repr(layer)
        layer.load_state_dict(torch.nn.Linear(3, 2).state_dict())
        return before, layer(torch.ones(3)), repr(layer)

    agree(program)


@pytest.mark.usefixtures("executor")
def test_bfloat16_linear_rounds_once_and_sums_its_bias_gradient_wide():
    def program(torch):
        weight, bias = (torch.tensor(data, dtype=torch.bfloat16, requires_grad=True) for data in ([[256, 1]], [-256]))
        output = torch.nn.functional.linear(torch.ones(1024, 2, dtype=torch.bfloat16), weight, bias)
        output.sum().backward()
        return output, weight.grad, bias.grad

    agree(program)


def test_top_level_functions():
    agree_with_gradients(lambda torch, x, y, weight: (
        torch.bilinear(x, y, weight, None), torch.cosine_similarity(x, y), torch.pairwise_distance(x, y, 1),
        torch.embedding(x, torch.tensor([1, 0, 1]), 0)), (2, 3), (2, 3), (4, 3, 3))


def test_zero_vectors_have_finite_gradients():
    def program(torch):
        F = torch.nn.functional
        x, y = torch.zeros(2, 3, requires_grad=True), torch.ones(2, 3)
        results = F.normalize(x, eps=0.1), F.cosine_similarity(x, y, eps=0.1), F.pairwise_distance(x, x * 1, eps=0)
        return results, [torch.autograd.grad(item.sum(), x) for item in results]

    agree(program)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("options", [{"padding_idx": -1}, {"max_norm": 1.0, "norm_type": 1},
                                     {"scale_grad_by_freq": True, "padding_idx": 0}])
def test_embedding(options):
    layer_agrees(lambda nn: nn.Embedding(5, 3, **options),
                 call=lambda torch, layer: layer(torch.tensor([[4, 1, 1], [0, 1, 3]])))


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag_with_empty_and_padded_bags(mode):
    def call(torch, layer):
        ids = torch.tensor([1, 1, 2, 4, 2, 0])
        return layer(ids, torch.tensor([0, 0, 2, 3, 6])), layer(ids.view(2, 3).int())

    layer_agrees(lambda nn: nn.EmbeddingBag(5, 3, mode=mode, padding_idx=2), call=call)


def test_pretrained_tables_are_shared_and_frozen():
    def program(torch):
        table = torch.randn(4, 2)
        layers = [torch.nn.Embedding.from_pretrained(table, padding_idx=1),
                  torch.nn.EmbeddingBag.from_pretrained(table, freeze=False, mode="sum")]
        table += 1
        return [(repr(layer), layer.weight, layer(torch.tensor([[1, 3]]))) for layer in layers]

    agree(program)


def test_host_ids_are_checked_at_the_call():
    table = torchshim.ones(3, 2, requires_grad=True) * 2
    with pytest.raises(IndexError, match="id 3"):
        torchshim.nn.functional.embedding(torchshim.tensor([0, 3]), table)


@pytest.mark.parametrize("program", [
    lambda torch: torch.nn.Linear(3, 2)(torch.ones(4, 2)),
    lambda torch: torch.nn.Linear(3, 2)(torch.ones(3).double()),
    lambda torch: torch.nn.Unflatten(0, (1.5, 2)),
    lambda torch: torch.nn.Embedding(3, 2)(torch.ones(2)),
    lambda torch: torch.nn.Embedding(3, 2, padding_idx=3),
    lambda torch: torch.nn.Embedding(0, 2)(torch.tensor([0])),
    lambda torch: torch.nn.EmbeddingBag(3, 2)(torch.tensor([[0, 3]])),
    lambda torch: torch.nn.EmbeddingBag(3, 2)(torch.tensor([0, 1])),
    lambda torch: torch.nn.EmbeddingBag(3, 2)(torch.tensor([0, 1]), torch.tensor([1])),
    lambda torch: torch.nn.EmbeddingBag(3, 2)(torch.tensor([0, 1]), torch.tensor([0, 3])),
    lambda torch: torch.nn.functional.one_hot(torch.tensor([0, 3]), 3),
    lambda torch: torch.nn.functional.one_hot(torch.tensor([-1, 3])),
])
def test_bad_input(program):
    fail_alike(program)


def test_embedding_rows_are_renormalised_in_place():
    agree(lambda torch: torch.embedding_renorm_(torch.randn(5, 3) * 3, torch.tensor([0, 3, 3]), 1.0, 2.0))


@pytest.mark.usefixtures("executor")
def test_the_maximum_of_a_bag_passes_over_a_later_nan():
    def program(torch):
        nan, inf = float("nan"), float("inf")
        weight = torch.tensor([[1, nan, -inf], [nan, 2, nan], [3, 5, -inf]], requires_grad=True)
        result = torch.nn.functional.embedding_bag(torch.tensor([0, 1, 2, 1, 2, 2, 0]), weight,
                                                   torch.tensor([0, 3, 5]), mode="max")
        return result, torch.autograd.grad(result.sum(), weight)

    agree(program)
