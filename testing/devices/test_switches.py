"""Flags, hints to the compiler, and the version."""
# pylint: disable=missing-function-docstring

import operator

import jax
import pytest

import torchshim
from testing.oracle import agree, fail_alike
from torchshim._engine.backends import accelerator, registry
from torchshim._engine.ir.program import trace
from torchshim._engine.runtime import policy


def test_switches_keep_what_they_are_given():
    def program(torch):
        seen, threads = [], torch.get_num_threads()
        for mode in ("warn", 2, "default"):
            torch.set_deterministic_debug_mode(mode)
            seen.append((torch.are_deterministic_algorithms_enabled(), torch.get_deterministic_debug_mode(),
                         torch.is_deterministic_algorithms_warn_only_enabled()))
        torch.set_float32_matmul_precision("high")
        seen.append(torch.backends.cuda.matmul.allow_tf32)
        torch.set_float32_matmul_precision("highest")
        torch.set_num_threads(3)
        seen += [torch.get_float32_matmul_precision(), torch.get_num_threads(), torch.get_num_interop_threads() > 0]
        torch.set_num_threads(threads)
        return seen

    agree(program)
    fail_alike(lambda torch: torch.set_num_threads(0))
    fail_alike(lambda torch: torch.use_deterministic_algorithms(1))
    fail_alike(lambda torch: torch.set_deterministic_debug_mode("loud"))


def test_backends():
    def program(torch):
        cuda, cudnn = torch.backends.cuda, torch.backends.cudnn

        def flags():
            return (cuda.flash_sdp_enabled(), cuda.math_sdp_enabled(), cuda.mem_efficient_sdp_enabled(),
                    cuda.cudnn_sdp_enabled(), cudnn.enabled, cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32)

        with cuda.sdp_kernel(enable_flash=False), cudnn.flags(benchmark=True, deterministic=True):
            inside = flags()
        return (inside, flags(), cuda.is_built(), cudnn.is_available(), cudnn.version(), torch.backends.mps.is_built(),
                torch.backends.mps.is_available(), torch.backends.cpu.get_cpu_capability())

    agree(program)


def test_the_tf32_switches_reach_a_gpus_products_and_convolutions():
    def relaxed():
        lowering = accelerator.lowering_in_force()
        weight = torchshim.ones(2, 2, 3, requires_grad=True)
        with policy.using_executor("interpret"):
            result = torchshim.conv1d(weight @ weight.mT @ weight, weight)
            kernels = [node[0] for node in result._storage.value.graph.nodes]
        found = set()
        for kernel in kernels:
            program = trace(lambda *arrays, kernel=kernel: lowering.emit(kernel.program, arrays), kernel.inputs)
            found |= {item.primitive.name for item in program.equations
                      if jax.lax.Precision.HIGH in (item.params.get("precision") or ())}
        return sorted(name[:3] for name in found)

    cudnn, matmul = torchshim.backends.cudnn, torchshim.backends.cuda.matmul
    assert relaxed() == ["con"]
    try:
        matmul.fp32_precision = "tf32"
        assert relaxed() == ["con", "dot"] and torchshim.get_float32_matmul_precision() == "high"
        with cudnn.flags(allow_tf32=False):
            assert relaxed() == ["dot"]
    finally:
        matmul.allow_tf32 = False
    with cudnn.flags(fp32_precision="ieee"):
        assert not relaxed()
    assert not registry.HOST.target().lowering.tf32


def test_compile_checks_its_arguments():
    model = torchshim.nn.Linear(2, 2)
    assert torchshim.compile(model, mode="max-autotune")._orig_mod is model
    assert torchshim.compiler.compile(abs) is abs
    fail_alike(lambda torch: torch.compile(abs, mode="fast", options={}))
    with pytest.raises(NotImplementedError, match="backend"):
        torchshim.compile(model, backend=print)


def test_decorated_functions_still_run():
    def program(torch):
        jit, compiler = torch.jit, torch.compiler
        return (jit.is_scripting(), jit.is_tracing(), jit.annotate(list[int], [1]), compiler.is_compiling(),
                compiler.is_dynamo_compiling(), compiler.is_exporting(), isinstance(torch.nn.ReLU(), jit.ScriptModule),
                [mark(lambda item: item + 1)(1) for mark in (jit.ignore, jit.ignore(), jit.unused, jit.export,
                                                             jit.script_if_tracing)])

    agree(program)
    assert all(mark(abs) is abs
               for mark in (torchshim.jit.script, torchshim.compiler.disable, torchshim.compiler.disable(),
                                             torchshim.compiler.allow_in_graph))


def test_the_version_compares_as_one():
    agree(lambda torch: [compare(torch.__version__, other) for compare in (operator.lt, operator.ge, operator.eq)
                         for other in ("2.2", "2.13", "2.13.0a0", "2.13.1", (1, 13), (2, 100), "unknown")])
    agree(lambda torch: (torch.version.cuda, torch.version.hip, torch.version.debug, torch.version.__version__[:7],
                         isinstance(1.0, torch.types.Number), torch.types._dtype is torch.dtype))
