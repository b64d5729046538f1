"""Sparse gradients of embeddings, the optimizers that take them, and sparse members of modules."""

import copy

import pytest

import torchshim
from testing.oracle import agree, agree_on, fail_alike
from testing.sparse.samples import make, opened

LAYERS = {
    "embedding": lambda nn: nn.Embedding(9, 4, sparse=True),
    "padded": lambda nn: nn.Embedding(9, 4, padding_idx=1, max_norm=1.5, sparse=True),
    "sum": lambda nn: nn.EmbeddingBag(9, 4, mode="sum", sparse=True),
    "mean": lambda nn: nn.EmbeddingBag(9, 4, padding_idx=1, sparse=True)}
OPTIMIZERS = [("SparseAdam", {"lr": 0.1}), ("SparseAdam", {"betas": (0.5, 0.9), "eps": 0.01, "maximize": True}),
              ("Adagrad", {"lr": 0.1, "lr_decay": 0.1, "initial_accumulator_value": 0.5}),
              ("Adagrad", {"maximize": True}), ("SGD", {"lr": 0.1}),
              ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.2}),
              ("SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True, "maximize": True})]


def train(torch, device, layer, name, options, steps=6):
    """Halfway, the optimizer is replaced by one that loads its state."""
    model = LAYERS[layer](torch.nn).to(device)
    optimizer = getattr(torch.optim, name)(model.parameters(), **options)
    for step in range(steps):
        if step == steps // 2:
            saved, optimizer = copy.deepcopy(optimizer.state_dict()), type(optimizer)(model.parameters())
            optimizer.load_state_dict(saved)
        optimizer.zero_grad(set_to_none=bool(step % 2))
        for _ in range(2):
            (model(torch.randint(7, (2, 3)).to(device)) - 1).square().mean().backward()
        optimizer.step()
    return model.weight, opened(model.weight.grad), opened(optimizer.state_dict())


@pytest.mark.parametrize("name, options", OPTIMIZERS)
@pytest.mark.parametrize("layer", LAYERS)
def test_training_follows_pytorch(layer, name, options):
    agree(lambda torch: train(torch, "cpu", layer, name, options))


@pytest.mark.thorough
@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name, options", OPTIMIZERS[::2])
def test_training_on_each_device_and_executor(device, name, options):
    agree_on(device, lambda torch, place: train(torch, place, "mean", name, options, 2))


def test_a_gradient_has_an_entry_for_each_id():
    def program(torch):
        weight, ids = torch.randn(9, 2, requires_grad=True), torch.tensor([3, 1, 3, 0, 5], dtype=torch.int32)
        factors = torch.rand(5, requires_grad=True)
        bags = torch.nn.functional.embedding_bag(ids, weight, torch.tensor([0, 2, 2], dtype=torch.int32), mode="sum",
                                                 sparse=True, per_sample_weights=factors)
        first, second = torch.autograd.grad(bags.square().sum(), (weight, factors))
        (third,) = torch.autograd.grad(torch.embedding(weight, ids, 3, sparse=True).square().sum(), weight)
        return bags, second, [(item._indices(), item._values()) for item in (first, third)]

    agree(program)


@pytest.mark.parametrize("dense_first", [False, True])
def test_a_table_with_a_dense_use_too_gets_a_dense_gradient(dense_first):
    def program(torch):
        layer, ids = LAYERS["embedding"](torch.nn), torch.tensor([1, 1, 4])
        for dense in (dense_first, not dense_first):
            (layer.weight.square() if dense else layer(ids)).sum().backward()
        (layer(ids) @ layer.weight.t()).sum().backward()
        torch.nn.functional.embedding(ids, layer.weight * 2, sparse=True).sum().backward()
        return layer.weight.grad.layout, layer.weight.grad

    agree(program)


def test_hooks_loss_scaling_and_anomaly_detection_take_sparse_gradients():
    def program(torch):
        layer, scaler = LAYERS["embedding"](torch.nn), torch.amp.GradScaler("cpu")
        optimizer = torch.optim.SparseAdam(layer.parameters(), 0.1)
        layer.weight.register_hook(lambda grad: grad * 0.5)
        for factor in (1.0, float("inf"), 2.0):
            optimizer.zero_grad()
            with torch.autograd.set_detect_anomaly(factor == 1):
                scaler.scale(layer(torch.tensor([1, 1, 4])).sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        return layer.weight.clone(), scaler.get_scale(), opened(layer.double().weight.grad)

    agree(program)


@pytest.mark.parametrize("name, options", [("SparseAdam", {}), ("Adagrad", {}), ("SGD", {"momentum": 0.5}),
                                           ("LBFGS", {})])
@pytest.mark.parametrize("turned", [False, True])
def test_a_gradient_with_two_sparse_dimensions(name, options, turned):
    def program(torch):
        weight = (torch.randn(3, 3).t() if turned else torch.randn(3, 3)).requires_grad_()
        optimizer, weight.grad = getattr(torch.optim, name)([weight], **options), make(torch, "u")
        for _ in range(2):
            optimizer.step(lambda: 1.0)
        return weight

    agree(program)


@pytest.mark.parametrize("name, options, sparse", [
    ("Adam", {}, True), ("RMSprop", {}, True), ("SGD", {"weight_decay": 0.1}, True),
    ("Adagrad", {"weight_decay": 0.1}, True), ("SparseAdam", {}, False), ("SparseAdam", {"lr": 0.0}, True)])
def test_a_refused_step_changes_nothing(name, options, sparse):
    tables = []

    def program(torch):
        tables[:] = torch.ones(3, 3, requires_grad=True), torch.ones(3, 3, requires_grad=True)
        tables[0].grad, tables[1].grad = make(torch, "c" if name == "SparseAdam" else "D"), make(torch, "Dc"[sparse])
        getattr(torch.optim, name)(tables, **options).step()

    fail_alike(program)
    assert all(table.eq(1).all() for table in tables)


@pytest.mark.parametrize("program", [
    lambda torch: torch.nn.Embedding(3, 2, scale_grad_by_freq=True, sparse=True)(torch.tensor([1])).sum().backward(),
    lambda torch: torch.nn.EmbeddingBag(3, 2, mode="max", sparse=True)(torch.tensor([[1]])),
    lambda torch: torch.nn.EmbeddingBag(3, 2, sparse=True)(torch.tensor([[3]])),
    lambda torch: torch.nn.Embedding(3, 2, sparse=True)(torch.tensor([3])),
    lambda torch: torch.optim.SparseAdam([make(torch, "c").requires_grad_()])])
def test_errors_match(program):
    fail_alike(program)


def test_a_module_with_sparse_members(device):
    def program(torch, place):
        module = torch.nn.Module()
        module.weight = torch.nn.Parameter(make(torch, "c"))
        module.register_buffer("mask", make(torch, "u"))
        saved = {name: item.clone() for name, item in module.state_dict().items()}
        optimizer = torch.optim.SGD(module.to(place, torch.float64).parameters(), 0.1, 0.9, weight_decay=0.1)
        for _ in range(3):
            module.zero_grad()
            torch.sparse.mm(module.weight + module.mask, torch.ones(3, 2).double().to(place)).square().sum().backward()
            optimizer.step()
        trained = module.weight.detach().to_dense()
        module.load_state_dict(saved)
        return trained, opened(dict(module.state_dict())), opened(saved["weight"])

    agree_on(device, program)


def test_a_custom_function_takes_and_gives_sparse_tensors():
    def program(torch):
        class Doubled(torch.autograd.Function):
            @staticmethod
            def forward(ctx, sparse):
                ctx.save_for_backward(sparse)
                return sparse * 2

            @staticmethod
            def backward(ctx, grad):
                return grad * ctx.saved_tensors[0]

        leaf = make(torch, "c").requires_grad_()
        Doubled.apply(leaf).values().sum().backward()
        return opened(leaf.grad)

    agree(program)


def test_sparse_tensors_come_from_a_loaders_workers():
    loader = torchshim.utils.data.DataLoader([make(torchshim, kind) for kind in "ur"], None, num_workers=1,
                                             multiprocessing_context="fork")
    torchshim.testing.assert_close(list(loader), loader.dataset)
