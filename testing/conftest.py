"""Fixtures for every test."""

import gc
import os

import pytest
import torch as pytorch

import torchshim
from torchshim._engine.backends import registry
from torchshim._engine.runtime import families, policy, recorder

pytorch.set_num_threads(1)


def pytest_collection_finish():
    """Spare Python's collector the modules and PyTorch's databases, which stay to the end."""
    gc.freeze()


@pytest.fixture(params=["interpret", "compile"])
def executor(request):
    """Run a test with every graph interpreted on NumPy, and again with every graph compiled by XLA."""
    with policy.using_executor(request.param):
        yield request.param


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """Keep compiled programs out of the user's cache, in this process and in those that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHSHIM_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def clean_engine():
    """Fail a test that leaves a failing check unread, before it can surface in the next one."""
    families.Pauses.owed = 0  # what the last one compiled does not hold this one back
    yield
    with policy.using_executor("interpret"):
        recorder.synchronize("the end of a test")


@pytest.fixture(name="gpu")
def gpu_fixture(monkeypatch):
    """A virtual GPU, or the real one under tools/test-gpu. It computes at full precision, as PyTorch's CPU does."""
    monkeypatch.setenv("TORCHSHIM_VIRTUAL_GPUS", os.environ.get("TORCHSHIM_VIRTUAL_GPUS", "1"))
    monkeypatch.setattr(torchshim.backends.cudnn, "allow_tf32", False)
    return "cuda"


@pytest.fixture(name="null")
def null_fixture():
    """The back end of a "cuda" device that computes nothing."""
    with registry.null_device() as backend:
        yield backend
        recorder.synchronize("the end of a test")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Run a test on the host, and again on a GPU."""
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")
