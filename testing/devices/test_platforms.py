"""What can be shown of GPUs and TPUs without one: that programs lower for them, and what an H100's compiler makes."""

import itertools
import json
import os
import sys

import jax
import pytest

import torchshim
from testing.devices import steps
from testing.opinfo import checks, database
from testing.processes import ROOT, run
from torchshim._engine.backends import accelerator
from torchshim._engine.ir.program import inlined, jax_settings
from torchshim._engine.runtime import policy

PROVIDED = [name for name, info in database.ENTRIES.items() if database.function(torchshim, info)]
NOT_ON_TPUS = "eig"


def lowered(function, signature, platform):
    with jax_settings():
        return jax.jit(function).trace(*itertools.starmap(jax.ShapeDtypeStruct, signature)).lower(
            lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("build", [lambda: steps.gpt(32, 2048, width=64, depth=1), lambda: steps.resnet50(2, 64)],
                         ids=["gpt", "resnet50"])
def test_a_float32_models_step_lowers_without_float64(null, build):
    with policy.using_executor("compile"):
        list(itertools.islice(steps.training(*build()), 5))
    for program, platform in itertools.product(null.programs[-2:], ("cuda", "tpu")):
        text = lowered(program.function, program.signature, platform)
        assert "f32>" in text and "f64>" not in text


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.thorough] * bool(place % 16))
                                  for place, name in enumerate(PROVIDED)])
def test_an_operator_agrees_on_a_virtual_gpu_and_lowers_for_real_ones(monkeypatch, gpu, name):
    kernels, plain = {}, accelerator.Accelerator._run
    monkeypatch.setattr(accelerator.Accelerator, "_run", lambda self, kernel, arguments: plain(
        self, kernels.setdefault(kernel, kernel), arguments))
    monkeypatch.setattr(database.Ours, "device", gpu)
    supported = {str(dtype)[6:] for dtype in database.ENTRIES[name].supported_dtypes("cpu")}
    with torchshim.device(gpu):
        outcome = checks.check(name, "interpret", [item for item in checks.DTYPES if item in supported][:1], limit=1)
    assert not list(map(checks.describe, outcome.failures)) and outcome.compared + outcome.excused
    for kernel in kernels:
        program = inlined(kernel.program)
        general = any(equation.primitive.name == NOT_ON_TPUS for equation in program.equations)
        for platform in ("cuda",) if general else ("cuda", "tpu"):
            assert lowered(lambda *arrays, program=program: accelerator.lowering_in_force().emit(program, arrays),
                           [(spec.shape, spec.dtype) for spec in kernel.inputs], platform)


@pytest.mark.thorough
def test_programs_for_an_h100(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path,
        "nvidia-cuda-nvcc==13.0.*", "nvidia-nvvm==13.0.*",
        *(f"jax-cuda13-{part}=={jax.__version__}" for part in ("pjrt", "plugin")))
    found = json.loads(run(sys.executable, "-m", "testing.devices.h100", JAX_PLATFORMS="cpu",
                           PYTHONPATH=os.pathsep.join(map(str, (tmp_path, ROOT)))).stdout)
    assert all(item["overwritten"] == item["donated"] for programs in found.values() for item in programs), found
    assert found["attention"][0]["scratch"] < 256 << 20, found
    assert found["adamw"][0]["kernels"] == 1 and found["adamw"][0]["donated"] == 3 * 4 * 2048 * 2048, found
    assert found["block"][0]["kernels"] <= 77, found
    assert found["gpt"][1]["scratch"] < found["gpt"][1]["donated"] // 10, found
