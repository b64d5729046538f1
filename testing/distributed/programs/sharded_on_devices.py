"""Sharded training on virtual accelerators, with and without offloading, equals plain training on the CPU."""

import torch
from torch import nn
from torch.distributed import fsdp


def train(wrap, device):
    """The losses and the last weights. Every rank has the same batch."""
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(3, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 3)))
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.1), []
    for batch in torch.randn(3, 4, 3):
        optimizer.zero_grad()
        losses.append(model(batch.to(device)).square().mean())
        losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    model.load_state_dict(model.state_dict())
    weights = [getattr(item, "full_tensor", item.detach)().detach().cpu() for item in model.parameters()]
    return [torch.stack(losses).detach().cpu(), *weights], {item.device.type for item in model.parameters()}


torch.distributed.init_process_group()
expected = train(lambda model: model, "cpu")[0]
for sharding, home in [
        (fsdp.fully_shard, "cuda"), (fsdp.FullyShardedDataParallel, "cuda"),
        (lambda model: fsdp.fully_shard(model, offload_policy=fsdp.CPUOffloadPolicy()), "cpu"),
        (lambda model: fsdp.FullyShardedDataParallel(model, cpu_offload=fsdp.CPUOffload(True)), "cpu")]:
    results, homes = train(sharding, "cuda")
    torch.testing.assert_close(results, expected)
    assert homes == {home}, homes
print("equal")
