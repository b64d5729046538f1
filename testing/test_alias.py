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


def test_probes_find_torchshim_though_pytorch_is_installed(tmp_path):
    done = run_script(tmp_path, """
        import importlib.metadata, subprocess, sys
        from importlib.util import find_spec

        assert find_spec("torch") and find_spec("torch.nn.functional") and find_spec("torch.utils.data")
        assert find_spec("torch.package") is None and find_spec("torch.no_such_module") is None
        import torch
        assert torch.__spec__ and importlib.metadata.version("torch") == torch.__version__
        probe = "import importlib.metadata; print(importlib.metadata.version('torch'))"
        subprocess.run([sys.executable, "-c", probe], check=True)
        import torch.package
    """, check=False)
    assert done.stdout.split() == ["2.13.0+torchshim"] and "torch.package exists in PyTorch" in done.stderr


def test_importing_torchshim_alone_leaves_pytorch_in_place(tmp_path):
    run_script(tmp_path, """
        import importlib.metadata, importlib.util, os, torchshim
        assert "torchshim" not in importlib.metadata.version("torch")
        assert os.path.basename(importlib.util.find_spec("torch").origin) == "__init__.py"
    """, aliased=False)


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


def test_a_child_runs_a_module_of_torch(tmp_path):
    done = run_script(tmp_path, """
        import runpy, subprocess, sys
        subprocess.run([sys.executable, "-m", "torch.distributed.run", "--help"], check=True)
        sys.argv[1:] = ["--help"]
        runpy.run_module("torch.distributed.checkpoint.format_utils", run_name="__main__")
    """)
    assert "--virtual-gpus" in done.stdout and "dcp_to_torch" in done.stdout
