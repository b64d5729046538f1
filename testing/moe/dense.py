"""A mixture of experts in plain PyTorch, in which every expert computes every token."""

import math

from testing.oracle import pytorch, to_numpy

F = pytorch.nn.functional


def copied(state):
    """A state dict of ours as leaves of PyTorch's."""
    return {name: pytorch.tensor(to_numpy(item), requires_grad=item.is_floating_point())
            for name, item in state.items()}


def perceptrons(state, tokens, prefix=""):
    """[tokens, experts, d_model]: the output of each expert of an FMoETransformerMLP."""
    first, second = ([state[f"{prefix}experts.{layer}.{kind}"] for kind in ("weight", "bias")]
                     for layer in ("htoh4", "h4toh"))
    hidden = F.gelu(pytorch.einsum("td,ehd->teh", tokens, first[0]) + first[1])
    return pytorch.einsum("teh,edh->ted", hidden, second[0]) + second[1]


def linears(state, tokens, prefix=""):
    """The same, for a list of `Linear` experts."""
    count = len(state[f"{prefix}gate.gate.bias"])
    return pytorch.stack([F.linear(tokens, *(state[f"{prefix}experts.{number}.{kind}"] for kind in ("weight", "bias")))
                          for number in range(count)], 1)


def within_capacity(indices, experts, factor):
    """Which choices find room, first choices first. Those of -1 ask for none."""
    room, kept = [math.ceil(factor * indices.numel() / experts)] * experts, pytorch.zeros_like(indices, dtype=bool)
    for column in range(indices.shape[1]):
        for row, expert in enumerate(indices[:, column].tolist()):
            if expert >= 0 and room[expert]:
                room[expert], kept[row, column] = room[expert] - 1, True
    return kept


def mixture(state, tokens, *, experts=perceptrons, top_k=2, switch=False, capacity=None, draws=None, prefix=""):
    """The output, the balance loss and the share of the choices that were kept."""
    logits = F.linear(tokens, state[f"{prefix}gate.gate.weight"], state[f"{prefix}gate.gate.bias"])
    count, (best, indices) = logits.shape[1], logits.topk(top_k)
    scores = logits.softmax(1).gather(1, indices) if switch else best.softmax(1)
    balance = count * (F.one_hot(indices[:, 0], count).to(logits.dtype).mean(0) * logits.softmax(1).mean(0)).sum()
    wanted = indices.clone()
    if draws is not None:
        wanted[2 * scores[:, 1] < draws, 1] = -1
    kept = within_capacity(wanted, count, capacity or count)
    weights = pytorch.zeros_like(logits).scatter(1, indices, scores * kept)
    return (weights[..., None] * experts(state, tokens, prefix)).sum(1), balance, kept.float().mean().item()
