"""`cuda`, `accelerator` and `cpu`: as PyTorch without a GPU, and on virtual devices."""
# pylint: disable=missing-function-docstring

import pytest

import torchshim as torch
from testing.oracle import agree, fail_alike
from torchshim._tensor import devices

# pylint: disable=redefined-outer-name


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setenv("TORCHSHIM_VIRTUAL_GPUS", "2")
    monkeypatch.setattr(devices.Current, "index", 0)
    yield
    torch.cuda.synchronize()  # while the second is still there


def test_without_an_accelerator():
    def program(torch):
        cuda, accelerator, cpu = torch.cuda, torch.accelerator, torch.cpu
        with cuda.device(-1), cuda.device_of(torch.ones(1)), accelerator.device_index(None):
            pass
        return (cuda.is_available(), cuda.device_count(), cuda.is_initialized(), cuda.is_bf16_supported(),
                cuda.manual_seed(1), cuda.manual_seed_all(2), cuda.seed(), cuda.seed_all(), cuda.get_rng_state_all(),
                cuda.set_rng_state_all([]), torch.rand(1), cuda.empty_cache(), cuda.memory_allocated(),
                cuda.max_memory_allocated(), cuda.memory_reserved(), cuda.max_memory_reserved(),
                accelerator.is_available(), accelerator.device_count(), accelerator.current_accelerator(),
                cpu.is_available(), cpu.is_initialized(), cpu.device_count(), cpu.current_device(),
                cpu.set_device("cpu"),
                cpu.synchronize(), torch.get_device_module() is cpu, torch.get_device_module("cuda:0") is cuda)

    agree(program)
    for name in ("init", "current_device", "synchronize", "get_device_name", "current_stream", "mem_get_info"):
        fail_alike(lambda torch, name=name: getattr(torch.cuda, name)())
    for name in ("current_device_index", "synchronize", "current_stream"):
        fail_alike(lambda torch, name=name: getattr(torch.accelerator, name)())


@pytest.mark.usefixtures("two_gpus")
def test_choosing_a_device():
    cuda, accelerator = torch.cuda, torch.accelerator
    cuda.set_device("cuda:1")
    tensor = torch.ones(2).cuda()
    assert repr(tensor) == "tensor([1., 1.], device='cuda:1')" and tensor.get_device() == 1
    assert tensor.type() == "torch.cuda.FloatTensor" and isinstance(tensor, cuda.FloatTensor)
    assert cuda.LongTensor([1]).device == torch.ones(1).type(cuda.HalfTensor).device == tensor.new(1).device
    with cuda.device(0):
        assert cuda.current_device() == accelerator.current_device_idx() == 0
        with cuda.device_of(tensor):
            assert torch.ones(1, device="cuda").device == tensor.device
    assert accelerator.current_device_index() == 1 and accelerator.current_accelerator() == torch.device("cuda")
    accelerator.set_device_index(0)
    accelerator.set_device_idx(-1)
    assert cuda.current_device() == 0 and cuda.is_initialized() and cuda.is_bf16_supported()
    assert tensor.data_ptr() + 4 == tensor[1:].data_ptr() != tensor.clone().data_ptr() + 4
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        cuda.set_device(2)
    with pytest.raises(ValueError, match="Expected a cuda device"):
        cuda.set_device("cpu")


@pytest.mark.usefixtures("two_gpus")
def test_describing_a_device():
    cuda, accelerator = torch.cuda, torch.accelerator
    total = cuda.get_device_properties(1).total_memory
    assert "virtual" in cuda.get_device_name() and cuda.get_device_capability() == (0, 0)
    assert cuda.mem_get_info() == accelerator.get_memory_info() == (total, total)
    assert not any(figure(0) for figure in (accelerator.memory_allocated, accelerator.max_memory_allocated,
                                            accelerator.memory_reserved, accelerator.max_memory_reserved))


@pytest.mark.usefixtures("two_gpus")
def test_random_state():
    torch.cuda.manual_seed_all(5)
    states, first = torch.cuda.get_rng_state_all(), torch.rand(3, device="cuda").tolist()
    torch.cuda.set_rng_state_all(states)
    assert torch.rand(3, device="cuda").tolist() == first and torch.cuda.initial_seed() == 5
    torch.cuda.manual_seed_all(5)
    assert torch.equal(torch.cuda.get_rng_state(1), states[0])
    runs = []
    for _ in range(2):
        torch.cuda.set_rng_state(torch.arange(16).byte())  # the size of PyTorch's state on a GPU
        runs.append(torch.rand(3, device="cuda").tolist())
    assert runs[0] == runs[1] != first


@pytest.mark.usefixtures("two_gpus")
def test_an_accelerator_leaves_the_cpus_stream_alone():
    def program(module):
        if module is torch:
            torch.cuda.manual_seed(100)
            noise = torch.nn.functional.dropout(torch.randn(40, device="cuda:1")).bernoulli_().exponential_()
            noise.multinomial(1).random_(3)
            torch.cuda.set_rng_state(torch.cuda.get_rng_state(1))
        return module.randperm(6)

    agree(program)


@pytest.mark.usefixtures("two_gpus")
def test_each_device_has_a_stream_of_its_own():
    def draws():
        return [torch.rand(3, device=name).tolist() for name in ("cpu", "cuda:0", "cuda:1")]

    torch.manual_seed(3)
    first, second = draws(), draws()
    own = torch.rand(3, device="cuda", generator=torch.Generator("cuda").manual_seed(3)).tolist()
    assert first[0] != first[1] == first[2] == own
    torch.manual_seed(3)
    with torch.random.fork_rng():
        draws()
    with torch.random.fork_rng([1]):
        assert draws() == first
    assert draws() == [first[0], second[1], first[2]]


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_the_same_mask_again(reentrant):
    ones = torch.ones(100, device="cuda:1", requires_grad=True)
    kept = torch.utils.checkpoint.checkpoint(lambda x: torch.dropout(x, 0.5, True), ones, use_reentrant=reentrant)
    kept.sum().backward()
    assert torch.equal(ones.grad, kept) and 0 < kept.count_nonzero() < 100


@pytest.mark.usefixtures("two_gpus")
def test_streams_and_events():
    cuda = torch.cuda
    side, start, end = cuda.Stream(1), cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    start.record()
    with cuda.stream(side):
        assert cuda.current_stream() is torch.accelerator.current_stream() is side and cuda.current_device() == 1
        result = torch.ones(600, 600, device="cuda") * 2
        result.record_stream(side)
    assert cuda.current_device() == 0 and cuda.current_stream(1) is cuda.default_stream(1)
    cuda.current_stream().wait_stream(side)
    assert result._storage.value.graph is not None
    side.record_event(end)
    assert result._storage.value.graph is None and start.elapsed_time(end) >= 0 and end.query() and side.query()
    with cuda.StreamContext(None), side:
        torch.accelerator.set_stream(cuda.default_stream(0))
        assert cuda.current_device() == 0 and not cuda.is_current_stream_capturing()
    with pytest.raises(ValueError, match="enable_timing"):
        cuda.Event().elapsed_time(end)


def test_generic_streams_and_events_on_the_cpu():
    def program(torch):
        with torch.Stream() as stream:
            stream.synchronize()
        return stream.device.type, stream.query(), torch.Event(device="cpu", blocking=True).query()

    agree(program)
    fail_alike(lambda torch: torch.Event().record(), "doesn't support events")


@pytest.mark.usefixtures("two_gpus")
def test_generic_streams_and_events_on_an_accelerator():
    start, end = (torch.Event(enable_timing=True) for _ in range(2))
    with torch.Stream("cuda:1") as stream:
        assert torch.cuda.current_stream() is stream and torch.cuda.current_device() == 1
        start.record()
        stream.record_event(end)
    assert start.elapsed_time(end) >= 0 and torch.cuda.current_device() == 0
