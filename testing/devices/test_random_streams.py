"""An accelerator's draws are recorded like any op, from a stream that can be saved, replayed and shared."""

import copy
import io
import pickle
import re

import jax
import numpy as np
import pytest

import torchshim as torch
from testing.oracle import agree_on, to_numpy
from torchshim import distributions, nn
from torchshim._engine.ir.program import jax_settings
from torchshim._engine.runtime import policy

pytestmark = pytest.mark.usefixtures("gpu")


def plain_draws(x, step):
    """Each of the functions that take numbers for parameters, with numbers that change."""
    fills = {"uniform_": (-step, 1), "normal_": (step, 2), "random_": (step + 2,), "exponential_": (step + 1,),
             "cauchy_": (step,), "geometric_": (1 / (step + 2),), "log_normal_": (), "bernoulli_": (1 / (step + 1),)}
    return [torch.randn_like(x), torch.rand(3, dtype=x.dtype, device="cuda"),
            torch.randint(step + 5, (4,), dtype=torch.int32, device="cuda"),
            torch.randperm(5, dtype=torch.int32, device="cuda"), nn.init.trunc_normal_(x.clone(), step / 100),
            *(getattr(torch.empty_like(x), name)(*arguments) for name, arguments in fills.items())]


def dependent_draws(x, _):
    chances = x.sigmoid()
    return [chances.bernoulli(), chances.multinomial(1), chances.multinomial(3), chances.multinomial(9, True),
            torch.normal(x, chances), torch.poisson(chances * 20), torch.binomial(x * 0 + 50, chances),
            torch._sample_dirichlet(chances), nn.functional.dropout(x), nn.functional.rrelu(x, training=True),
            torch.randint(7, (4,), device="cuda"), torch.randperm(4, device="cuda")]


def samples(x, _):
    rate = x.exp()
    return [distributions.Normal(x, rate, False).rsample(), distributions.Gamma(rate, rate, False).rsample(),
            distributions.Categorical(rate, validate_args=False).sample(),
            distributions.Bernoulli(x.sigmoid(), validate_args=False).sample(),
            nn.init.sparse_(x.clone(), 0.5), nn.init.orthogonal_(x.clone())]


@pytest.mark.parametrize("draws", [plain_draws, dependent_draws, samples])
def test_a_steady_loop_is_one_program_that_draws_what_the_cold_path_does(draws):
    x = torch.linspace(-2, 2, 24).reshape(4, 6).cuda()

    def run(executor, steps):
        with policy.using_executor(executor):
            for step in steps:
                torch.manual_seed(step)
                with jax.transfer_guard_host_to_device("disallow_explicit"):
                    results = draws(x, step)
                assert all(item._storage.value.graph for item in results)
                torch.cuda.synchronize()
        return results

    first = run("compile", [0, 1])
    torch.report(reset=True)
    compiled = run("compile", [2, 3, 4])
    report = torch.report()
    assert (report.compiles, report.compiled_runs, report.cuts.total()) == (0, 3, 3), str(report)
    assert not torch.equal(first[0], compiled[0])
    for hot, cold in zip(compiled, run("interpret", [4]), strict=True):
        np.testing.assert_array_equal(to_numpy(hot), to_numpy(cold))


def test_a_training_loop_with_noise_settles():
    model = nn.Sequential(nn.Linear(64, 64, device="cuda"), nn.Dropout(0.1))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.5), []
    for step in range(60):
        if step == 40:
            torch.report(reset=True)
        noise = torch.randn(512, 64, device="cuda")
        optimizer.zero_grad()
        losses.append((model(noise * torch.randint(1, 3, (512, 1), device="cuda")) - noise).square().mean())
        losses[-1].backward()
        optimizer.step()
    report = torch.report()
    assert not report.compiles and report.compiled_runs >= 40
    assert all("step" in reason for reason, _ in report.cuts), str(report)  # no cut but those of any training loop
    assert len({item.item() for item in losses}) == 60 and losses[-1] < losses[0] / 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_draws_need_no_wide_type_and_lower_for_a_tpu(dtype):
    x = torch.ones(4, 6, dtype=dtype).cuda()
    torch.cuda.synchronize()
    results = [*plain_draws(x, 1), x.bernoulli(), torch.poisson(x), torch.binomial(x, x), torch._sample_dirichlet(x),
               torch._standard_gamma_grad(x, torch._standard_gamma(x))]
    for kernel, _, _ in results[0]._storage.value.graph.nodes:
        with jax_settings():
            traced = jax.jit(kernel.function).trace(*(jax.ShapeDtypeStruct(item.shape, item.dtype)
                                                      for item in kernel.inputs))
            text = traced.lower(lowering_platforms=("tpu",)).as_text()
        assert not re.search(r"tensor<(\d+x)+(f|ui|i)64>", text), kernel.name


def test_shapes_strides_and_gradients_are_pytorchs():
    def program(module, device):
        turned = module.ones(3, 4, device=device).t()
        results = [module.rand((), device=device), module.randn(0, 2, device=device), module.rand_like(turned),
                   module.randint_like(turned, 3), turned.clone().normal_(), turned.bernoulli(),
                   module.poisson(turned[:0]), turned[:0].multinomial(2), module.randn(2, out=turned.new_empty(0))]
        rows = module.zeros(4, 3, device=device)
        rows[::2].uniform_(1, 2)
        leaf = module.full((3,), 0.5, device=device, requires_grad=True)
        (module.normal(leaf, leaf) + module.bernoulli(leaf) + module.poisson(leaf)).sum().backward()
        return [(item.shape, item.dtype, item.numel() and item.stride()) for item in results], rows > 0, leaf.grad

    agree_on("cuda", program)


@pytest.mark.parametrize("draw, message", [
    (lambda x: (x * 0).multinomial(1), "all zero"), (lambda x: (-x).multinomial(2, True), "negative"),
    (lambda x: (x / 0).multinomial(2), "infinite"), (lambda x: torch.poisson(x * torch.nan), "rates"),
    (lambda x: (x * 2).bernoulli(), "probabilities")])
@pytest.mark.usefixtures("executor")
def test_bad_parameters_raise_by_the_time_of_the_read(draw, message):
    with pytest.raises(RuntimeError, match=message):
        draw(torch.ones(3, device="cuda")).tolist()


def drawn(generator=None, device="cuda"):
    return torch.rand(5, device=device, generator=generator).tolist()


def test_a_generator_is_copied_saved_and_moved():
    own = torch.Generator("cuda").manual_seed(-5)
    first, file = drawn(own), io.BytesIO()
    torch.save(own.get_state(), file)
    file.seek(0)
    twins = [own.clone_state(), copy.deepcopy(own), pickle.loads(pickle.dumps(own)),
             torch.Generator("cuda").set_state(torch.load(file)),
             torch.Generator("cuda").manual_seed(-5).set_offset(own.get_offset())]
    assert own.get_state().view(torch.int64).tolist() == [-5, 4]
    second = drawn(own)
    assert first != second and all(drawn(item) == second for item in twins) and drawn(own.set_offset(0)) == first
    with pytest.raises(RuntimeError, match="multiple of 4"):
        own.set_offset(3)
    with pytest.raises(RuntimeError, match="16 bytes"):
        own.set_state(torch.zeros(5, dtype=torch.uint8))
    assert drawn(own) == second


def test_a_saved_mersenne_twister_starts_a_stream():
    saved, runs = torch.Generator().manual_seed(7), []
    for count in (0, 0, 1):
        torch.rand(count, generator=saved)
        torch.cuda.set_rng_state(saved.get_state())
        runs.append(drawn())
    assert runs[0] == runs[1] != runs[2] and torch.cuda.initial_seed() == 7


@pytest.mark.parametrize("owner, device", [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_generator_serves_another_device(owner, device):
    own, states = torch.Generator(owner), (torch.get_rng_state(), torch.cuda.get_rng_state())
    first = drawn(own.manual_seed(1), device)
    assert drawn(own, device) != first == drawn(own.manual_seed(1), device)
    assert all(map(torch.equal, states, (torch.get_rng_state(), torch.cuda.get_rng_state())))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_the_same_noise_again(reentrant):
    ones = torch.ones(100, device="cuda", requires_grad=True)
    noise = torch.utils.checkpoint.checkpoint(lambda x: x * torch.randn_like(x), ones, use_reentrant=reentrant)
    state = torch.cuda.get_rng_state()
    noise.sum().backward()
    assert torch.equal(ones.grad, noise) and torch.equal(torch.cuda.get_rng_state(), state)


@pytest.mark.parametrize("draw", [lambda x: x + torch.randn(40, device="cuda"), torch.poisson, torch._standard_gamma,
                                  lambda x: x.multinomial(30, True)])
def test_the_modes_of_vmap(draw):
    rows = torch.full((3, 40), 12.0, device="cuda")
    assert [len(torch.vmap(draw, randomness=name)(rows).unique(dim=0)) for name in ("same", "different")] == [1, 3]
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(draw)(rows)
