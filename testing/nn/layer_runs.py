"""Running a layer forwards and backwards, on either side of a comparison."""

from testing.oracle import agree


def tensors_in(torch, result):
    """The tensors of a nested result, in order."""
    if isinstance(result, (tuple, list)):
        return [tensor for item in result for tensor in tensors_in(torch, item)]
    return [result] if isinstance(result, torch.Tensor) else []


def layer_agrees(build, *shapes, call=None, tolerance=None):
    """From one seed, `build(torch.nn)` has PyTorch's text, state, results and gradients on inputs of these shapes.

    `call(torch, layer, *inputs)` replaces the plain call.
    """

    def program(torch):
        layer = build(torch.nn)
        inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
        result = layer(*inputs) if call is None else call(torch, layer, *inputs)
        outputs = [item for item in tensors_in(torch, result) if item.requires_grad]
        sum((item * torch.randn(item.shape)).sum() for item in outputs).backward()
        return repr(layer), dict(layer.state_dict()), result, [item.grad for item in (*inputs, *layer.parameters())]

    agree(program, tolerance)
