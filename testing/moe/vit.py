"""A small vision transformer whose feed-forward blocks are experts."""

import numpy as np

import torchshim as torch
from torchshim import moe, nn

WIDTH = 8


class Block(nn.Module):
    """Attention, and then experts."""

    def __init__(self, experts, world_size, gate):
        super().__init__()
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)])
        self.attention = nn.MultiheadAttention(WIDTH, 2, batch_first=True)
        self.mlp = moe.FMoETransformerMLP(experts, WIDTH, 12, world_size=world_size, gate=gate)

    def forward(self, tokens):
        normed = self.norms[0](tokens)
        tokens = tokens + self.attention(normed, normed, normed, need_weights=False)[0]
        return tokens + self.mlp(self.norms[1](tokens))


class ViT(nn.Module):
    """Classifies images of 8 x 8 by their four patches."""

    def __init__(self, experts, world_size, gate):
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, 4, 4)
        self.positions = nn.Parameter(torch.randn(4, WIDTH))
        self.blocks = nn.Sequential(*(Block(experts, world_size, gate) for _ in range(2)))
        self.head = nn.Linear(WIDTH, 3)

    def forward(self, images):
        return self.head(self.blocks(self.patches(images).flatten(2).transpose(1, 2) + self.positions).mean(1))


def batch(ranks, step):
    """The images and labels of some ranks, joined."""
    images = np.concatenate([np.random.default_rng([rank, step]).standard_normal((4, 1, 8, 8), "f") for rank in ranks])
    return torch.tensor(images), torch.tensor(images[:, 0, 0, :3].argmax(1))
