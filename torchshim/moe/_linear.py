"""The linear layers of several experts, as one module."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._ops.training import row_groups
from torchshim._tensor.tensor import Tensor
from torchshim.amp._identities import amp_white_identity
from torchshim.autograd._row_groups import Product
from torchshim.moe._seeding import for_each_expert
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter


@constrained(extension="FastMoE's linear layers of several experts, stacked in one weight.")
class FMoELinear(Module):
    """A linear layer for each of `num_expert` experts. The weight is [experts, out_feat, in_feat].

    Call it with [tokens, in_feat], sorted by expert, and each expert's number of tokens. `rank` says which run of
    experts these are, so that ranks with one seed draw different weights.
    """

    def __init__(self, num_expert: int, in_feat: int, out_feat: int, bias: bool = True, rank: int = 0) -> None:
        super().__init__()
        if min(num_expert, in_feat, out_feat) < 1:
            raise ValueError(f"num_expert, in_feat and out_feat must be positive, but are {num_expert}, {in_feat} and "
                             f"{out_feat}")
        self.num_expert, self.in_feat, self.out_feat, self.rank = num_expert, in_feat, out_feat, rank
        self.weight = Parameter(torch.empty(num_expert, out_feat, in_feat))
        self.register_parameter("bias", Parameter(torch.empty(num_expert, out_feat)) if bias else None)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw the weights evenly from within 1 / sqrt(in_feat) of zero, and set the biases to zero."""
        bound, first, weight = self.in_feat ** -0.5, self.rank * self.num_expert, self.weight
        weight.copy_(torch.stack(for_each_expert(
            range(first, first + self.num_expert),
            lambda _: torch.empty(weight.shape[1:], dtype=weight.dtype, device=weight.device).uniform_(-bound, bound))))
        if self.bias is not None:
            self.bias.zero_()

    def forward(self, inp: Tensor, fwd_expert_count: Any) -> Tensor:
        counts = torch.as_tensor(fwd_expert_count, device=inp.device)
        if inp.shape[1:] != (self.in_feat,) or counts.shape != (self.num_expert,) or counts.is_floating_point():
            raise ValueError(f"FMoELinear takes [tokens, {self.in_feat}] and {self.num_expert} whole token counts, but "
                             f"got {list(inp.shape)} and counts of {counts.dtype}{list(counts.shape)}")
        inp, weight, counts = amp_white_identity(inp), amp_white_identity(self.weight), counts.long()
        if inp.dtype is not weight.dtype:
            raise RuntimeError(f"the input and the weight must have one dtype, but have {inp.dtype} and {weight.dtype}")
        owners = row_groups.group_of_each(counts, len(inp))  # it also checks the counts
        output = Product.apply(inp, weight, counts, 1)
        return output if self.bias is None else output + self.bias.index_select(0, owners).to(output.dtype)

    def extra_repr(self) -> str:
        return (f"num_expert={self.num_expert}, in_feat={self.in_feat}, out_feat={self.out_feat}, "
                f"bias={self.bias is not None}")
