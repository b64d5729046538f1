"""Training with a difference planted in torchshim's run, in step 2. The argument says where."""

import sys

import torchshim as torch
from torchshim import nn

PLACE = sys.argv[1] if "torchshim" in torch.__version__ else None


class Planted(nn.Module):
    step = 0

    def forward(self, x):
        here = PLACE if self.step == 2 else None
        if here == "gradient":
            x.register_hook(lambda grad: grad * 1.01)
        if here == "error":
            raise KeyError("planted")
        if here == "path":
            nn.Identity()(x)
        if here == "draw":
            torch.rand(1)
        x = x + torch.rand(4)
        return {"output": x * 1.001, "nan": x / 0 * 0, "dtype": x.double()}.get(here, x)


def main():
    net = nn.Sequential(nn.Linear(3, 4), nn.Dropout(), Planted(), nn.Linear(4, 1))
    optimizer = torch.optim.SGD(net.parameters(), 1e-3)
    for net[2].step in range(1, 2 if PLACE == "end" else 4):
        optimizer.param_groups[0]["lr"] = 1.01e-3 if (PLACE, net[2].step) == ("update", 2) else 1e-3
        optimizer.zero_grad()
        loss = net(torch.randn(5, 3)).square().mean()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    main()
