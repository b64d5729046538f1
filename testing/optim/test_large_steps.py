"""A step on many parameters runs in parts."""

import pytest

import torchshim
from testing.oracle import agree
from torchshim._engine.backends.registry import HOST


@pytest.mark.usefixtures("executor")
def test_step_in_parts_agrees(monkeypatch):
    def program(torch):
        model = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(3)))
        optimizer = torch.optim.AdamW(model.parameters(), 0.1, weight_decay=0.1)
        for batch in torch.randn(2, 5, 4):
            optimizer.zero_grad()
            model(batch).square().sum().backward()
            optimizer.step()
        return list(model.parameters()), optimizer.state_dict()["state"]

    monkeypatch.setattr(HOST, "update_bytes", lambda _: 3 * 4 * 20)  # one layer with its two moments
    torchshim.report(reset=True)
    agree(program)
    assert sum(count for (reason, _), count in torchshim.report().cuts.items() if "large optimizer step" in reason) == 4
