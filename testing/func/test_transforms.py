"""`torch.func` gives PyTorch's results, alone and composed."""

# pylint: disable=missing-function-docstring
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike

# Each is a function of (torch, x of shape [4, 3], w of shape [3, 2]). Both inputs get a gradient from outside too.
COMPOSITIONS = {
    "captured weight": lambda t, x, w: t.vmap(lambda row: (row @ w.exp()).tanh()[1:] + w.sum())(x),
    "dims": lambda t, x, w: t.vmap(lambda a, b, n: (a[:, None] * b * n, w * 2), (1, -2, None), (2, 0))(x, w, 3),
    "nested": lambda t, x, w: t.vmap(t.vmap(lambda a, b: (a * b).sum().sin(), (None, 1)), (0, None))(x, w),
    "chunks": lambda t, x, w: t.vmap(lambda row: row @ w, chunk_size=3)(x),
    "writes": lambda t, x, w: t.vmap(lambda row: (row * 1).index_put_((t.tensor([0, 2]),), w[0]).mul_(row))(x),
    "shared result": lambda t, x, w: t.vmap(lambda row: (row * 2, w * 3), out_dims=(0, None))(x),
    "indices": lambda t, x, w: t.vmap(lambda row: w[row.argmax()] * row.sort().values[0])(x),
    "grad": lambda t, x, w: t.func.grad(lambda a, b: (a @ b).sin().sum(), (1, 0))(x, w),
    "grad twice": lambda t, x, w: t.func.grad(lambda a: t.func.grad(lambda b: (b @ w).sin().sum())(a).pow(2).sum())(x),
    "per example": lambda t, x, w: t.vmap(t.func.grad(lambda b, row: (row @ b).sin().sum()), (None, 0))(w, x),
    "grad of vmap": lambda t, x, w: t.func.grad(lambda b: t.vmap(lambda row: (row @ b).sin())(x).pow(2).sum())(w),
    "vjp": lambda t, x, w: t.func.vjp(lambda a, b: (a @ b).sin(), x, w)[1](x[:, :2]),
    "jvp": lambda t, x, w: t.func.jvp(lambda a, b: (a @ b).sin(), (x, w), (x.cos(), w * 2)),
    "jacrev": lambda t, x, w: t.func.jacrev(lambda a, b: (a @ b).sin(), (0, 1), chunk_size=5)(x, w),
    "jacfwd": lambda t, x, w: t.func.jacfwd(lambda a, b: (a @ b).sin(), 1)(x, w),
    "jacrev of vmap": lambda t, x, w: t.func.jacrev(lambda b: t.vmap(lambda row: (row @ b).sin())(x))(w),
    "vmap of hessian": lambda t, x, w: t.vmap(t.func.hessian(lambda row: (row @ w).sin().sum()))(x),
}


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_compositions(name):
    agree_with_gradients(COMPOSITIONS[name], (4, 3), (3, 2))


@pytest.mark.parametrize("name", COMPOSITIONS)
def test_results_of_plain_inputs_are_on_no_tape(name):
    agree(lambda torch: COMPOSITIONS[name](torch, torch.randn(4, 3), torch.randn(3, 2)))


def test_trees_and_auxiliary_results():
    def program(torch):
        def loss(tree, scale=1):
            return (tree["a"] * tree["b"][0]).sum() * scale, {"seen": tree["a"] + 1}

        tree = {"a": torch.randn(2), "b": [torch.randn(2), torch.randn(3)]}
        value, linear = torch.func.linearize(torch.sin, tree["a"])
        with torch.no_grad():
            return (torch.func.grad_and_value(loss, has_aux=True)(tree, scale=2), torch.func.grad(loss, 0, True)(tree),
                    torch.func.jacrev(loss, has_aux=True)(tree), value, linear(tree["b"][0]))

    agree(program)


def network(torch):
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
                         nn.Linear(16, 3))


def test_per_example_gradients_take_one_call(executor):  # pylint: disable=unused-argument
    def program(torch):
        model, calls = network(torch), []

        def loss(weights, image, label):
            calls.append(image.shape)
            logits = torch.func.functional_call(model, weights, image[None])
            return torch.nn.functional.cross_entropy(logits, label[None])

        weights = {name: item.detach() for name, item in model.named_parameters()}
        per_example = torch.func.vmap(torch.func.grad(loss), (None, 0, 0))
        return per_example(weights, torch.randn(5, 2, 4, 4), torch.arange(5) % 3), calls

    agree(program)


def test_ensemble_trains(executor):  # pylint: disable=unused-argument
    def program(torch):
        models, images = [network(torch) for _ in range(3)], torch.randn(2, 2, 4, 4)
        weights, buffers = torch.func.stack_module_state(models)
        result = torch.vmap(lambda *state: torch.func.functional_call(models[0], state, (images,)))(weights, buffers)
        result.square().sum().backward()
        return result, [item.grad for item in weights.values()], models[0].state_dict()

    agree(program)


def test_functional_call_with_tied_weights_and_buffers():
    def program(torch):
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Linear(2, 2))
        model[2].weight, x = model[0].weight, torch.randn(4, 2)
        state = {"0.weight": torch.randn(2, 2), "1.running_mean": torch.ones(2)}
        results = [torch.func.functional_call(model, state, x, tie_weights=tied) for tied in (True, False)]
        return results, state, torch.func.replace_all_batch_norm_modules_(model).state_dict()

    agree(program)


def test_custom_function_under_vmap():
    def function(torch, x, w):
        class Scaled(torch.autograd.Function):
            """A product whose gradients are too large, so that its own backward shows."""

            generate_vmap_rule = True
            forward = staticmethod(lambda a, b: a * b)
            setup_context = staticmethod(lambda ctx, inputs, _: ctx.save_for_backward(*inputs))
            backward = staticmethod(lambda ctx, grad: tuple(3 * grad * item for item in ctx.saved_tensors[::-1]))

        return torch.vmap(lambda row: Scaled.apply(row, w))(x)

    agree_with_gradients(function, (4, 3), (3,))


def test_randomness():
    def distinct(torch, randomness):
        rows = torch.vmap(lambda row: row + torch.rand(2), randomness=randomness)(torch.zeros(3, 2))
        return len(set(map(tuple, rows.tolist())))

    agree(lambda torch: (distinct(torch, "same"), distinct(torch, "different")))
    fail_alike(lambda torch: distinct(torch, "error"), "randomness")


def test_writes_reach_the_argument_and_empty_batches_work():
    def program(torch):
        x = torch.ones(2, 3)
        return torch.vmap(lambda column: column.add_(1), 1)(x), x, torch.vmap(torch.sum)(torch.ones(0, 3))

    agree(program)


def test_what_cannot_be_batched_runs_example_by_example():
    x, total = torchshim.tensor([[1.0, 2.0], [-3.0, 1.0]]), torchshim.zeros(2)
    assert torchshim.vmap(lambda row: row if row.sum() > 0 else -row)(x).tolist() == [[1, 2], [3, -1]]
    torchshim.vmap(total.add_)(x)
    assert total.tolist() == [-2, 3]


@pytest.mark.parametrize("misuse", [
    lambda t, x: t.vmap(t.add)(x, x[:1]), lambda t, x: t.vmap(t.add)(x, 1), lambda t, x: t.vmap(t.sin, 2)(x),
    lambda t, x: t.vmap(t.sin, (0, 0))(x), lambda t, x: t.vmap(lambda row: 1)(x), lambda t, x: t.vmap(t.sin, None)(x),
    lambda t, x: t.vmap(t.sin, out_dims=None)(x), lambda t, x: t.vmap(t.sin, chunk_size=0),
    lambda t, x: t.vmap(lambda n: 1 // n)(t.arange(2)), lambda t, x: t.func.grad(t.sin)(x),
    lambda t, x: t.func.grad(t.sum, 1)(x), lambda t, x: t.func.grad(t.sum, has_aux=True)(x),
    lambda t, x: t.func.grad(t.sum)(x.long()), lambda t, x: t.func.jvp(t.sin, x, x),
    lambda t, x: t.func.vjp(t.sin, x)[1]((x, x)), lambda t, x: t.func.stack_module_state([]),
    lambda t, x: t.func.functional_call(t.nn.Linear(3, 3), {"other": x}, x, strict=True)])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch, torch.ones(2, 3)))


def test_a_container_that_batches_itself_is_refused():
    batch = type("Batch", (dict,), {"_add_batch_dim": None})
    with pytest.raises(NotImplementedError, match="cannot map a Batch"):
        torchshim.vmap(len)([batch(x=torchshim.ones(2))])
    with pytest.raises(NotImplementedError, match="cannot map a Batch"):
        torchshim.vmap(lambda x: batch(x=x))(torchshim.ones(2))
