"""Results have PyTorch's strides, which decide whether `view` works on them and whether `reshape` shares memory."""

import pytest

from testing.opinfo import strides
from testing.oracle import agree

ON_ANY = [
    "torch.cat([x, x], 1)", "torch.cat([x, x.contiguous()])", "torch.cat([x[:, :2], x.new_empty(0)])", "x.flip(-1)",
    "torch.stack([x, x], 1)", "torch.stack([x, x])", "torch.stack([x, x], -1)", "x[[1, 0]]", "x[:, [1, 0]]",
    "x[..., [1, 0, 1]]", "x[[1, 0], ..., [0, 1]]", "x[:, [[0, 1], [1, 0]], [1, 0]]", "x[torch.tensor([True] * len(x))]",
    "x[:, torch.tensor([[0, 1, 1], [1, 0, 0]]).t()]", "x[:, ::2][[0, 1]]", "x.masked_fill(x > 0, 1)", "x.roll(1, 1)",
    "x.index_put((torch.tensor([0]),), torch.tensor(1.0))", "x.index_select(1, torch.tensor([1, 0]))", "x.rot90(0)",
    "x.rot90()", "x.repeat_interleave(2, 1)", "x.index_fill(0, torch.tensor([0]), 1)", "F.pad(x, (1, 1))",
    "F.pad(x, (-1, 0))", "F.pad(x, (1, 1) * (x.ndim - 2), 'reflect')", "F.pad(x, (1, 1) * (x.ndim - 2), 'replicate')",
    "F.pad(x, (1, 1) * (x.ndim - 2), 'circular')", "F.pad(x, (1, 1) * (x.ndim - 1), 'reflect') if x.ndim < 5 else x",
    "F.interpolate(x, scale_factor=2)", "F.interpolate(x, 2, mode='area')", "F.interpolate(x, x.shape[2:])",
    "F.interpolate(x, 3, mode=['linear', 'bilinear', 'trilinear'][x.ndim - 3])", "F.group_norm(x, 1)",
    "F.batch_norm(x, None, None, training=True)", "F.batch_norm(x, torch.zeros(x.shape[1]), torch.ones(x.shape[1]))",
    "F.batch_norm(x[..., 1:], None, None, training=True)", "F.instance_norm(x)", "F.layer_norm(x, x.shape[-1:])",
    "F.rms_norm(x, x.shape[-1:])", "F.normalize(x)", "F.prelu(x, torch.ones(1))",
    "F.glu(x, 1)", "F.dropout(x)", "F.channel_shuffle(x, 2)",
    "x.softmax(1)", "x.to(memory_format=torch.contiguous_format)",
    "F.local_response_norm(x.flatten(3) if x.ndim > 4 else x, 2)",
    "F.mse_loss(x, x, reduction='none')", "x.diff()", "x.nonzero()",
    "x.nonzero(as_tuple=True)"]
# With {n} spatial dimensions, on a batch and on one sample. `w` is a weight, and `v` one with its channels last.
ON_IMAGES = [
    "F.max_pool{n}d(x, 2)", "F.max_pool{n}d(x, 2, return_indices=True)", "F.avg_pool{n}d(x, 2)",
    "F.lp_pool{n}d(x, 2, 2)", "F.adaptive_avg_pool{n}d(x, 2)", "F.adaptive_max_pool{n}d(x, 2)",
    "F.max_unpool{n}d(x, torch.zeros(x.shape, dtype=torch.long), 1)", "F.conv{n}d(x, w)", "F.conv{n}d(x, v)",
    "F.conv_transpose{n}d(x, w)", "F.conv_transpose{n}d(x, v)"]
SHAPE = (2, 4, 4, 5, 6)


def agree_in_every_order(expression, shape, count=1):
    def program(torch):
        weight = torch.ones(4, 4, *[2] * count)
        names = {"torch": torch, "F": torch.nn.functional, "w": weight,
                 "v": strides.laid_out(weight, torch, "channels last")}
        return {order: strides.outline(  # pylint: disable-next=eval-used
            eval(expression, {**names, "x": strides.laid_out(torch.ones(shape), torch, order)}), torch)
            for order in strides.ORDERS}

    agree(program)


@pytest.mark.parametrize("rank", [3, 4, pytest.param(5, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("expression", ON_ANY)
def test_ops(expression, rank):
    agree_in_every_order(expression, SHAPE[:rank])


@pytest.mark.parametrize("count, first", [(1, 0), (1, 1), (2, 0), (2, 1), (3, 0)])
@pytest.mark.parametrize("expression", ON_IMAGES)
def test_layers(expression, count, first):
    agree_in_every_order(expression.format(n=count), SHAPE[first:count + 2], count)


@pytest.mark.parametrize("expression", [
    "F.conv2d(x[:, :1].contiguous().to(memory_format=torch.channels_last), w[:, :1])",
    "F.conv2d(x[:, 0, ..., None].contiguous().permute(0, 3, 1, 2), w[:, :1])", "F.conv2d(x[..., 1:3, :], w)",
    "F.interpolate(F.adaptive_avg_pool2d(x, 1), 3)", "F.interpolate(x, 7, mode='bicubic', antialias=True)",
    "F.pixel_shuffle(x, 2)", "F.pixel_unshuffle(x, 1)", "F.max_pool1d(x[0].requires_grad_(), 2)",
    "F.fractional_max_pool2d(x, 2, 2)", "F.grid_sample(x, torch.zeros(2, 3, 3, 2), align_corners=True)"])
def test_images_of_few_channels_or_pixels(expression):
    agree_in_every_order(expression, SHAPE[:4], 2)


@pytest.mark.parametrize("arguments", [
    "x, x, x", "x, x, x, is_causal=True", "x.contiguous(), x, x", "x, x.contiguous(), x.contiguous()",
    "x, x, x[..., :3]", "x, x, x, torch.ones(5, 5)", "x, x, x, torch.ones(4, 5, 5)", "x, x, x, dropout_p=0.5",
    "x, x, x, torch.ones(2, 1, 1, 5) > 0", "x, x[:, :2], x[:, :2], enable_gqa=True", "x, x[:, :1], x[:, :1]",
    "x, x[:1], x[:1]", "x[0], x[0], x[0]", "*x.chunk(3, -1)", "x, x, x, torch.ones(5, 5, requires_grad=True)"])
def test_attention(arguments):
    agree_in_every_order(f"F.scaled_dot_product_attention({arguments})", (2, 4, 5, 6))


@pytest.mark.parametrize("arguments", [
    "'bhid,bhjd->bhij', x, x", "'bhid,bhjd->bijh', x, x", "'bhid,bhjd->bhji', x, x", "'bhid,jd->bjhi', x, x[0, 0]",
    "'bhid,jd->jbhi', x, x[0, 0]", "'...d,jd', x, x[0, 0]", "'bhid,bhid->hb', x, x", "'bhid->dihb', x", "'bhid->db', x",
    "'bhid,hd->bdhi', x, x[0, :, 0]", "'bhid,bkjd->bkhji', x, x", "'bhid,bhjd->bihj', x, x[:1]"])
def test_einsum(arguments):
    agree_in_every_order(f"torch.einsum({arguments})", (2, 4, 5, 6))


def test_heads_merge_by_a_view_and_a_reshape_shares_memory_as_in_pytorch(executor):  # pylint: disable=unused-argument
    def program(torch):
        query, key, value = (torch.randn(2, 16, 4, 8, requires_grad=True) for _ in range(3))
        heads = [item.transpose(1, 2) for item in (query, key, value)]
        merged = torch.nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).view(2, 16, 32)
        merged.sin().sum().backward()
        images = torch.cat([query.detach().permute(0, 3, 1, 2)] * 2, 1)
        images.reshape(-1)[0], images.permute(0, 2, 3, 1).reshape(-1)[1] = 7, 8
        return merged, query.grad, key.grad, images

    agree(program)
