"""Autocast chooses PyTorch's dtypes, and its state behaves as PyTorch's."""

# pylint: disable=missing-function-docstring
import os
import subprocess
import sys
import threading

import pytest

from testing.autograd.test_function import custom
from testing.oracle import TOLERANCES, agree, agree_with_gradients, submodule

HALF = TOLERANCES["bfloat16"]  # also for float32 results that were computed in bfloat16


def test_training_step(executor):  # pylint: disable=unused-argument
    def program(torch):
        nn = torch.nn
        model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.ReLU(), nn.Linear(8, 3))
        with torch.autocast("cpu"):
            logits = model(torch.randn(5, 4))
            loss = torch.nn.functional.cross_entropy(logits, torch.arange(5) % 3)
        loss.backward()
        return logits, loss, [item.grad for item in model.parameters()]

    agree(program, HALF)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_dtypes(dtype):
    def program(torch):
        wide, functional = torch.ones(2, 2), torch.nn.functional
        narrow = wide.to(getattr(torch, dtype))
        with torch.amp.autocast("cpu", dtype=narrow.dtype):
            results = [wide @ narrow, wide.double() @ wide.double(), wide.long() @ wide.long(), narrow.exp(),
                       narrow ** 2, narrow.softmax(0), narrow.sum(), narrow.prod(),
                       torch.cat([narrow, wide]), torch.stack([narrow]),
                       functional.mse_loss(narrow, narrow), torch.mm(wide, wide, out=torch.empty(2, 2)), wide + narrow,
                       wide.clone().addmm_(wide, wide), torch.einsum("ij,jk", wide, wide),
                       torch.tensordot(wide, wide, 1)]
        return [item.dtype for item in results]

    agree(program)


def state(torch):
    return (torch.is_autocast_enabled(), torch.is_autocast_enabled("cpu"), torch.is_autocast_cpu_enabled(),
            torch.get_autocast_dtype("cpu"), torch.get_autocast_cpu_dtype(), torch.get_autocast_gpu_dtype(),
            torch.is_autocast_cache_enabled())


@pytest.mark.filterwarnings("ignore:.*Disabling")
def test_contexts_nest_decorate_and_stay_in_their_thread():
    def program(torch):
        seen = [torch.autocast("cpu")(state)(torch), torch.amp.is_autocast_available("cpu"),
                torch.cuda.amp.amp_definitely_not_available()]
        with torch.cpu.amp.autocast(dtype=torch.float16, cache_enabled=False):
            for inner in (torch.autocast("cpu", enabled=False), torch.autocast("cpu", torch.float32),
                          torch.autocast("cuda"), torch.cuda.amp.autocast()):
                with inner:
                    seen.append(state(torch))
            thread = threading.Thread(target=lambda: seen.append(state(torch)))
            thread.start()
            thread.join()
            seen += [state(torch), torch.autocast_increment_nesting(), torch.autocast_decrement_nesting()]
        return seen, state(torch)

    agree(program)


def test_setters():
    def program(torch):
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            torch.set_autocast_enabled("cpu", True)
            torch.set_autocast_dtype("cpu", torch.float16)
            torch.set_autocast_gpu_dtype(torch.bfloat16)
            torch.set_autocast_cache_enabled(False)
            torch.clear_autocast_cache()
            first = state(torch), (torch.ones(1, 1) @ torch.ones(1, 1)).dtype
            torch.set_autocast_cpu_enabled(False)
            torch.set_autocast_cpu_dtype(torch.bfloat16)
            return first, state(torch)

    agree(program)


@pytest.mark.parametrize("cast", [False, True])
def test_custom_functions(cast):
    def program(torch):
        seen, x = [], torch.ones(2, dtype=torch.bfloat16, requires_grad=True)

        def noting(_, tensor):
            seen.append((tensor.dtype, torch.is_autocast_enabled("cpu")))
            return tensor * 2

        forward = torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32 if cast else None)
        function = custom(torch, forward(noting), torch.amp.custom_bwd(device_type="cpu")(noting))
        older = custom(torch, torch.cuda.amp.custom_fwd(noting), torch.cuda.amp.custom_bwd(noting))
        with torch.autocast("cpu"):
            result = older.apply(function.apply(x))
        result.sum().backward()
        return seen, x.grad

    agree(program)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_runs_again_under_autocast(reentrant):
    def function(torch, x):
        with torch.autocast("cpu"):
            return submodule(torch, "utils.checkpoint").checkpoint(lambda x: (x @ x).sin(), x, use_reentrant=reentrant)

    agree_with_gradients(function, (2, 2), tolerance=HALF)


def test_an_accelerator_has_its_own_lists():
    script = """
import pytest, torchshim as torch
from torchshim.nn import functional
wide = torch.rand(2, 2, device="cuda")
narrow, index = wide.half(), torch.zeros(2, 2, dtype=torch.long, device="cuda")
with torch.autocast("cuda"):
    lowered = [wide @ wide, wide.mv(wide[0]), narrow.addcmul(narrow, narrow), narrow.trace(), narrow.sigmoid()]
    widened = [narrow.softmax(0), functional.log_softmax(narrow, 0), narrow.sum(), narrow.cumsum(0), narrow.exp(),
               narrow ** 2, 1 / narrow, functional.layer_norm(narrow, [2]), narrow.scatter_add(0, index, wide),
               narrow[0].dot(wide[0]), wide.cpu() @ wide.cpu()]
    with pytest.raises(RuntimeError, match="unsafe to autocast"):
        functional.binary_cross_entropy(wide, wide)
assert [item.dtype for item in lowered] == [torch.float16] * len(lowered), lowered
assert [item.dtype for item in widened] == [torch.float32] * len(widened), widened
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"TORCHSHIM_VIRTUAL_GPUS": "1"})
