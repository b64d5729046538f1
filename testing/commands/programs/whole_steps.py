"""Two steps and an evaluation. `whole_steps.py PLACE EXECUTOR...` plants a difference under those executors."""

import os
import sys

import torch
from torch import nn

OURS = "torchshim" in torch.__version__
PLACE = sys.argv[1] if OURS and os.environ.get("TORCHSHIM_EXECUTOR") in sys.argv[2:] else None

net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(net.parameters(), 0.101 if PLACE == "update" else 0.1)
if PLACE == "gradient":
    net[0].weight.register_hook(lambda grad: grad * 1.1)
for _ in range(2):
    optimizer.zero_grad()
    loss = net(torch.randn(5, 3) * (float("nan") if PLACE == "output" else 1)).square().mean()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    net.eval()(torch.randn(2, 3))
