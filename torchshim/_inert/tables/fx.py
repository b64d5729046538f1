"""The inert names of FX."""

from torchshim._inert.makers import Table, constant, each, empty_class, marker, refusing

_FX = "There is no FX: call the model itself, and use forward hooks to read its inner results."

TABLE: Table = {
    "torch.fx": {
        "wrap": marker(_FX), "symbolic_trace": refusing(_FX), **each("Graph Tracer", empty_class(_FX)),
        "GraphModule": "torch.fx.graph_module.GraphModule", "Node": "torch.fx.node.Node",
        "Proxy": "torch.fx.proxy.Proxy"},
    "torch.fx.graph_module": {**each("GraphModule _CodeOnlyModule", empty_class(_FX)), "_copy_attr": refusing(_FX),
                              "_USER_PRESERVED_ATTRIBUTES_KEY": constant("_user_preserved_attributes")},
    "torch.fx.node": each("Node Target", empty_class(_FX)),
    "torch.fx.proxy": {"Proxy": empty_class(_FX)},
}
