"""What can be shown of a parallel step on GPUs and TPUs without one."""

import itertools
import json
import os
import re
import sys

import jax
import pytest

import torchshim
from testing.distributed import phantom
from testing.processes import ROOT, run
from torchshim._engine.backends.xla import teams
from torchshim._engine.ir.program import jax_settings

RANKS = 8


def operations(program, platform):
    mesh = jax.sharding.AbstractMesh((RANKS,), (teams.AXIS,))
    arguments = (jax.ShapeDtypeStruct(*item, sharding=jax.NamedSharding(mesh, jax.P())) for item in program.signature)
    with jax_settings():
        text = jax.jit(teams.on_mesh(program.function, mesh)).trace(*arguments).lower(
            lowering_platforms=(platform,)).as_text()
    assert "f64>" not in text
    return set(re.findall(r"stablehlo\.(dot_general|all_\w+|reduce_scatter)", text))


@pytest.mark.parametrize("build, expected", [
    (phantom.replicated_gpt, [{"dot_general", "all_reduce"}]),
    (phantom.sharded_gpt, [{"dot_general", "all_gather"}, {"dot_general", "all_gather", "reduce_scatter"}])])
def test_a_parallel_step_lowers_with_its_collectives(build, expected):
    with phantom.phantom_job(RANKS) as null:
        steps = phantom.training(build(width=16, depth=2), 2, 8)
        list(itertools.islice(steps, 2))
        torchshim.report(reset=True)
        next(steps)
        assert torchshim.report().bytes_to_host <= 2  # whether the tokens and the labels are in range
    for platform in ("cuda", "tpu"):
        found = [operations(program, platform) for program in null.programs
                 if isinstance(getattr(program.function.func, "__self__", None), teams.Ending)]
        assert all(item in found for item in expected), found


@pytest.mark.thorough
def test_programs_for_eight_h100s(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path,
        "nvidia-cuda-nvcc==13.0.*", "nvidia-nvvm==13.0.*",
        *(f"jax-cuda13-{part}=={jax.__version__}" for part in ("pjrt", "plugin")))
    found = dict(map(json.loads, run(sys.executable, "-m", "testing.distributed.h100s", JAX_PLATFORMS="cpu",
                                     PYTHONPATH=os.pathsep.join(map(str, (tmp_path, ROOT)))).stdout.splitlines()))
    for name, wanted in (("replicated", {"all-reduce"}), ("sharded", {"all-gather", "reduce-scatter"})):
        assert any(wanted <= set(item) and {"gemm", "cublas"} & set(item) for item in found[name]["programs"]), found
    assert 22e9 < found["11 billion"]["peak"] < 28e9, found
