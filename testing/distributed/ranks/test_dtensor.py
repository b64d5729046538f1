"""DTensors as objects: making them, moving them, and their side of autograd."""

import copy
import itertools
import pickle

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal, with_peers
from testing.distributed.ranks.meshes import SHAPES, every, mesh_of, placed, shared, spread, tensors
from testing.oracle import agree
from torchshim.testing import assert_close

for_each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


@for_each_shape
def test_pieces_are_pytorchs_chunks_of_the_source_ranks_tensor(shape):
    def program(torch):
        mesh, found = mesh_of(torch, shape), []
        for text in every("01R", mesh):
            made = tensors(torch).distribute_tensor(normal(torch, 5, 2).requires_grad_(), mesh, placed(torch, text))
            found.append((made.shape, made.is_leaf, repr(made.placements), made.to_local(), made.full_tensor()))
        return found

    agree(program)


@for_each_shape
def test_every_move_keeps_values_and_gradients(shape):
    mesh, whole = mesh_of(torchshim, shape), shared(torchshim, 5, 2).requires_grad_()
    weights = shared(torchshim, 5, 2, salt=1)
    for source, target in itertools.product(every("01RP", mesh), repeat=2):
        start = spread(whole, mesh, source)
        end = start.redistribute(mesh, placed(torchshim, target))
        if "P" not in target:
            assert_close(end.to_local(), spread(whole, mesh, target).to_local())
        full = end.full_tensor()
        (full * weights).sum().backward()
        assert_close((full, start.grad.full_tensor()), (whole, weights), msg=f"{source} to {target}")
        assert start.grad.placements == placed(torchshim, source.replace("P", "R"))


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
def test_parameters_train_with_clipping_as_plain_ones_do(optimizer):
    mesh = mesh_of(torchshim)

    def train(convert):
        weights = [torchshim.nn.Parameter(convert(shared(torchshim, 4, 3, salt=i), text)) for i, text in enumerate("0R1")]
        stepper, norms = getattr(torchshim.optim, optimizer)(weights, lr=0.1, weight_decay=0.1), []
        for _ in range(3):
            stepper.zero_grad()
            ((weights[0] * weights[1]).tanh() + weights[2].square()).sum().backward()
            norms.append(torchshim.nn.utils.clip_grad_norm_(weights, 0.5).item())
            stepper.step()
        return norms, [item.tolist() for item in weights]

    assert_close(train(lambda whole, text: spread(whole, mesh, text)), train(lambda whole, _: whole))


def test_copies_are_independent_and_keep_their_placements():
    whole = shared(torchshim, 5, 2)
    parameter = torchshim.nn.Parameter(spread(whole, mesh_of(torchshim), "0"))
    copies = [copy.deepcopy(parameter), pickle.loads(pickle.dumps(parameter)), parameter.clone(),
              torchshim.zeros_like(parameter).copy_(parameter)]
    parameter.data.zero_()
    assert isinstance(copies[0], torchshim.nn.Parameter) and not parameter.full_tensor().any()
    for item in copies:
        assert item.placements == parameter.placements and item.requires_grad
        assert_close(item.full_tensor(), whole)
