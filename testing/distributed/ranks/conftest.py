"""Every test here runs on each rank of `mpirun -n N python -m pytest`, or alone as a job of one rank.

Each process is a rank of two jobs at once, ours and PyTorch's on gloo, so `agree` compares the two on every rank.
"""

import pytest

from testing.distributed.both_jobs import both_jobs
from testing.distributed.ranks.inputs import SIZE
from torchshim import _engine
from torchshim._tensor.tensor import value_of, wrap
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._transport.devices import Devices

DEVICES = "devices"


def pytest_collection_modifyitems(config, items):
    """Leave out the tests that are written for jobs of other sizes."""
    others = [item for item in items if (mark := item.get_closest_marker("ranks")) and SIZE not in mark.args]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


def _moved(tensors, device):
    return [wrap(_engine.transfer(value_of(item), device)) for item in tensors]


def _send_through_virtual_gpus(patch):
    """Have CPU tensors take the accelerators' transport, so that every test of this folder also tests that."""
    run = Devices.run
    patch.setattr(ProcessGroup, "_keeps_on",
                  lambda self, device: self._devices is not None and self.size() > 1 and device == "cpu")
    patch.setattr(Devices, "run", lambda self, plan, *rest: _moved(
        run(self, plan._replace(operands=_moved(plan.operands, self.own)), *rest), "cpu"))
    patch.delenv("TORCHSHIM_VIRTUAL_GPUS")


@pytest.fixture(params=["mpi", "xla", *[pytest.param(DEVICES, marks=pytest.mark.thorough)] * (SIZE > 1)],
                scope="package", autouse=True)
def backend(request, tmp_path_factory):
    """The backend's name. Under "xla", CPU tensors go over TCP."""
    name = "nccl" if request.param == DEVICES else request.param
    with pytest.MonkeyPatch.context() as patch:
        if request.param == DEVICES:
            patch.setenv("TORCHSHIM_VIRTUAL_GPUS", str(SIZE))
        with both_jobs(name, tmp_path_factory.mktemp("gloo")):
            if request.param == DEVICES:
                _send_through_virtual_gpus(patch)
            yield name
