"""`replicate`, against PyTorch's on gloo."""

import pytest

import torchshim
from testing.distributed.ranks.inputs import RANK, normal
from testing.distributed.ranks.meshes import mesh_of, on_one_transport
from testing.oracle import agree, submodule
from torchshim.distributed._composable.fsdp.fully_shard import fully_shard
from torchshim.distributed._composable.replicate import replicate


@on_one_transport
def test_a_module_that_gets_its_values_later_is_replicated_in_place():
    def program(torch):
        with torch.device("meta"):
            model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
        submodule(torch, "distributed._composable.replicate").replicate(
            model, [model[2]], device_mesh=mesh_of(torch), bucket_cap_mb=1)
        model.to_empty(device="cpu")
        torch.manual_seed(RANK)
        for layer in (model[0], model[2]):
            layer.reset_parameters()
        gradients = []
        for step, synchronized in enumerate((True, False, True)):
            model.set_requires_gradient_sync(synchronized)
            model(normal(torch, 5, 3, salt=step).float()).square().sum().backward()
            gradients.append([item.grad.clone() for item in model.parameters()])
        return type(model).__name__, dict(model.state_dict()), gradients

    agree(program)


@on_one_transport
def test_what_cannot_be_replicated_raises():
    with pytest.raises(RuntimeError, match="already replicated or sharded"):
        replicate(fully_shard(torchshim.nn.Linear(2, 2)))
    with pytest.raises(TypeError, match="bucket_size"):
        replicate(torchshim.nn.Linear(2, 2), bucket_size=1)
