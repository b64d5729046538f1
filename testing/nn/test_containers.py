"""Containers of modules and of parameters."""

import collections
import operator

import pytest

from testing.oracle import agree, fail_alike


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
def test_editing_by_position(kind):
    def program(torch):
        nn = torch.nn
        layers = [nn.Linear(2, 2), nn.ReLU(), nn.ReLU(), nn.Tanh()]
        model = nn.Sequential(*layers) if kind == "Sequential" else nn.ModuleList(layers)
        edits = [lambda: model[1:], lambda: model[-1], lambda: model.append(nn.Sequential(nn.ELU())),
                 lambda: model.insert(1, nn.Sigmoid()), lambda: model.pop(-2), lambda: model + model[:1],
                 lambda: operator.setitem(model, -1, nn.GELU()), lambda: operator.delitem(model, slice(1, 3)),
                 lambda: model.extend([nn.SiLU()]), lambda: operator.iadd(model, model[:2]), lambda: model[:0]]
        return [(repr(edit()), repr(model), len(model), list(model.state_dict())) for edit in edits]

    agree(program)


def test_sequential_runs_named_and_repeated_layers():
    def program(torch):
        model = torch.nn.Sequential(collections.OrderedDict(fc=torch.nn.Linear(2, 2), act=torch.nn.Tanh()))
        results = [(repr(item), item(torch.ones(2))) for item in (model, model[1:], model * 2, 3 * model)]
        twice = torch.nn.Sequential(*model)
        twice *= 2
        return results, repr(twice), model.fc is twice[2]

    agree(program)


@pytest.mark.parametrize("kind", ["ModuleDict", "ParameterDict"])
def test_editing_by_key(kind):
    def program(torch):
        def new():
            return torch.nn.Linear(1, 1) if kind == "ModuleDict" else torch.rand(2, 1)

        table = getattr(torch.nn, kind)({"b": new(), "a": new()})
        edits = [lambda: table.update([("z", new()), ("c", new())]), lambda: table.pop("a"), lambda: "b" in table,
                 lambda: table.update(collections.OrderedDict(y=new(), b=new())), lambda: operator.delitem(table, "z"),
                 lambda: (list(table.keys()), list(table.values()), list(table.items()), table["c"])]
        if kind == "ParameterDict":
            edits += [lambda: table.setdefault("n", 3), lambda: table.get("q", 1), table.copy, table.popitem,
                      lambda: table | table.fromkeys(["k"], new()), lambda: list(reversed(table))]
        return [(repr(edit()), repr(table), len(table), table.state_dict()) for edit in [*edits, table.clear]]

    agree(program)


def test_parameter_list():
    def program(torch):
        values = torch.nn.ParameterList([torch.rand(2, 3), 7])
        values.append(torch.nn.Parameter(torch.rand(1), False)).extend([torch.rand(())])
        values += [torch.rand(2)]
        values[-1] = torch.ones(4)
        return list(values), repr(values), repr(values[1:3]), values.state_dict(), len(values)

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda nn: nn.Sequential(nn.ReLU())[1], lambda nn: nn.Sequential([nn.ReLU()]), lambda nn: nn.Sequential() + [],
    lambda nn: nn.Sequential() * 0, lambda nn: nn.Sequential().insert(2, nn.ReLU()), lambda nn: nn.ModuleList()[0],
    lambda nn: nn.ModuleList(nn.ReLU()), lambda nn: nn.ModuleList()(1), lambda nn: nn.ModuleDict([1]),
    lambda nn: nn.ModuleDict([("a", nn.ReLU(), 1)]), lambda nn: nn.ModuleDict()["a"], lambda nn: nn.ParameterList()(),
    lambda nn: nn.ParameterList(nn.Parameter()), lambda nn: nn.ParameterDict()[0], lambda nn: nn.ParameterDict()(1)])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch.nn))
