"""`local_map`, against PyTorch's."""

from testing.distributed.ranks.inputs import SIZE
from testing.distributed.ranks.meshes import mesh_of, on_one_transport, placed, shared, tensors
from testing.oracle import agree, fail_alike, submodule


def mapped(torch, function, outputs, **options):
    return submodule(torch, "distributed.tensor.experimental").local_map(out_placements=outputs, **options)(function)


def operands(torch):
    mesh = mesh_of(torch)
    return [tensors(torch).distribute_tensor(shared(torch, 2 * SIZE, 2 * SIZE, salt=salt), mesh, placed(torch, text))
            .requires_grad_() for salt, text in enumerate("1R")]


@on_one_transport
def test_a_function_runs_on_the_pieces_and_passes_gradients():
    def program(torch):
        (rows, weight), (sharded, replicated, partial) = operands(torch), (placed(torch, text) for text in "0RP")
        function = mapped(torch, lambda x, rest, *, by: (x @ rest[0] * by, rest[1], x.sum()), (sharded, None, partial),
                          in_placements=(sharded, replicated, None), in_grad_placements=(sharded, partial, None),
                          redistribute_inputs=True)
        product, label, total = function(rows, [weight, "label"], by=2)
        (product.full_tensor().sin().sum() + total.full_tensor()).backward()
        plain = function(torch.ones(1, 1), [torch.ones(1, 1), 0], by=3)
        return product.to_local(), label, total.full_tensor(), rows.grad.full_tensor(), weight.grad.full_tensor(), plain

    agree(program)


@on_one_transport
def test_placements_that_do_not_fit_raise():
    fail_alike(lambda torch: mapped(torch, torch.neg, list(placed(torch, "0")), in_placements=(placed(torch, "0"),))(
        operands(torch)[0]), "redistribute_inputs")
    fail_alike(lambda torch: mapped(torch, len, list(placed(torch, "0")))(operands(torch)[0]), "out_placements")


@on_one_transport
def test_a_result_without_placements_is_replicated():
    def program(torch):
        result = mapped(torch, torch.neg, None)(operands(torch)[1])
        return result.placements == placed(torch, "R"), result.to_local()

    agree(program)
