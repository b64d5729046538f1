"""The statements that programs are made of, as templates.

`x` and `y` are tensors that broadcast, `twin` is another tensor with the values of `x`, and `c` is a number. `d` and
`e` are dimensions of `x`, and `dims` is several. `at` is the slices that come before dimension `d`, which has `size`
elements. A template that starts with "~" is not exact: the two sides may round it differently. After " >> " comes a
further statement, whose `x` is the outcome of the one before.
"""

from testing.programs.program import SUBNORMAL

INPUTS = (
    *["{rng}.standard_normal({shape}, 'f')"] * 5, "{rng}.random({shape}, 'f') + 0.5", "{rng}.standard_normal({shape})",
    "({rng}.standard_normal({shape}, 'f') * 10).round()", "{rng}.integers(-9, 10, {shape})",
)
NUMBERS = (0.1, 0.1, 0.5, 2, 3, -1, 1 / 3, -0.7, 48 ** -0.5, 10.0, 1e-3, 255)

POINTWISE = (
    "{x} + {y}", "{x} - {y}", "{x} * {y}", "{x} * {y}", "{x} / ({y}.abs() + 1)", "{x} * {c}", "{x} + {c}", "{c} - {x}",
    "{x} / {c}", "{x} * {y} + {x}", "{x} * {c} - {y}", "({x} + {y}) - {y}", "{x} * {c} * {c}", "-{x}", "{x}.abs()",
    "{x}.relu()", "{x}.square()", "{x}.sign()", "{x}.clamp(-1, 2)", "torch.maximum({x}, {y})", "({x} * {c}).round()",
    "torch.where({x} > {y}, {x}, {y} * {c})", "{x}.masked_fill({x} < 0, {c})", "({x} > {y}) * {x}",
    "({x} * {c} + 0.5).floor()", "{x}.detach()",
    "~{x}.tanh()", "~{x}.sigmoid()", "~{x}.sin()", "~{x}.erf()", "~{x}.clamp(max=9).exp()", "~{x}.abs().log1p()",
    "~({x}.abs() + 0.1).log()", "~({x}.square() + 1).sqrt()", "~({x}.abs() + 0.5).rsqrt()", "~{x} ** 3",
    "~({x}.abs() + 0.5) ** -0.3", "~torch.nn.functional.silu({x})", "~torch.nn.functional.softplus({x})",
    "~torch.addcmul({x}, {x}, {y}, value=2)", "~torch.atan2({x}, {y}.abs() + 1)",
)
REDUCTIONS = (
    "~{x}.sum({dims}, keepdim={keep})", "~{x}.mean({dims}, keepdim={keep})", "~{x}.sum()", "~{x}.square().mean()",
    *["~({x} * {y}).sum({dims}, keepdim={keep})"] * 3, "~({x} * {y}).sum({d})", "~({x} * {y}).mean({d})",
    "~({x} - {y}).abs().sum({d})", "~{x}.var({d}, correction=0, keepdim={keep})", "~{x}.cumsum({d})",
    "~{x}.logsumexp({d}, keepdim={keep})", "~{x}.softmax({d})", "~{x}.log_softmax({d})", "~{x}.norm(dim={d})",
    "~{x} - {x}.mean({d}, keepdim=True)", "~torch.nn.functional.layer_norm({x}, {x}.shape[-1:])",
    "{x}.amax({dims}, keepdim={keep})", "{x}.amin({dims}, keepdim={keep})", "{x}.max({d}).values", "{x}.argmax({d})",
    "({x} > {y}).sum({dims})", "({x} > 1).any({d})",
)
PRODUCTS = ("~{x} @ {matrix}", "~{x} @ {matrix} + {c}", "~({x} @ {matrix}).relu().sum({d})",
            "~{x} @ {matrix} @ {matrix}.mT")
VIEWS = (
    "{x}[{at}{index}]", "{x}[{at}1:]", "{x}[{at}::2]", "{x}[{at}:{index} + 1]", "{x}.transpose({d}, {e})",
    "{x}.permute({order})", "{x}.unsqueeze({d})", "{x}.unsqueeze(0)", "{x}.squeeze()", "{x}.flatten({d})",
    "{x}.reshape({size}, -1)", "{x}.contiguous()", "{x}.diagonal(0, {d}, {e})", "{x}.chunk(2, {d})[-1]",
    "{x}.expand(2, *{x}.shape)", "{x}.unfold({d}, 2, 1)", "{x}.clone()", "{x}.flip({dims})", "{x}.roll(1, {d})",
    "torch.cat([{x}, {x} * 2], {d})", "torch.stack([{x}])", "torch.stack([{x}, -{x}], {d})", "{x}[{at}{rows}]",
    "torch.nn.functional.pad({x}, (1, 2))",
)
# What is written never shares memory with its target, for then PyTorch's result depends on the order of its loop.
WRITES = (
    "{x}[{at}1:] = {x}[{at}:-1].clone()", "{x}[{at}1:] = {x}[{at}:-1].clone()", "{x}[{at}:-1] = {x}[{at}1:].clone()",
    "{x}[{at}1:] += {x}[{at}:-1] * {c}", "{x}[{at}:-1] -= {x}[{at}1:].clone()", "{x}.copy_({x}.flip({d}))",
    "{x}.copy_({x}.transpose({d}, {e}).clone())", "{x}[{at}{index}] = {c}", "{x}[{at}::2] *= {c}",
    "{x}[{at}0] = {x}[{at}-1] + 1", "{x}[{at}{rows}] = {x}[{at}{rows}].flip({d})", "{x}[{x} < 0] = {c}",
    "{x}.add_({y}.clone())", "{x}.mul_({y}.clone())", "{x}.mul_({c})", "{x}.clamp_(min=-1)", "{x}.add_({x})",
)
# The compiler updates a tensor in its own memory only if it has made it, and nothing else reads it.
REWRITES = tuple(f"{{x}} + 1 >> {write} >> {reader}" for write in WRITES
                 for reader in ("{x}.unsqueeze(0).clone()", "torch.stack([{x}])", "{x}.flatten() * 2"))
CASTS = (
    "{x}.half()", "{x}.bfloat16()", "{x}.float()", "{x}.float()", "{x}.double()", "{x}.half().float()",
    "{x}.bfloat16().float()", "{x}.half().float() - {x}", "{x}.bfloat16().float() - {x}", "({x} * 4e4).half().float()",
    "({x}.double() / 3).float().double()", "{x}.nan_to_num().clamp(-999, 999).long()", "{x}.bool().float()",
    "{x}.nan_to_num().clamp(0, 255).to(torch.uint8)",
    "{x}.bfloat16().float() >> ~{x}.sum({d})",
    "{x}.half().float() - {x} >> ~{x}.abs().sum()",
)
# Results that algebra, a fused multiply-add or an approximation would change.
IDENTITIES = (
    "{x} * {x} - {twin} * {twin}", "{x} * {c} - {twin} * {c}", "{x} * {y} - {y} * {twin}", "{x} * {c} == {twin} * {c}",
    "{x} * {c} - ({x} * {c}).amin({d}, keepdim=True)", "{x} / {twin}", "({x} + 1e4) - 1e4", "({x} / {c}) * {c} - {x}",
    "{x} * {x} - {twin} * {twin} >> ~{x}.detach().sqrt()", "~({x}.detach() * 3e30).square().sqrt()",
    "~({x}.detach() * 100).exp2().log2()", "~({x}.detach() * 60).exp().log()", "({x} * 1e38 * 10).isinf()",
    "{x}.masked_fill({x} < 1, -1e20) * {c} >> ~{x}.softmax({d})", "({x} * 3).erf().abs() > 1",
    "({x}.float() * 5).clamp(-8.5, 8.5).tanh().abs() == 1", f"~({{x}}.detach().float().relu() + {SUBNORMAL}).log()",
)
# `x` and `y` are each broadcast along another dimension, and the result is large enough to be split among threads.
CROSSINGS = ("~({x} * {y}).sum({d})", "~({x} * {y}).sum(1)", "~({x} * {y}).mean(1)", "~({x} - {y}).square().sum(1)")
# `x` and `y` are batches of positive definite matrices.
FACTORISATIONS = (
    "~torch.linalg.cholesky_ex({x}).L + torch.linalg.cholesky_ex({y}).L", "~torch.linalg.solve({x}, {y})",
    "~torch.linalg.inv_ex({x}).inverse * torch.linalg.inv_ex({y}).inverse", "~{x}.logdet() + {y}.logdet() * 2",
    "~torch.linalg.solve_triangular({x}, {y}, upper=False) + torch.linalg.solve_triangular({y}, {x}, upper=True)",
)

WEIGHTS = {POINTWISE: 6, REDUCTIONS: 5, PRODUCTS: 1, VIEWS: 4, WRITES: 2.5, REWRITES: 1, CASTS: 2, IDENTITIES: 2,
           CROSSINGS: 1, FACTORISATIONS: 0.1}

# The rest is for programs whose sizes change. Each of these mixes the elements of an axis, which may be padded.
_LABELS = "torch.arange({x}.shape[0]) * 7 % {x}.shape[1]"
_CLASS_WEIGHTS = "(torch.arange({x}.shape[1]) % 3 + 1).to({x}.dtype)"
_ROWS, _PLANES = "{x}.reshape(-1, {x}.shape[-1])", "{x}.reshape(1, -1, *{x}.shape[-2:])"
_LINES = "{x}.reshape(-1, *{x}.shape[-2:])"
STATISTICS = (
    "~F.batch_norm({x}, None, None, training=True)", "~F.instance_norm({x})", "~F.group_norm({x}, 1)",
    "~{x}.std({dims})", "~F.normalize({x}, dim={d})", "~F.rms_norm({x}, {x}.shape[-2:])", "~{x}.nanmean({d})",
    "~({x}.tanh() * 0.1 + 1).prod({d})", "~{x}.logcumsumexp({d})", "{x}.cummax({d}).values", "{x}.argmin({d})",
    "~{x}.flip({d}).cumsum({d})", "({x} > -2).all({d})", "{x}.count_nonzero({d})",
)
LOSSES = (
    *(f"{_ROWS} >> ~F.cross_entropy({{x}}, {_LABELS}{more})" for more in (
        "", ", ignore_index=0", f", {_CLASS_WEIGHTS}, ignore_index=1", ", label_smoothing=0.1", ", reduction='none'")),
    f"{_ROWS} >> ~F.nll_loss({{x}}, {_LABELS}, {_CLASS_WEIGHTS})", "~F.mse_loss(*torch.broadcast_tensors({x}, {y}))",
    "~F.smooth_l1_loss(*torch.broadcast_tensors({x}, {y}))", "~F.cosine_similarity({x}, {y}, {d})",
    "~F.binary_cross_entropy_with_logits({x}, ({x} > 1).to({x}.dtype))",
)
# The indices of a top-k, and with them its gradient, are not defined among equal elements. Among those PyTorch's
# median takes quadratic time.
ORDERS = (
    "{x}.sort(dim={d}, stable=True).values", "{x}.sort(dim={d}, descending=True, stable=True).values",
    "{x}.argsort(dim={d}, stable=True)", "{x}.detach().topk(2, {d}).values",
    "{x}.detach().topk({size} // 2, {d}, largest=False).values", "{x}.detach()[{at}:512].median({d}).values",
    "{x}.detach()[{at}:512].kthvalue(2, {d}).values",
)
_PLACES = "torch.arange({size} + 2) * 5 % {size}"
INDEXING = (
    f"{{x}}.index_select({{d}}, {_PLACES})", f"{{x}}[{{at}}{_PLACES} - {{size}}]", "{x}.tril()", "{x}.triu(1)",
    "{x}.gather({d}, {x}.argsort(dim={d}, stable=True))", "{x}.scatter({d}, {x}.argmax({d}, keepdim=True), {c})",
    "~{x}.index_add({d}, torch.arange({size}) // 2, {x})", "~{x}.scatter_add({d}, ({x} > 0).long(), {x})",
    "{x}.index_fill({d}, torch.tensor([-1]), {c})", "{x}.repeat_interleave(2, {d})", "{x}.diff(dim={d})",
    f"{_ROWS} >> F.embedding(torch.arange({{size}}) * 3 % {{x}}.shape[0], {{x}})", "{x}.roll({size} // 2, {d})",
    "F.pad({x}, ({size} // 3, -1), value={c})", f"{_LINES} >> F.pad({{x}}, (1, 2), mode='reflect')",
    "torch.cat([{x}[{at}:{index}], {x}, {x}[{at}-1:]], {d})", "{x}.tile(2)",
)
DROPOUT = ("dropped({x}, 3)",)
_HEADS = "{x}.reshape(-1, 1, {x}.shape[-2], {x}.shape[-1])"
ATTENTION = tuple(f"{_HEADS} >> ~F.scaled_dot_product_attention({{x}}{more})" for more in (
    ", {x}, {x} * 2", ", {x}, {x}, is_causal=True", "[:, :, -1:], {x}, {x}", ", {x}, {x}, {x}[..., None, :, 0] > -1"))
# `taps` are the weights of a convolution along the last dimension of `x`, and `filters` along its last two.
WINDOWS = (
    *(f"{_LINES} >> ~F.{call}" for call in (
        "conv1d({x}, {taps}, padding=1)", "conv1d({x}, {taps}, stride=2, dilation=2, padding=3)",
        "conv_transpose1d({x}, {taps}.transpose(0, 1), stride=2)", "avg_pool1d({x}, 3, 2, 1)")),
    *(f"{_HEADS} >> ~F.{call}" for call in (
        "conv2d({x}, {filters}, padding=1)", "conv2d({x}, {filters}, stride=2)", "avg_pool2d({x}, 2)",
        "avg_pool2d({x}, 3, 2, 1, ceil_mode=True, count_include_pad=False)", "adaptive_avg_pool2d({x}, 1)")),
    f"{_LINES} >> F.max_pool1d({{x}}, 3, 2, 1)", f"{_PLANES} >> F.max_pool2d({{x}}, 2)",
    f"{_PLANES} >> F.max_pool2d({{x}}, 3, 2, 1, ceil_mode=True)",
)

CHANGING_WEIGHTS = {POINTWISE: 2, REDUCTIONS: 3, PRODUCTS: 1, VIEWS: 5, WRITES: 3, CASTS: 1, STATISTICS: 2, LOSSES: 1.5,
                    ORDERS: 1.5, INDEXING: 3, DROPOUT: 0.7, ATTENTION: 1, WINDOWS: 2}
