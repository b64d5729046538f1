"""Expressions that reach each rule of padding and each kind of view, in groups that are compiled as one graph.

`x` and `y` have the shape (3, n, 4), `z` has (m, n), and `w(*shape)` gives a weight. `i` has n indices below n.
`put(view, tensor)` writes a weight to a view of a copy of the tensor, and gives that copy.
"""

SHAPES = (
    "x * y[:, :1] + z[0, :, None]", "x.permute(2, 0, 1).contiguous()", "torch.stack([x, y], 1)", "x.flip(1, 2)",
    "torch.cat([x, y[:, :2], x[:, 1:], y], 1)", "torch.cat([z, z.sum(0, keepdim=True)])", "x.roll(n // 2, 1)",
    "F.pad(x, (1, 0, n // 2, -2), value=3.)", "F.pad(z, (-1, 2, 1, m))", "x.repeat(2, 2, 1)", "z.tril()",
    "x.repeat_interleave(2, 1)", "x[0].reshape(4, n) + 1", "z.T.flatten()", "torch.fft.rfft(x).abs()",
    "torch.arange(n, device=x.device) * z",
)
REDUCTIONS = (
    "x.sum(1)", "z.mean()", "z.amax(1)", "z.amin(0)", "z.argmax(1)", "z.argmin()", "(z > -2).all(1)", "(z > 2).any(0)",
    "(x.detach() * 0.1 + 1).prod(1)", "z.cumsum(1)", "z.detach().cummax(0).values", "z.detach().logcumsumexp(1)",
    "z.softmax(1)", "x.var(1)", "(i - 99).max()", "(i + 99).min()", "x.mT @ y", "z @ x", "z.T @ z",
)
ORDERS = (
    "z.sort(1).values", "z.sort(0, descending=True).indices", "x.topk(3, 1).values", "x.topk(2).indices",
    "z.topk(n // 2, largest=False).indices", "torch.full_like(z, -torch.inf).topk(3).indices < n", "z.median(1).values",
)
INDEXING = (
    "x[:, i]", "x[:, i - n]", "z.gather(1, i.expand(m, n))", "F.embedding(i % 5, w(5, 4), padding_idx=1)",
    "x.index_add(1, i, y)", "z.scatter(1, z.argmax(1, keepdim=True), 2.)", "x.index_fill(1, i[:2], 5.)",
    "F.cross_entropy(z.T, i % m, ignore_index=1)", "F.cross_entropy(x[0], i % 4, w(4).detach().abs())",
    *(f"x[0].detach().scatter_reduce(0, i[:, None].expand(n, 4), y[0].detach(), {how!r})"
      for how in ("prod", "amax", "amin")),
)
CONVOLUTIONS = (
    "F.conv1d(x.mT, w(5, 4, 3), w(5), padding=1)", "F.conv1d(x.mT, w(4, 1, 3), stride=2, dilation=2, groups=4)",
    "F.conv_transpose1d(x.mT, w(4, 2, 3), stride=2)", "F.conv2d(z[None, None], w(2, 1, 3, 2), padding=(1, 0))",
    "F.conv1d(x.transpose(0, 1), w(2, 3, 2))",
)
POOLING = (
    "F.max_pool1d(x.mT, 3, 2, 1)", "F.max_pool2d(z[None], 2)", "F.avg_pool1d(x.mT, 3, 2, 1)",
    "F.avg_pool2d(z[None], 3, 2, 1, ceil_mode=True, count_include_pad=False)", "F.adaptive_avg_pool1d(x.mT, 1)",
)
LAYERS = (
    "F.batch_norm(x.mT, None, None, w(4), w(4), training=True)", "F.layer_norm(z, (n,))",
    "F.scaled_dot_product_attention(x, y, y, is_causal=True)", "F.linear(x, w(5, 4), w(5))",
    "F.scaled_dot_product_attention(x[:, -1:], y, y, z[:1] > -1)",
)
_VIEWS = ("x[:, 1:]", "x[:, -1]", "x[:, n // 2:, 1:3]", "x[1:, ::2]", "z.T", "x.view(3, -1)[:, 2:-1]",
          "x.view(-1, 4)[n:]", "x.view(-1)[1::2]", "x[:2, :2].diagonal(0, 0, 1)", "x.view(3, n, 2, 2)[..., 1]")
READS = tuple(f"{view} * 2" for view in (*_VIEWS, "x[:, :1].expand(3, n, 4)", "z.expand(n, m, n)", "x.unfold(1, 3, 2)",
                                         "z.as_strided((n, 2), (1, 2), 1)"))
WRITES = tuple(f"put(lambda {view[0]}: {view}, {view[0]})" for view in _VIEWS)

GROUPS = {"shapes": SHAPES, "reductions": REDUCTIONS, "orders": ORDERS, "indexing": INDEXING,
          "convolutions": CONVOLUTIONS, "pooling": POOLING, "layers": LAYERS, "reads": READS, "writes": WRITES}
