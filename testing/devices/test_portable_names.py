"""What scripts that serve any device ask of `torch.cpu`, `torch.cuda` and the back ends."""

import pytest

import torchshim
from testing.oracle import agree
from torchshim import cuda


def test_streams_of_the_cpu():
    def program(torch):
        cpu = torch.cpu
        side, event, default = cpu.Stream(), cpu.Event(), cpu.current_stream()
        side.wait_stream(default)
        with cpu.stream(side), cpu.StreamContext(None):
            inside, result = cpu.current_stream(), torch.ones(2) * 2
            event.record(side)
        event.wait()
        event.synchronize()
        return inside is side, cpu.current_stream() is default, event.query(), result

    agree(program)


def test_answers_without_an_accelerator(monkeypatch):
    monkeypatch.setattr(cuda._devices, "device_count", lambda: 0)
    agree(lambda torch: (torch.cuda.get_arch_list(), len(torch.cuda.default_generators),
                         dict(torch.cuda.memory_stats()), torch.cuda.memory_stats_as_nested_dict(),
                         torch.cuda.memory_cached(), torch.cuda.max_memory_cached(),
                         torch.backends.cuda.is_flash_attention_available(),
                         torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()))


@pytest.mark.usefixtures("gpu")
def test_answers_follow_the_device(monkeypatch):
    monkeypatch.setattr(cuda._devices, "get_device_capability", lambda device=None: (9, 0))
    monkeypatch.setattr(cuda._devices, "memory_figures", lambda device: {"bytes_in_use": 5, "peak_pool_bytes": 8})
    assert cuda.is_tf32_supported() and cuda.get_arch_list() == ["sm_90"]
    assert cuda.memory_stats_as_nested_dict()["reserved_bytes"] == {"all": {"current": 5, "peak": 8}}


def test_default_generator_is_the_devices_stream(gpu):
    draws = []
    for seed in (cuda.default_generators[0].manual_seed, cuda.manual_seed):
        seed(5)
        draws.append(torchshim.rand(3, device=gpu).tolist())
    assert draws[0] == draws[1]


def test_choice_of_narrow_sums_is_remembered():
    flags = torchshim.backends.cuda
    for allowed in (True, False):
        flags.allow_fp16_bf16_reduction_math_sdp(allowed)
        assert flags.fp16_bf16_reduction_math_sdp_allowed() is allowed


def test_override_tools_at_their_other_paths():
    def program(torch):
        class Duck:
            @classmethod
            def __torch_function__(cls, func, types, args, kwargs=None):
                return func.__name__, len(types), args[1:], kwargs

        return [(home.has_torch_function((Duck(),)), home.handle_torch_function(abs, (Duck(),), 1, 2, key=3))
                for home in (torch.autograd, torch.nn.functional)], torch.autograd.is_tensor_like(Duck())

    agree(program)
