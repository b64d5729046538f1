"""Prints what a process sees of its children's writes to tensors. It also runs on PyTorch."""

import torch
import torch.multiprocessing as mp


def fill(rank, results, nested, layer):
    """Write in several ways to what was handed over."""
    results[rank] = rank + 1
    nested["column"][rank].add_(5)
    if rank:
        layer(torch.ones(2)).sum().backward()
        torch.optim.SGD(layer.parameters(), 0.5).step()


def serve(tasks, answers):
    """Write to a tensor from a queue, and hand back one that is written to afterwards."""
    tasks.get().mul_(3)
    answers.put(own := torch.zeros(2))
    tasks.get()
    own += 4
    answers.put(None)
    tasks.get()


def double(tensor):
    """Write to the argument, and return another tensor."""
    return tensor.mul_(2) + 1


def main():
    """Try each way of handing a tensor over."""
    results, grid, layer = torch.zeros(2), torch.ones(2, 2, dtype=torch.bfloat16) * 2, torch.nn.Linear(2, 1)
    torch.nn.init.ones_(layer.weight)
    mp.spawn(fill, (results, {"column": grid[:, 1]}, layer), nprocs=2)
    print(results.tolist(), grid.tolist(), layer.weight.tolist(), layer.weight.grad, results.is_shared())

    context = mp.get_context("fork")
    for kind in (context.Queue, context.SimpleQueue):
        tasks, answers, sent = kind(), kind(), torch.arange(3)
        (child := context.Process(target=serve, args=(tasks, answers))).start()
        tasks.put(sent)
        received = answers.get()
        tasks.put(None)
        answers.get()
        print(sent.tolist(), received.tolist())
        tasks.put(None)
        child.join()
    with context.Pool(1) as pool:
        print([item.tolist() for item in pool.map(double, list(grid))], grid.tolist())

    private, norm = torch.ones(1), torch.nn.BatchNorm1d(1).share_memory()
    (child := context.Process(target=lambda: (double(private), norm(torch.tensor([[5.0], [15.0]]))))).start()
    child.join()
    print(private.tolist(), norm.running_mean.tolist(), norm.num_batches_tracked.item())


if __name__ == "__main__":
    main()
