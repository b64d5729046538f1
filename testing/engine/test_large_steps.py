"""A large step takes its memory on the calling thread, where the heap keeps it for the next one."""

import platform

import jax.numpy as jnp
import pytest

import torchshim as torch
from testing.engine.compiled import latest_programs
from testing.oracle import agree
from testing.processes import run_script
from torchshim._engine.backends.cpu import threads
from torchshim._engine.backends.xla import clients


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(clients, "core_count", lambda: 2)


def trained(module, rounds):
    """A model, and its losses. A batch of 16,384 rows makes a large step, and one of 1,024 does not."""
    model = module.nn.Sequential(module.nn.Linear(96, 256), module.nn.Tanh(), module.nn.Linear(256, 8))
    optimizer, inputs, losses = module.optim.SGD(model.parameters(), 0.05, momentum=0.9), module.randn(16384, 96), []
    for rows in rounds:
        optimizer.zero_grad()
        loss = model(inputs[:rows]).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return model, losses


def test_its_update_runs_where_its_gradients_lie():
    model, _ = trained(torch, [16384] * 12)
    assert {item.target.device for item in latest_programs(2)} == {threads.waiting_device()} != {clients.cpu_device()}
    weight = model[0].weight.detach()
    assert torch.equal(torch.from_jax(torch.to_jax(weight) + jnp.ones(96)), weight + 1)


def test_weights_pass_between_large_and_small_steps():
    def program(module):
        model, losses = trained(module, [16384, 1024, 1024] * 12)
        return list(model.parameters()), module.tensor(losses)

    agree(program)
    assert {item.target.device for item in latest_programs(3)} == {threads.waiting_device(), clients.cpu_device()}


def test_a_step_of_many_light_kernels_is_not_waited_for():
    blocks = [torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.Tanh()) for _ in range(72)]
    model = torch.nn.Sequential(*blocks)
    optimizer, inputs = torch.optim.AdamW(model.parameters()), torch.randn(384, 128)
    for _ in range(24):
        torch.report(reset=True)
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    assert torch.report().compiled_runs == 2
    assert not any(threads.waits(item.target.device) for item in latest_programs(2))


def test_it_has_the_threads_that_the_user_allows(monkeypatch):
    assert threads.threads_of(threads.waiting_device()) == 2
    monkeypatch.setenv("PJRT_NPROC", "1")
    assert threads.threads_of(threads.waiting_device()) == 1


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_its_scratch_space_is_not_faulted_in_anew(tmp_path):
    """The batch is not aligned, so it is copied. XLA would do that on another thread, and then launch from there."""
    run_script(tmp_path, """
        import resource
        import numpy as np
        import torch

        model = torch.nn.Sequential(torch.nn.Linear(64, 512), torch.nn.Tanh(), torch.nn.Linear(512, 8))
        optimizer = torch.optim.SGD(model.parameters(), 0.05)
        inputs = torch.from_numpy(np.ones(32768 * 64 + 1, np.float32))[1:].view(32768, 64)
        faults = []
        for _ in range(24):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
            faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
        assert torch.report().compiled_runs > 20
        assert faults[-1] - faults[-13] < (64 << 20) // resource.getpagesize(), np.diff(faults)
    """)


def test_tokens_after_large_steps_still_leave_a_core_to_the_recorder():
    model, _ = trained(torch, [16384] * 12)
    first, second = model[0].weight.detach(), model[2].weight.detach()
    expected = None
    for _ in range(80):
        x = (torch.ones(256, 256) @ first).mean(0, keepdim=True)
        for _ in range(40):
            x = (torch.nn.functional.linear(x, first).tanh() @ first).sin()
        result = torch.nn.functional.linear(x @ first.T, second)
        expected = result.clone() if expected is None else expected
        assert torch.allclose(result, expected, atol=1e-5)
    assert {item.target.device for item in latest_programs()} == {threads.sparing_device()}
