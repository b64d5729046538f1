"""einops."""

import einops
import torch
from einops.layers.torch import EinMix, Rearrange, Reduce


def functions():
    x, y = torch.randn(2, 6, 4, requires_grad=True), torch.randn(2, 4, requires_grad=True)
    packed, shapes = einops.pack([x, y], "b * c")
    results = [einops.rearrange(x, "b (h w) c -> (b c) w h", h=2), einops.rearrange([x, x * 2], "n b ... -> ... n b"),
               einops.repeat(y, "b c -> b (c 2) r", r=3), einops.einsum(x, y, "b row c, b c -> row b"), packed,
               *einops.unpack(packed * 2, shapes, "b * c"),
               *(einops.reduce(x, "b (h 2) c -> c h", name) for name in ("min", "max", "sum", "mean", "prod"))]
    sum((item * torch.randn(item.shape)).sum() for item in results).backward()
    return (results, x.grad, y.grad, einops.reduce(x > 1, "b n c -> b", "any"), einops.parse_shape(x, "b _ c"),
            einops.asnumpy(x))


def layers():
    model = torch.nn.Sequential(
        Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=2, q=2),
        EinMix("b t c -> b t d", weight_shape="c d", bias_shape="d", c=12, d=5), Reduce("b t d -> b d", "max"))
    result = model(torch.randn(2, 3, 4, 4))
    result.square().sum().backward()
    return result, {name: item.grad for name, item in model.named_parameters()}
