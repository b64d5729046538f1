"""GradScaler skips, shrinks and grows as PyTorch's does."""

# pylint: disable=missing-function-docstring
import pytest

from testing.oracle import agree, fail_alike


def prepared(torch, dtype=None):
    weight = torch.ones(3, dtype=dtype, requires_grad=True)
    return weight, torch.optim.SGD([weight], 0.1, 0.9)


def test_a_run_with_overflows(executor):  # pylint: disable=unused-argument
    def program(torch):
        (weight, optimizer), history = prepared(torch), []
        scaler = torch.amp.GradScaler("cpu", 1000.0, 3.0, 0.3, 2)
        for step, factor in enumerate([1, 1, 1, float("inf"), 1, float("nan"), 1e38, 1, 1]):
            optimizer.zero_grad()
            scaler.scale((weight ** 2).sum() * factor).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update(5.0 if step == 7 else None)
            history.append((weight.detach().clone(), scaler.state_dict()))
        return history

    agree(program)


@pytest.mark.filterwarnings("ignore:.*Disabling")
def test_settings_and_disabled_scalers():
    def program(torch):
        scaler, other = torch.GradScaler("cpu"), torch.cpu.amp.GradScaler()
        scaler.set_growth_factor(4.0)
        scaler.set_backoff_factor(0.25)
        scaler.set_growth_interval(7)
        other.load_state_dict(scaler.state_dict())
        results = [other.get_growth_factor(), other.get_backoff_factor(), other.get_growth_interval(),
                   other.get_scale(), other.scale([torch.ones(2).half() / 4, (torch.ones(()).half(),)])]
        for disabled in (torch.cuda.amp.GradScaler(), torch.amp.GradScaler("cpu", enabled=False)):
            weight, optimizer = prepared(torch)
            disabled.scale(weight.sum()).backward()
            disabled.step(optimizer)
            disabled.update()
            results.append((weight, disabled.is_enabled(), disabled.get_scale(), disabled.state_dict()))
        return results

    agree(program)


@pytest.mark.parametrize("calls", ["unscale_ unscale_", "step step", "step unscale_", "update", "half"])
def test_misuse(calls):
    def program(torch):
        weight, optimizer = prepared(torch, torch.float16 if calls == "half" else None)
        scaler = torch.amp.GradScaler("cpu", 2.0)
        scaler.scale(weight.sum()).backward()
        for name in calls.replace("half", "step").split():
            getattr(scaler, name)(*([] if name == "update" else [optimizer]))

    fail_alike(program)
