"""A long graph whose examples do not meet is dealt out to the cores, and still gives PyTorch's numbers."""

import collections

import pytest

import torchshim as torch
from testing.oracle import agree, assert_same
from testing.processes import run_script
from torchshim._engine import costs, crew, devices, execution, recording


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(devices, "core_count", lambda: 2)
    monkeypatch.setattr(execution, "_executables", collections.OrderedDict())


@pytest.fixture(name="at_any_size")
def small_graphs_count_as_long(monkeypatch):
    monkeypatch.setattr(costs, "SHORT_FORWARD", 0)
    monkeypatch.setattr(costs, "may_share", lambda *_: True)
    monkeypatch.setattr(costs, "worth_sharing", lambda whole, share, *_: share < 0.7 * whole)
    with recording.using_executor("compile"):
        yield


def share_counts():
    """The number of shares of each graph that was dealt out."""
    return [item.crew.plan.count for item in execution._executables.values() if item.crew]


def language_model(module):
    """Tied weights, attention, and labels that are the inputs, some of them ignored."""
    nn, ids = module.nn, module.randint(11, (12, 9))
    table, layer = nn.Embedding(11, 8, padding_idx=0), nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    mask = nn.Transformer.generate_square_subsequent_mask(9)

    def loss():
        scores = layer(table(ids), mask, is_causal=True) @ table.weight.T
        return nn.functional.cross_entropy(scores[:, :-1].flatten(0, 1), ids[:, 1:].flatten(), ignore_index=0), scores

    return nn.ModuleList([table, layer]), loss


def recurrent(kind, **options):
    def build(module):
        model, inputs = getattr(module.nn, kind)(4, 6, 2, **options), module.randn(6, 12, 4)
        return model, lambda: ((outputs := model(inputs)[0]).square().mean(), outputs)

    return build


def convolutional(norm):
    def build(module):
        nn, images, labels = module.nn, module.randn(12, 2, 8, 8), module.randint(3, (12,))
        model = nn.Sequential(nn.Conv2d(2, 4, 3, padding=1), norm(nn), nn.GELU(), nn.MaxPool2d(2),
                              nn.Conv2d(4, 4, 3, 2, 1, groups=4), nn.Flatten(), nn.Linear(16, 3))
        return model, lambda: (nn.functional.cross_entropy(scores := model(images), labels), scores)

    return build


def train(module, build):
    """Two steps of two batches each, with clipping."""
    (model, forward), results = build(module), []
    optimizer = module.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for _ in range(2):
        optimizer.zero_grad()
        for _ in range(2):
            loss, outputs = forward()
            loss.backward()
        results += [module.nn.utils.clip_grad_norm_(model.parameters(), 0.5)]
        optimizer.step()
        results += [loss, outputs]
    return results, dict(model.state_dict())


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize("build, cores", [
    (language_model, 2), (language_model, 3), (recurrent("LSTM", batch_first=True, proj_size=3), 2),
    (recurrent("GRU", bidirectional=True), 4), (convolutional(lambda nn: nn.GroupNorm(2, 4)), 2),
], ids=["transformer", "transformer on 3", "lstm", "gru on 4", "convolutions"])
def test_training_agrees(build, cores, monkeypatch):
    monkeypatch.setattr(devices, "core_count", lambda: cores)
    agree(lambda module: train(module, build))
    assert set(share_counts()) == {cores}


@pytest.mark.usefixtures("at_any_size")
def test_batch_statistics_keep_a_graph_whole():
    agree(lambda module: train(module, convolutional(lambda nn: nn.BatchNorm2d(4))))
    assert not share_counts()


@pytest.mark.usefixtures("at_any_size")
def test_dropout_drops_the_same_elements():
    def program():
        torch.manual_seed(0)
        inputs, weight = torch.randn(128, 64), torch.randn(64, 128, requires_grad=True)
        outputs = torch.nn.functional.dropout(inputs @ weight)
        (outputs @ weight.T).square().sum().backward()
        return (outputs == 0).tolist()

    shared = program()
    with recording.using_executor("interpret"):
        assert program() == shared and share_counts() == [2]


@pytest.mark.usefixtures("at_any_size")
def test_a_bad_label_in_the_last_share_updates_nothing():
    model, inputs, shifts = torch.nn.Linear(64, 64), torch.randn(128, 64), torch.tensor([0] * 127 + [64])
    optimizer, before = torch.optim.SGD(model.parameters(), 0.05), model.weight.tolist()
    scores = model(inputs)
    with pytest.raises(IndexError, match="out of bounds"):
        torch.nn.functional.cross_entropy(scores, scores.argmax(1) + shifts, reduction="sum").backward()
        optimizer.step()
    assert model.weight.tolist() == before and share_counts() == [2]


def long_step(rows):
    model = torch.nn.Sequential(torch.nn.Linear(128, 512), torch.nn.GELU(), torch.nn.Linear(512, 128))
    optimizer, inputs = torch.optim.SGD(model.parameters(), 0.01), torch.randn(rows, 128)

    def step():
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    for _ in range(4):
        step()
    return step


def test_a_long_step_is_dealt_out_and_its_update_is_not():
    step = long_step(4096)
    torch.report(reset=True)
    for _ in range(3):
        step()
    report = torch.report()
    assert (report.compiles, report.interpreted_runs, report.compiled_runs, share_counts()) == (0, 0, 6, [2])


def test_a_batch_that_the_cores_do_not_divide_stays_whole(monkeypatch):
    monkeypatch.setattr(devices, "core_count", lambda: 3)
    long_step(4096)
    assert execution._executables and not share_counts()


@pytest.mark.parametrize("rows, expected", [(4, []), (256, [2])])
def test_a_graph_that_mostly_reads_weights_stays_whole(rows, expected):
    hidden, weight = torch.ones(rows, 2048), torch.eye(2048)
    with recording.using_executor("compile"):
        for _ in range(48):
            hidden = (hidden @ weight).relu()
        assert hidden.sum().item() == rows * 2048 and share_counts() == expected


def test_ctrl_c_while_the_shares_run_loses_nothing(monkeypatch):
    run, inputs, weight = crew.Crew.run, torch.randn(8192, 256), torch.randn(256, 256)

    def interrupted(*arguments):
        run(*arguments)
        raise KeyboardInterrupt

    with recording.using_executor("compile"):
        total = (inputs @ weight @ weight @ weight).tanh().square().mean()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(crew.Crew, "run", interrupted)
            total.item()
        first = total.item()
    assert_same(first, (inputs @ weight @ weight @ weight).tanh().square().mean().item())


def test_a_second_run_loads_every_share_from_disk(tmp_path):
    script = """
        import torchshim as torch
        from torchshim._engine import devices, execution
        devices.core_count = lambda: 2
        torch.manual_seed(0)
        inputs, weight = torch.randn(8192, 256), torch.randn(256, 256)
        for _ in range(3):
            total = (inputs @ weight @ weight @ weight).tanh().sum().item()
        print(total, *[item.from_disk for item in execution._executables.values() if item.crew])
    """
    cold, warm = (run_script(tmp_path, script, TORCHSHIM_CACHE_DIR=str(tmp_path / "cache")).stdout.split()
                  for _ in range(2))
    assert (cold[1:], warm) == (["False"], [cold[0], "True"])
