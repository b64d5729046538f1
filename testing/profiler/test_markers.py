"""What training frameworks and GPU scripts call around a profiler."""

import pytest

import torchshim
from testing.oracle import agree
from torchshim.cuda import nvtx


def test_running_profiler_can_be_found_and_stopped():
    agree(lambda torch: (torch.autograd._profiler_enabled(), torch.autograd.kineto_available(),
                         torch.profiler.kineto_available()))
    with torchshim.profiler.profile() as profile:
        torchshim.ones(2).sin()
        assert torchshim.autograd._profiler_enabled()
        torchshim.autograd._disable_profiler()
        torchshim.ones(2).cos()
    names = {event.name for event in profile.events()}
    assert "call::sin" in names and "call::cos" not in names and not torchshim.autograd._profiler_enabled()


def test_nvtx_ranges_are_regions_of_the_profile():
    with torchshim.profiler.profile() as profile:
        free = nvtx.range_start("free")
        depths = [nvtx.range_push("outer")]
        with nvtx.range("step {}", 3):
            nvtx.mark("here")
        depths += [nvtx.range_pop(), nvtx.range_pop()]
        nvtx.range_end(free)
    assert depths == [0, 0, -1]
    assert {event.name: event.cpu_parent and event.cpu_parent.name for event in profile.events()} == {
        "free": None, "outer": "free", "step 3": "outer", "here": "step 3"}


def test_emit_nvtx_says_that_it_emits_nothing():
    with torchshim.autograd.profiler.emit_nvtx(enabled=False) as nothing:
        assert nothing is None
    with pytest.warns(UserWarning, match="no ranges"), torchshim.autograd.profiler.emit_nvtx():
        pass


@pytest.mark.usefixtures("gpu")
def test_memory_summary_shows_the_allocators_figures(monkeypatch):
    figures = {"bytes_in_use": 1 << 20, "peak_bytes_in_use": 3 << 20, "pool_bytes": 8 << 20, "peak_pool_bytes": 9 << 20}
    monkeypatch.setattr(torchshim.cuda._devices, "memory_figures", lambda device: figures)
    assert torchshim.cuda.memory_stats()["allocated_bytes.all.peak"] == 3 << 20
    assert torchshim.cuda.memory_summary(0).split() == (
        "cuda:0 Current Peak Allocated 1.0 MiB 3.0 MiB Reserved 8.0 MiB 9.0 MiB".split())
