"""`import torch` under the alias."""

from testing.processes import run_script


def test_both_names_give_the_same_modules_here_and_in_children(tmp_path):
    done = run_script(tmp_path, """
        import importlib.metadata, multiprocessing, subprocess, sys
        import torch, torch.nn.functional as F, torchshim.nn.functional
        from torch.nn.modules.linear import Linear

        def version():
            return torch.__version__

        if __name__ == "__main__":
            assert torch is torchshim and F is torchshim.nn.functional and Linear is torchshim.nn.Linear
            assert not any(name.startswith("torch._C.") for name in sys.modules)
            print(importlib.metadata.version("torch"), flush=True)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(version), flush=True)
            subprocess.run([sys.executable, "-c", "import torch.nn; print(torch.__version__)"], check=True)
    """)
    assert done.stdout.split() == ["2.13.0+torchshim"] * 3


def test_alias_can_be_called_twice_and_keeps_functions_named_like_modules(tmp_path):
    run_script(tmp_path, """
        import torchshim
        torchshim.alias()
        torchshim.alias()
        from torch.nn.utils.weight_norm import WeightNorm
        import torch
        assert torch is torchshim and callable(torch.nn.utils.weight_norm)
    """, aliased=False)


def test_alias_refuses_once_pytorch_is_imported(tmp_path):
    done = run_script(tmp_path, "import torch, torchshim; torchshim.alias()", aliased=False, check=False)
    assert "PyTorch is already imported" in done.stderr


def test_importing_and_tracing_start_no_backend_and_leave_jax_defaults(tmp_path):
    run_script(tmp_path, """
        import sys, jax, torchshim as torch
        from jax._src import xla_bridge
        torch.nn.Linear(3, 2).double()(torch.ones(4, 3, dtype=torch.float64)).sum().backward()
        assert not xla_bridge.backends_are_initialized() and "torch" not in sys.modules
        assert jax.numpy.ones(1).dtype == "float32"
    """, aliased=False)
