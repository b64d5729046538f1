"""A model with a little of everything, and a graph in a form that both sides can be compared in."""

import operator

from testing.oracle import submodule


def fx_of(torch):
    return submodule(torch, "fx")


def outline(graph):
    """Each node's op, name, target and arguments as text. A function counts by the name that its node gets."""
    return [(node.op, node.name, node.target if isinstance(node.target, str) else "", str(node.args), str(node.kwargs),
             [user.name for user in node.users]) for node in graph.nodes]


def node_named(graph, name):
    return next(node for node in graph.nodes if node.name == name)


def names(graph):
    return list(map(operator.attrgetter("name"), graph.nodes))


def network(torch):
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.randn(4))
            self.register_buffer("shift", torch.randn(4))
            self.register_buffer("scratch", torch.randn(4), persistent=False)
            self.plain = torch.randn(4)
            self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))

        def forward(self, x):
            x = self.layers(x) * self.gain + self.shift * self.plain
            return nn.functional.relu(x + self.plain + self.shift + self.scratch - self.gain.t() + torch.ones(4))

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.Body, self.unused, self.lastLayer = Block(), nn.Linear(1, 1), nn.Linear(4, 2)

        def forward(self, input: torch.Tensor, scale: float = 2.0) -> torch.Tensor:
            rows, _ = input.shape
            return self.lastLayer(self.Body(self.Body(input)).view(rows, -1)) * scale

    return Network()
