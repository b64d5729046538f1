"""Random numbers inside `vmap`."""

import pytest

import torchshim
from testing.oracle import agree, agree_on, fail_alike, submodule

DRAWS = {
    "rand": lambda torch, x, g: torch.rand(x.shape, generator=g, device=x.device),
    "randperm": lambda torch, x, g: torch.randperm(len(x), generator=g, device=x.device),
    "bernoulli": lambda torch, x, g: torch.bernoulli(x, generator=g),
    "multinomial": lambda torch, x, g: torch.multinomial(x, 8, generator=g),
    "poisson": lambda torch, x, g: torch.poisson(x, generator=g),
    "in place": lambda torch, x, g: x.clone().normal_(generator=g),
    "into a new tensor": lambda torch, x, g: torch.empty_like(x).uniform_(generator=g),
    "dropout": lambda torch, x, g: torch.nn.functional.dropout(x),
}
# PyTorch does not draw the same numbers for examples that differ in their parameters.
CASES = [(name, kind) for name in DRAWS for kind in ("same", "different")
         if kind == "different" or name not in ("bernoulli", "multinomial", "poisson")]


def distinct(rows):
    return len(set(map(tuple, rows.flatten(0, -2).tolist())))


@pytest.mark.parametrize("seeded_inside", [False, True])
@pytest.mark.parametrize("name, randomness", CASES)
def test_examples_share_their_numbers_only_if_asked_to(name, randomness, seeded_inside, device):
    def program(torch, place):
        generator = torch.Generator(place).manual_seed(1)

        def example(x):
            if seeded_inside:
                torch.manual_seed(2)
                generator.manual_seed(2)
            return DRAWS[name](torch, x, generator)

        return distinct(torch.vmap(example, randomness=randomness)(torch.full((3, 40), 0.5, device=place)))

    agree_on(device, program)


@pytest.mark.parametrize("name", DRAWS)
def test_a_draw_raises_by_default(name, device):
    def program(torch):
        place = device if torch is torchshim else "cpu"
        return torch.vmap(lambda x: DRAWS[name](torch, x, torch.Generator(place)))(torch.ones(3, 9, device=place))

    fail_alike(program, "randomness")


@pytest.mark.parametrize("outer", ["same", "different"])
@pytest.mark.parametrize("inner", ["same", "different"])
@pytest.mark.parametrize("name", ["rand", "randperm"])
def test_numbers_and_the_generators_state_are_pytorchs(name, outer, inner):
    def program(torch):
        generator = torch.Generator().manual_seed(1)
        rows = torch.vmap(lambda x: x + DRAWS[name](torch, x, generator), randomness=inner)
        return torch.vmap(rows, randomness=outer)(torch.zeros(2, 3, 5)), torch.rand(2, generator=generator)

    agree(program)


@pytest.mark.parametrize("chunk_size, reads", [(1, False), (2, False), (None, True)])
@pytest.mark.parametrize("randomness, count", [("same", 1), ("different", 4)])
def test_chunks_and_loops_keep_the_randomness(randomness, count, chunk_size, reads, device):
    generator = torchshim.Generator(device)

    def example(x):
        return DRAWS["rand"](torchshim, x, generator) + (x.sum().item() if reads else x)

    mapped = torchshim.vmap(example, randomness=randomness, chunk_size=chunk_size)
    assert distinct(mapped(torchshim.zeros(4, 5, device=device))) == count


def test_a_checkpoint_draws_each_examples_mask_again():
    x, checkpoint = torchshim.ones(3, 40, requires_grad=True), submodule(torchshim, "utils.checkpoint").checkpoint
    rows = torchshim.vmap(lambda row: checkpoint(torchshim.nn.functional.dropout, row, use_reentrant=False),
                          randomness="different")(x)
    rows.sum().backward()
    assert distinct(rows) == 3 and torchshim.equal(x.grad, rows)
