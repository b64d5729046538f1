"""Editing graphs, running them node by node, and replacing patterns."""

import operator

import pytest

import torchshim
from testing.fx.common import fx_of, names, network, node_named, outline
from testing.oracle import agree, fail_alike, submodule
from torchshim import fx


def small(torch):
    return fx_of(torch).symbolic_trace(lambda x, y: torch.add(x.neg(), y, alpha=2).relu() * x)


def test_names_are_legal_and_unique():
    def program(torch):
        graph = fx_of(torch).Graph()
        for wish in "a a a_1 a_5 a 1x if torch a.b len inf A_b a_0 a_0 b_01 _ _".split() + [""]:
            graph.create_node("call_function", abs, name=wish)
        for target in ("X", "_a.B.fooBar", "0.1", "convNeXt2D", "__len__"):
            graph.get_attr(target)
        return names(graph)

    agree(program)


def test_places_of_insertion():
    def program(torch):
        graph = small(torch).graph
        x, relu = node_named(graph, "x"), node_named(graph, "relu")
        for place in (lambda: graph.inserting_after(relu), lambda: graph.inserting_before(relu),
                      graph.inserting_before, graph.inserting_after):
            with place():
                graph.call_method("first", (x,))
                graph.call_method("second", (x,))
        graph.inserting_after(x)
        graph.call_method("third", (x,))
        relu.append(node_named(graph, "neg"))
        x.prepend(relu)
        return (names(graph), [node.name for node in reversed(graph.nodes)], len(graph.nodes), relu.next.name,
                [node.name for node in sorted([x, relu])], [node.name for node in graph.find_nodes(op="call_method")])

    agree(program)


def test_edits_keep_users_right_and_change_the_result():
    def program(torch):
        module = small(torch)
        graph = module.graph
        for node in graph.nodes:
            if node.target == "relu":
                with graph.inserting_after(node):
                    new = graph.call_function(torch.clamp, node.args, {"min": -1.0})
                node.replace_all_uses_with(new)
                graph.erase_node(node)
            elif node.target is torch.add:
                node.target = torch.sub
                node.update_kwarg("alpha", 3)
            elif node.target is operator.mul:
                node.replace_input_with(node.args[1], node_named(graph, "y"))
        new.kwargs = {}
        new.insert_arg(1, 0.0)
        new.update_arg(1, -0.5)
        graph.lint()
        module.recompile()
        return outline(graph), module(torch.randn(3), torch.randn(3)), [str(item) for item in new.all_input_nodes]

    agree(program)


def test_node_added_beside_an_erased_one_stays_in_the_graph():
    graph = small(torchshim).graph
    spare = graph.call_function(abs, (1,))
    with graph.inserting_after(spare):
        graph.erase_node(spare)
        graph.call_function(max, (1, 2))
    assert names(graph)[-2:] == ["output", "max_1"] and len(graph.nodes) == len(names(graph))


def test_dead_code():
    def program(torch):
        def function(x):
            _ = x.sin().cos(), torch.rand_like(x), torch._assert(x.numel() > 0, "empty"), x.add_(1)
            return x

        graph = fx_of(torch).symbolic_trace(function).graph
        with graph.inserting_before(graph.output_node()):
            graph.call_function(fx_of(torch).has_side_effect(lambda: None), name="kept")
        return graph.eliminate_dead_code(), graph.eliminate_dead_code(), names(graph)

    agree(program)


@pytest.mark.parametrize("fault", [
    lambda graph: graph.erase_node(node_named(graph, "neg")),
    lambda graph: node_named(graph, "relu").append(node_named(graph, "neg")) or graph.lint(),
    lambda graph: setattr(node_named(graph, "neg"), "name", "relu") or graph.lint(),
    lambda graph: graph.call_module("absent") and graph.lint(),
    lambda graph: graph.call_function("relu"),
    lambda graph: graph.call_function(abs, [1]),
    lambda graph: node_named(graph, "add").kwargs.update(alpha=1),
    lambda graph: type(graph)().erase_node(graph.output_node()),
])
def test_faults(fault):
    fail_alike(lambda torch: fault(small(torch).graph))


def test_graph_built_with_proxies_and_from_copies():
    def program(torch):
        tools = fx_of(torch)
        graph, inner = tools.Graph(), small(torch).graph
        tracer = submodule(torch, "fx.proxy").GraphAppendingTracer(graph)
        x = tools.Proxy(graph.placeholder("x"), tracer)
        y = torch.tanh(tools.Proxy(graph.call_module("a.b", (x.node,)), tracer))
        y += tools.Proxy(graph.get_attr("a.c"), tracer)
        graph.output(graph.graph_copy(inner, dict(zip(inner.nodes, (x.node, y.node)))))
        module = tools.GraphModule({"a.b": torch.nn.Linear(2, 2), "a.c": torch.randn(2)}, graph)
        return outline(graph), module(torch.randn(2)), module.state_dict()

    agree(program)


def test_submodules_are_added_and_removed():
    def program(torch):
        module, layer = fx_of(torch).symbolic_trace(network(torch)), torch.nn.Tanh()
        answers = [module.add_submodule("x.y.z", layer), module.add_submodule("Body.gain.z", layer),
                   module.add_submodule("Body.extra", torch.nn.ReLU()), module.delete_submodule("x.y.z"),
                   module.delete_submodule("x.y.z"), module.delete_submodule("Body.gain")]
        module.delete_all_unused_submodules()
        return answers, list(dict(module.named_modules()))

    agree(program)


def test_tables_and_classes_are_printed(capsys):
    module = small(torchshim)
    module.graph.print_tabular()
    module.print_readable()
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "call_function add torch.add (neg, y) {'alpha': 2}" in lines and "def forward(self, x, y):" in lines


def test_interpreter():
    def program(torch):
        class Swapping(fx_of(torch).Interpreter):
            def call_method(self, target, args, kwargs):
                return super().call_method({"relu": "tanh"}.get(target, target), args, kwargs)

        module, x, y = small(torch), torch.randn(3, requires_grad=True), torch.randn(3)
        keeping, inputs = Swapping(module, garbage_collect_values=False), [x, y]
        results = [keeping.run(x, y), Swapping(module).boxed_run(inputs),
                   Swapping(module).run(x, y, initial_env={node_named(module.graph, "neg"): y})]
        return results, inputs, list(keeping.env.values()), torch.autograd.grad(results[0].sum(), x)

    agree(program)
    fail_alike(lambda torch: fx_of(torch).Interpreter(small(torch)).run(torch.ones(1)), match="input 'y'")


def test_transformer():
    def program(torch):
        class Smoothing(fx_of(torch).Transformer):
            def call_function(self, target, args, kwargs):
                if target is torch.nn.functional.relu:
                    return args[0] * torch.sigmoid(args[0])
                return super().call_function(target, args, kwargs)

        module = Smoothing(fx_of(torch).symbolic_trace(network(torch))).transform()
        return outline(module.graph), module(torch.randn(3, 4))

    agree(program)


def test_shape_propagation():
    def program(torch):
        module = fx_of(torch).symbolic_trace(lambda x: (x.permute(0, 3, 1, 2), x.max(0), x.size(0), [x[0, 1].long()]))
        submodule(torch, "fx.passes.shape_prop").ShapeProp(module).propagate(torch.ones(2, 3, 4, 5).requires_grad_())
        return [(str(node.meta.get("tensor_meta")), node.meta["type"].__name__) for node in module.graph.nodes]

    agree(program)


# The traced function, the pattern and the replacement.
REWRITES = {
    "twice": lambda torch: (lambda x, y: torch.cat([x.neg(), y]).sum() + torch.cat([y.neg(), x]).sum(),
                            lambda a, b: torch.cat([a.neg(), b]).sum(), lambda a, b: torch.stack([a, b]).prod()),
    "chained": lambda torch: (lambda x, y: x.sin().sin().sin() + y, lambda a: a.sin(), lambda a: a.cos() * 2),
    "removed": lambda torch: (lambda x, y: x.sin().sin().sin() + y, lambda a: a.sin(), lambda a: a),
    "overlapping": lambda torch: (lambda x, y: x.sin().sin().sin() + y, lambda a: a.sin().sin(), lambda a: a.exp()),
    "read from outside": lambda torch: (lambda x, y: (z := x.sin()).cos() + z + y, lambda a: a.sin().cos(),
                                        lambda a: -a),
    "other constant": lambda torch: (lambda x, y: (x + 1) * (y + 2), lambda a: a + 2, lambda a: a - 2),
    "constant as input": lambda torch: (lambda x, y: (x + 1) * (y + x), lambda a, b: a + b, lambda a, b: a - b),
    "same input": lambda torch: (lambda x, y: x * x + x * y, lambda a: a * a, lambda a: a.abs()),
    "two results": lambda torch: (lambda x, y: (z := x + y).sin() * z.cos(), lambda a: (a.sin(), a.cos()),
                                  lambda a: (a.exp(), a + 1)),
}


@pytest.mark.parametrize("name", REWRITES)
def test_replace_pattern(name):
    def program(torch):
        function, pattern, replacement = REWRITES[name](torch)
        module = fx_of(torch).symbolic_trace(function)
        matches = fx_of(torch).replace_pattern(module, pattern, replacement)
        module.graph.lint()
        return len(matches), sorted(names(module.graph)), module(torch.randn(3), torch.randn(3))

    agree(program)


def test_replacement_brings_its_constants_and_modules():
    module = fx.symbolic_trace(lambda x: (x + torchshim.ones(2)).sin() + torchshim.zeros(2))
    assert len(fx.replace_pattern(module, lambda a: a + torchshim.zeros(2), lambda a: a * torchshim.full((2,), 3))) == 1
    fx.replace_pattern(module, lambda a: a.sin(), torchshim.nn.Sequential(torchshim.nn.ReLU()))
    assert module(torchshim.tensor([-4.0, 1.0])).tolist() == [0, 6]


def test_filters_choose_among_matches():
    def program(torch):
        module = fx_of(torch).symbolic_trace(lambda x, y: (x + 1) * (y + 2))
        done = submodule(torch, "fx.subgraph_rewriter").replace_pattern_with_filters(
            module, lambda a: a + 0, lambda a: a.neg(), [lambda match, *_: match.placeholder_nodes[0].name == "y"],
            ignore_literals=True)
        return [str(item.replacements) for item in done], module(torch.randn(2), torch.randn(2))

    agree(program)
