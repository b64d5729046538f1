"""Training with every kind of draw that differs between the two, and with draws after each that must not."""

import random

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.RReLU(), nn.Dropout1d(0.3))
        self.recurrent = nn.LSTM(8, 8, 2, dropout=0.5, batch_first=True)
        self.encoder = nn.TransformerEncoderLayer(8, 2, 16, 0.5, batch_first=True)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        x = self.recurrent(self.front(x))[0]
        x = F.dropout(checkpoint(self.encoder, x, use_reentrant=False).relu())
        x += F.scaled_dot_product_attention(x * 1, x * 1, x * 1, dropout_p=0.5)  # pylint: disable=not-callable
        return self.head(F.gumbel_softmax(x).mean(1) + torch.randn(8))


def main():
    net, images = Net(), torch.randn(12, 4, 8) + random.random() + np.random.rand()
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    for _ in range(2):
        for x, y in DataLoader(TensorDataset(images, torch.randint(3, (12,))), 6, shuffle=True, num_workers=1):
            optimizer.zero_grad()
            F.cross_entropy(net.train()(x * torch.distributions.Beta(2.0, 2.0).sample()), y).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 0.1)
            optimizer.step()
        with torch.no_grad():
            net.eval()(images)


if __name__ == "__main__":
    main()
