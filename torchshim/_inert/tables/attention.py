"""The inert names of FlexAttention."""

from torchshim._inert.makers import Table, constant, each, empty_class, refusing

_FLEX = "There is no FlexAttention: use scaled_dot_product_attention with a mask."

TABLE: Table = {
    "torch.nn.attention.flex_attention": {
        **each("AuxRequest BlockMask", empty_class(_FLEX)),
        **each("create_block_mask flex_attention", refusing(_FLEX)), "_DEFAULT_SPARSE_BLOCK_SIZE": constant(128)},
}
