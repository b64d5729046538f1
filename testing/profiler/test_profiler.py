"""`torch.profiler`: PyTorch's schedules and regions, and what the engine shows."""

import gzip
import json
import threading
import time

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, fail_alike, submodule
from testing.processes import run_script
from torchshim import profiler
from torchshim._tensor import interception

pytestmark = pytest.mark.filterwarnings("ignore:The schedule has no warm-up")


def regions(prof):
    return sorted((item.key, item.count) for item in prof.key_averages() if "::" not in item.key)


@pytest.mark.parametrize("options", [
    {"wait": 1, "warmup": 1, "active": 2}, {"wait": 0, "warmup": 0, "active": 1, "repeat": 3},
    {"wait": 2, "warmup": 0, "active": 1, "repeat": 2, "skip_first": 3, "skip_first_wait": 1},
    {"wait": 3, "warmup": 2, "active": 3, "repeat": 1, "skip_first": 1}])
def test_schedule(options):
    agree(lambda torch: [torch.profiler.schedule(**options)(step).name for step in range(20)])


def test_enumerations_and_activities():
    for name in ("ProfilerAction", "ProfilerActivity"):
        for member in getattr(profiler, name):
            assert member.value == getattr(getattr(pytorch.profiler, name), member.name).value
    agree(lambda torch: [item.name for item in torch.profiler.supported_activities()])


def test_bad_schedule_and_early_results_raise():
    fail_alike(lambda torch: torch.profiler.schedule(wait=0, warmup=1, active=0), "active=0")
    fail_alike(lambda torch: torch.profiler.profile().key_averages(), "no results yet")


@pytest.mark.parametrize("wait, acc_events", [(1, False), (0, False), (1, True)])
def test_cycles_end_at_the_same_steps_with_the_same_regions(wait, acc_events):
    def program(torch):
        seen = []
        with torch.profiler.profile(
                schedule=torch.profiler.schedule(wait=wait, warmup=wait, active=2), acc_events=acc_events,
                on_trace_ready=lambda prof: seen.append((prof.step_num, regions(prof)))) as prof:
            for step in range(6):
                with torch.profiler.record_function(f"step #{step}, a=b"):
                    torch.ones(2).sum()
                prof.step()
        return seen

    agree(program)


@pytest.mark.parametrize("module", ["profiler", "autograd.profiler"])
def test_regions_nest(module):
    def program(torch):
        def descend(depth):
            with torch.autograd.profiler.record_function(f"inner {depth}"):
                return descend(depth - 1) if depth else torch.profiler.record_function("rest")(time.sleep)(0.002)

        descend(1)
        with submodule(torch, module).profile() as prof, torch.profiler.record_function("outer", "note"):
            descend(2)
        events = prof.events() if hasattr(prof, "events") else prof.function_events
        assert isinstance(events, torch.autograd.profiler.EventList)
        assert all(event.cpu_time_total >= 2000 for event in events) and events[-1].self_cpu_time_total >= 2000
        assert events.self_cpu_time_total == pytest.approx(events[0].time_range.elapsed_us())
        return regions(prof), [event.cpu_parent and event.cpu_parent.name for event in events]

    agree(program)


def test_work_shows_where_it_runs_and_not_where_it_is_recorded(executor):
    weight = torchshim.ones(64, 32, requires_grad=True)
    with profiler.profile(record_shapes=True, with_stack=True) as prof:
        with profiler.record_function("forward"):
            loss = (weight @ weight.T).tanh().sum()
        with profiler.record_function("read"):
            assert loss.item() == pytest.approx(64 * 64)
    events = {event.name: event for event in prof.events()}
    assert events["call::matmul"].cpu_parent.name == "forward"
    assert events["call::matmul"].input_shapes == [[64, 32], [32, 64]] and __file__ in events["call::tanh"].stack[0]
    assert events["engine::run at a value was read"].cpu_parent.cpu_parent.name == "read"
    assert ("numpy::tanh" in events) == (executor == "interpret")
    assert any(name.startswith("xla::") for name in events) == (executor == "compile")
    table = prof.key_averages(group_by_input_shape=True, group_by_stack_n=1).table(sort_by="cpu_time_total")
    assert all(text in table for text in ("Self CPU %", "[[64, 32], [32, 64]]", "test_profiler.py:", "time to record"))


def test_table_sorts_limits_and_refuses_unknown_keys():
    with profiler.profile() as prof, profiler.record_function("a region with a long name"):
        for _ in range(3):
            torchshim.ones(1)
    rows = prof.key_averages().table(sort_by="count", row_limit=1, header="title", time_unit="s").splitlines()
    assert rows[0] == "title" and rows[4].split()[::6] == ["call::ones", "3"] and set(rows[5]) == {"-", " "}
    top = prof.events().table(top_level_events_only=True, max_name_column_width=11)
    assert "a region..." in top and "call::ones" not in top
    with pytest.raises(AttributeError, match="cannot sort by 'speed'"):
        prof.key_averages().table(sort_by="speed")


@pytest.mark.parametrize("use_gzip", [False, True])
def test_trace_files(tmp_path, use_gzip):
    def program(torch):
        folder = tmp_path / torch.__name__
        with torch.profiler.profile(
                schedule=torch.profiler.schedule(wait=0, warmup=1, active=2, repeat=1),
                on_trace_ready=torch.profiler.tensorboard_trace_handler(str(folder), "worker", use_gzip)) as prof:
            prof.step()
            prof.add_metadata("run", "first")
            prof.add_metadata_json("sizes", "[1, 2]")
            for _ in range(3):
                with torch.profiler.record_function("work"):
                    torch.ones(3).sum().item()
                prof.step()
        (path,) = folder.iterdir()
        trace = json.loads((gzip.decompress if use_gzip else bytes)(path.read_bytes()))
        marked = sorted((item for item in trace["traceEvents"] if item.get("cat") == "user_annotation"),
                        key=lambda item: item["ts"])
        return (path.name.split(".")[0], path.suffixes[1:], trace["run"], trace["sizes"],
                [(item["ph"], item["name"], item["dur"] > 0) for item in marked])

    agree(program)


def test_other_threads_and_forked_workers_go_on():
    loader = torchshim.utils.data.DataLoader(range(4), 2, num_workers=1)
    with profiler.profile() as prof:
        thread = threading.Thread(target=profiler.record_function("elsewhere")(lambda: None))
        thread.start()
        thread.join()
        assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]
    assert regions(prof) == [("elsewhere", 1)]


def test_a_failure_or_a_second_profiler_leaves_nothing_behind():
    before = list(interception.LAYERS)
    with pytest.raises(RuntimeError, match="out of bounds"), profiler.profile():
        with pytest.raises(RuntimeError, match="already running"):
            profiler.profile().start()
        torchshim.ones(2).gather(0, (torchshim.ones(1, requires_grad=True) * 9).long())
    assert interception.LAYERS == before
    with profiler.profile() as prof:
        torchshim.ones(1)
    assert "call::ones" in [event.name for event in prof.events()]


@pytest.mark.thorough
def test_a_tensor_like_object_is_first_met_under_the_profiler_or_autocast(tmp_path):
    run_script(tmp_path, """
        import torch
        from torchshim._tensor import interception

        class Like:
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                return func.__name__

        for context in (torch.profiler.profile(), torch.autocast("cpu")):
            interception.LAYERS[:] = [entry for entry in interception.LAYERS if entry[0]]
            with context:
                assert torch.mm(Like(), Like()) == "mm"
    """)
