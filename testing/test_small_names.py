"""Settings, questions and helpers of a few lines each, from all namespaces."""

import copy
import inspect
import io
import os

import pytest
import torch as pytorch

import torchshim
from testing.checkpoint.sides import dcp_of, quietly
from testing.oracle import agree, fail_alike, submodule

STORAGES = "BFloat16 Bool Byte Char ComplexDouble ComplexFloat Double Float Half Int Long Short".split()


@pytest.mark.parametrize("kind", ["cpu", "ipu", "xla"])
def test_autocast_settings_by_their_old_names(kind):
    def program(torch):
        def state():
            return (getattr(torch, f"is_autocast_{kind}_enabled")(), getattr(torch, f"get_autocast_{kind}_dtype")(),
                    torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind), torch.is_autocast_enabled())

        states = [state()]
        for enabled, dtype in ((True, torch.float64), states[0][:2]):
            getattr(torch, f"set_autocast_{kind}_enabled")(enabled)
            getattr(torch, f"set_autocast_{kind}_dtype")(dtype)
            states.append(state())
        return states

    agree(program)


def test_answers_about_the_installation():
    agree(lambda torch: (torch.has_lapack, torch.has_spectral, torch.cuda.has_half, torch.cuda.has_magma,
                         torch.get_file_path(torch.__name__, "__init__.py") == os.path.abspath(torch.__file__),
                         torch.has_mkl == torch.backends.mkl.is_available(),
                         torch.has_openmp == torch.backends.openmp.is_available(),
                         torch.rand(2, generator=torch.random.thread_safe_generator()), torch.thread_safe_generator()))


def test_capabilities_of_the_cpu():
    ours = torchshim.cpu.get_capabilities()
    assert len(ours) > 4 and ours.items() <= pytorch.cpu.get_capabilities().items()


def test_small_helpers():
    def program(torch):
        class Base:
            name = torch.classproperty(lambda cls: cls.__name__)

        return (Base.name, type("Child", (Base,), {})().name, torch.wait(torch.fork(torch.add, torch.ones(2), 3)),
                torch.sym_constrain_range(3, min=3, max=3), torch.sym_constrain_range_for_size(0))

    agree(program)


@pytest.mark.parametrize("program", [
    lambda torch: torch.sym_constrain_range(3, min=4), lambda torch: torch.sym_constrain_range(3, max=2),
    lambda torch: torch.sym_constrain_range_for_size(-1), lambda torch: torch.sym_constrain_range_for_size(1, max=2),
    lambda torch: torch.nn.Module().forward(), lambda torch: torch.nn.Module().set_extra_state({}),
    lambda torch: torch.nn.Module().get_extra_state(),
    lambda torch: torch.accelerator.memory_stats(), lambda torch: torch.cuda.FloatStorage(2)])
def test_refusals(program):
    fail_alike(program)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("label", STORAGES)
def test_typed_storages_of_an_accelerator(label):
    kind = getattr(torchshim.cuda, f"{label}Storage")
    made, expected = kind([1, 0]), getattr(pytorch, f"{label}Storage")([1, 0])
    assert (str(made.dtype), made.tolist(), made.is_cuda) == (str(expected.dtype), expected.tolist(), True)
    assert isinstance(made, kind) and not isinstance(made.cpu(), kind)


def test_questions_about_an_accelerator(gpu, monkeypatch):
    for dtype in torchshim.accelerator.get_device_capability()["supported_dtypes"]:
        assert torchshim.ones(1, device=gpu).to(dtype).float().item() == 1
    assert "allocated_bytes.all.peak" in torchshim.accelerator.memory_stats()
    assert torchshim.cuda.get_allocator_backend() == "native"
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.25")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_ALLOCATOR", "cuda_async")
    assert torchshim.cuda.get_per_process_memory_fraction() == 0.25
    assert torchshim.cuda.get_allocator_backend() == "cudaMallocAsync"


@pytest.mark.usefixtures("executor")
def test_saved_tensors_may_be_overwritten_where_that_is_allowed():
    def program(torch):
        class Square(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: ctx.save_for_backward(x) or x * x)
            backward = staticmethod(lambda ctx, grad: 2 * ctx.saved_tensors[0] * grad)

        leaf = torch.randn(3, requires_grad=True)
        with torch.autograd.graph.allow_mutation_on_saved_tensors():
            hidden = leaf.clone()
            loss = (Square.apply(hidden) + hidden.sin() + Square.apply(leaf)).sum()
            hidden.mul_(5)
            with torch.no_grad():
                leaf.add_(1)
            loss.backward()
        return leaf.grad

    agree(program)


def test_counters_of_the_profiler():
    def program(torch):
        tracker, unique = torch.autograd.profiler.KinetoStepTracker, torch.autograd.profiler.EnforceUnique()
        unique.see(1, 2)
        unique.see(2, 1)
        with pytest.raises(RuntimeError):
            unique.see(1, 2)
        start = tracker.current_step()
        tracker.init_step_count("b")
        counts = [tracker.increment_step(name) - start for name in "aabbb"]
        return counts, [tracker.erase_step_count(name) for name in "aba"]

    agree(program)


@pytest.mark.usefixtures("executor")
def test_optimizer_steps_on_swapped_parameters_and_comes_back():
    def program(torch):
        own = [torch.randn(3, requires_grad=True) for _ in range(2)]
        optimizer = torch.optim.Adam([{"params": own[:1]}, {"params": own[1:], "lr": 0.5}])

        def step(params):
            (params[0] * params[1]).sum().backward()
            optimizer.step()

        step(own)
        others, state = {name: torch.randn(3, requires_grad=True) for name in "ab"}, copy.deepcopy(
            optimizer.state_dict())
        state["param_groups"][0]["lr"] = 0.25
        with torch.optim.swap_in_optimizer_params_and_state(optimizer, others, state):
            step(list(others.values()))
        with pytest.raises(RuntimeError), torch.optim.swap_in_optimizer_params_and_state(optimizer, {}, state):
            pass
        step(own)
        return own, others, state["state"], optimizer.state_dict()["state"], optimizer.param_groups[0]["lr"]

    agree(program)


def test_lists_of_functions_that_can_be_taken_over():
    def program(torch):
        listed, ignored = torch.overrides.get_overridable_functions(), torch.overrides.get_ignored_functions()
        dummy = torch.overrides.get_testing_overrides()[torch.matmul]
        return (torch.add in listed[torch], torch.Tensor.sum in listed[torch.Tensor], torch.is_tensor in listed[torch],
                torch.nn.functional.relu in listed[torch.nn.functional], torch.add in ignored,
                {torch.is_tensor, torch.manual_seed, torch.is_grad_enabled} <= ignored, dummy(1, 2),
                list(inspect.signature(dummy).parameters)[:2])

    agree(program)


def test_redispatch_skips_one_level():
    def program(torch):
        tools, seen = torch.overrides, []

        class Logged(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append(func.__name__)
                return tools.redispatch_function(func, types, args, kwargs)

        @tools.wrap_torch_function(lambda x: (x,))
        def shifted(x):
            return torch.sin(x) + 1

        return shifted(torch.ones(2).as_subclass(Logged)), seen

    agree(program)


def test_record_writer_frames_events():
    def program(torch):
        submodule(torch, "utils.tensorboard").RecordWriter(file := io.BytesIO()).write(b"event")
        return file.getvalue()

    agree(program)


@pytest.mark.usefixtures("gpu")
def test_stream_can_be_made_the_current_one():
    default, other = torchshim.cuda.current_stream(), torchshim.cuda.Stream()
    torchshim.cuda.set_stream(other)
    assert torchshim.cuda.current_stream() is other
    torchshim.cuda.set_stream(default)
    assert torchshim.cuda.current_stream() is torchshim.cuda.default_stream()


def test_index_of_a_checkpoint_equals_one_made_by_hand(tmp_path):
    def program(torch):
        dcp, folder = dcp_of(torch), tmp_path / torch.__name__
        quietly(torch, "save", {"w": torch.ones(2, 3, dtype=torch.int8), "step": 4}, checkpoint_id=folder)
        found, kinds = dcp.FileSystemReader(folder).read_metadata(), torch.distributed.checkpoint.metadata
        whole = kinds.ChunkStorageMetadata(torch.Size([0, 0]), torch.Size([2, 3]))
        entries = {"w": kinds.TensorStorageMetadata(kinds.TensorProperties(torch.int8), torch.Size([2, 3]), [whole]),
                   "step": kinds.BytesStorageMetadata()}
        assert found.state_dict_metadata == kinds.Metadata(entries).state_dict_metadata
        assert set(found.storage_data) == {kinds.MetadataIndex("w", [0, 0]), kinds.MetadataIndex("step")}
        return type(found.storage_meta) is type(kinds.StorageMeta()), vars(kinds.StorageMeta(save_id="a"))

    agree(program)
