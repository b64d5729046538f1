"""Little-known paths of PyTorch that libraries call, and that do real work."""

from testing.oracle import agree, agree_with_gradients, fail_alike


def test_softmax_gradient_by_hand():
    agree_with_gradients(lambda torch, grad, x: torch._softmax_backward_data(grad, x.softmax(0), 0, x.dtype),
                         (3, 4), (3, 4))


def test_parsing_the_arguments_of_to():
    def program(torch):
        parse = torch._C._nn._parse_to
        return (parse("cpu", torch.half, True), parse(torch.ones(1)), parse(torch.double, non_blocking=True),
                parse(device="meta", memory_format=torch.channels_last))

    agree(program)
    fail_alike(lambda torch: torch._C._nn._parse_to("cpu", copy=True))


def test_other_names_for_the_same_objects():
    agree(lambda torch: (torch.legacy_contiguous_format is torch.contiguous_format,
                         torch.nn.modules.SyncBatchNorm is torch.nn.SyncBatchNorm,
                         torch.cuda.OutOfMemoryError is torch.OutOfMemoryError))
