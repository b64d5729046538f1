"""The profiler's figures for memory and arithmetic."""

import contextlib
import functools
import gc
import json

import torchshim
from testing.oracle import agree
from torchshim import profiler
from torchshim._tensor.backward import AccumulateGrad


def totals(profile, field):
    return {event.key: getattr(event, field) for event in profile.key_averages() if getattr(event, field)}


@contextlib.contextmanager
def collecting_region(torch, name):
    """A region at whose end the cycles that were made in it are freed. The first trace of a kernel may leave some."""
    with torch.profiler.record_function(name):
        gc.disable()
        try:
            yield
        finally:
            gc.collect(0)
            gc.enable()


def test_regions_have_pytorchs_figures():
    def program(torch):
        region, model = functools.partial(collecting_region, torch), torch.nn.Linear(100, 50)
        with torch.profiler.profile(profile_memory=True) as profile:
            with region("made"):
                data = torch.ones(30, 100)
                with region("inner"):
                    kept = [data.double(), data.t(), data.add_(1), data[:2].exp(), torch.ones(9, device="meta")]
            with region("forward"):
                hidden = model(data).tanh()
            with region("backward"):
                hidden.sum().backward()
            with region("dropped"):
                del hidden, kept
                model.zero_grad()
        return {event.key: event.cpu_memory_usage for event in sorted(profile.key_averages(), key=lambda item: item.key)
                if event.key in ("made", "inner", "forward", "backward", "dropped")}

    agree(program)


def test_calls_own_their_results_and_the_table_shows_them(device, tmp_path):
    side, plain = "cpu" if device == "cpu" else "device", AccumulateGrad.backward
    with profiler.profile(profile_memory=True) as profile:
        data = torchshim.ones(256, 2, device=device)
        result = (data * 2).sum(1)
    del result
    assert totals(profile, f"self_{side}_memory_usage") == {"call::ones": 2048, "call::mul": 2048, "call::sum": 1024,
                                                           "[memory]": -2048}
    lines = profile.key_averages().table(sort_by=f"self_{device}_memory_usage").splitlines()
    assert f"Self {device.upper()} Mem" in lines[1] and "2.00 KB" in lines[3] and AccumulateGrad.backward is plain
    profile.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["args"]["Bytes"] for event in events if event["name"] == "[memory]") == 3072


def test_arithmetic_of_both_passes():
    weight = torchshim.ones(100, 200, requires_grad=True)
    with profiler.profile(with_flops=True) as profile:
        (torchshim.ones(50, 100) @ weight).sum().backward()
    assert totals(profile, "flops") == {"call::matmul": 2_000_000, "call::backward": 2_000_000}
    assert "Total MFLOPs" in profile.key_averages().table(sort_by="flops")
    assert {event.device_type for event in profile.events()} == {profiler.DeviceType.CPU}
