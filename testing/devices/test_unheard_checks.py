"""On an accelerator the host hears of a failed check, or of an overflow, a launch late. Nothing is lost meanwhile."""

import copy
import pickle

import pytest

import torchshim
from testing.oracle import agree_on, assert_same, pytorch
from testing.processes import run_script
from torchshim._engine.runtime import policy, recorder


@pytest.fixture(autouse=True)
def compiled():
    with policy.using_executor("compile"):
        yield


class Trainer:
    """Its labels are computed on the device, so that they are checked there."""

    def __init__(self, torch, device, optimizer="AdamW"):
        torch.manual_seed(0)
        nn, self.torch = torch.nn, torch
        self.model = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.Linear(8, 5)).to(device)
        self.side = nn.Parameter(torch.ones(3).to(device))  # its gradient does not depend on the labels
        self.optimizer = getattr(torch.optim, optimizer)([*self.model.parameters(), self.side], 0.05)
        self.inputs = torch.randn(16, 6).to(device)

    def step(self, shift=0):
        self.optimizer.zero_grad()
        scores = self.model(self.inputs)
        loss = self.torch.nn.functional.cross_entropy(scores, self.inputs[:, :5].argmax(1) + shift)
        (loss + self.side.square().sum()).backward()
        self.optimizer.step()
        return loss

    def state(self):
        return self.model.state_dict(), self.side, self.optimizer.state_dict()["state"]


@pytest.mark.parametrize("optimizer", ["AdamW", "NAdam", "SGD"])
@pytest.mark.parametrize("hear", ["loss", "weights", "next step", "synchronize", "copy"])
def test_a_step_with_a_bad_label_changes_nothing(gpu, optimizer, hear):
    ours, theirs = Trainer(torchshim, gpu, optimizer), Trainer(pytorch, "cpu", optimizer)
    for _ in range(5):
        ours.step()
    torchshim.report(reset=True)
    loss = ours.step(shift=3)
    assert (torchshim.report().launches, torchshim.report().waits, torchshim.report().bytes_copied) == (2, 0, 0)
    with pytest.raises(IndexError, match="test_unheard_checks.py"):
        {"loss": loss.item, "weights": ours.side.tolist, "next step": ours.step, "copy": ours.side.cpu,
         "synchronize": torchshim.cuda.synchronize}[hear]()
    with pytest.raises(IndexError, match="depends on an operation that failed"):
        loss.item()
    for trainer, count in ((ours, 2), (theirs, 7)):
        for _ in range(count):
            trainer.step()
    assert_same(ours.state(), theirs.state(), (1e-4, 1e-5))


def test_an_optimizer_with_a_hook_waits_for_the_check(gpu):
    trainer, calls = Trainer(torchshim, gpu), []
    trainer.optimizer.register_step_post_hook(lambda *_: calls.append(None))
    for _ in range(4):
        trainer.step()
    with pytest.raises(IndexError):
        trainer.step(shift=3)
    assert len(calls) == 4


@pytest.mark.parametrize("later", [0, 1, 2])
def test_writes_that_depend_on_the_failure_are_undone_and_the_others_kept(gpu, later):
    table = torchshim.arange(4.0, device=gpu)
    cache, rounds = torchshim.zeros(16, device=gpu), torchshim.zeros(3, device=gpu)
    results = []

    def step(place, index):
        rounds.add_(1)
        cache[place] = table.gather(0, (table[:1] + index).long())[0]
        results.append(rounds * 2)
        recorder.flush("a step")

    for place in range(4):
        step(place, place)
    with pytest.raises((IndexError, RuntimeError), match="9"):
        for place in range(later + 1):
            step(4 + place, 1 if place else 9)
        cache.tolist()
    assert cache.tolist() == [0, 1, 2, 3] + [0] * 12
    assert rounds.tolist() == [5 + later] * 3
    assert [item[0].item() for item in results] == [2 * count for count in range(1, 6 + later)]


def test_copying_an_unsure_result_keeps_the_target(gpu):
    table, target = torchshim.arange(4.0, device=gpu), torchshim.ones(4, device=gpu)
    for shift in (0, 0, 0, 5):
        result = table.gather(0, (table + shift).long())
        recorder.flush("a step")
    with pytest.raises((IndexError, RuntimeError), match="5"):
        target.copy_(result).tolist()
    assert target.tolist() == [1] * 4


def test_a_failure_that_is_never_heard_of_is_printed_at_exit(tmp_path):
    done = run_script(tmp_path, """
        import torchshim as torch
        from torchshim._engine.runtime import recorder
        table = torch.arange(4.0, device="cuda")
        for shift in (0, 0, 0, 7):
            result = table.gather(0, (table + shift).long())
            recorder.flush("a step")
        """, aliased=False, TORCHSHIM_VIRTUAL_GPUS="1", TORCHSHIM_EXECUTOR="compile")
    assert "was never read" in done.stderr


@pytest.mark.parametrize("optimizer, options", [("Adam", {}), ("SGD", {"momentum": 0.9}), ("ASGD", {})])
@pytest.mark.parametrize("watched", [False, True])
def test_steps_that_overflow_are_skipped_as_pytorch_skips_them(gpu, optimizer, options, watched):
    def program(torch, device):
        model, inputs = torch.nn.Linear(4, 3).to(device), torch.randn(8, 4).to(device)
        stepper = getattr(torch.optim, optimizer)(model.parameters(), 0.1, **options)
        scaler, seen = torch.amp.GradScaler(device, init_scale=4.0, growth_interval=2), []
        for spoilt in (1, 0, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0, 1):
            stepper.zero_grad()
            scaler.scale(model(inputs * (1e38 if spoilt else 1.0)).square().sum()).backward()
            seen.append(None if spoilt else model.bias.grad.clone())
            scaler.step(stepper)
            scaler.update()
            if watched:
                seen.append(scaler.get_scale())
        return seen, scaler.state_dict(), list(model.parameters()), copy.deepcopy(stepper.state_dict()["state"])

    agree_on(gpu, program, (1e-4, 1e-5))


def test_a_wrapped_step_is_not_called_on_overflow_and_a_pickled_scaler_is_up_to_date(gpu):
    weight, calls = torchshim.ones(3, device=gpu, requires_grad=True), []
    optimizer, scaler = torchshim.optim.SGD([weight], 0.1), torchshim.amp.GradScaler(init_scale=8.0)
    for wrapped in (False, True):
        if wrapped:
            optimizer.step = lambda: calls.append(None)
        scaler.scale((weight * 1e38).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert pickle.loads(pickle.dumps(scaler)).get_scale() == (2 if wrapped else 4)
    assert not calls and weight.tolist() == [1] * 3
