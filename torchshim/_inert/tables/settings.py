"""The inert names of settings and labels that have nothing to act on."""

import enum

from torchshim._inert.makers import Table, answering, error_class, own_class, without_effect

_WARNINGS = "No warning is held back after its first time, except by Python's own filters."

_Tag = enum.Enum("_Tag", """
    core cudagraph_unsafe data_dependent_output dynamic_output_shape flexible_layout generated inplace inplace_view
    maybe_aliasing_or_mutating needs_contiguous_strides needs_exact_strides needs_fixed_stride_order
    nondeterministic_bitwise nondeterministic_seeded out out_variant pointwise pt2_compliant_tag reduction view_copy""")

TABLE: Table = {
    "torch": {"AcceleratorError": error_class("A failure of the device is a RuntimeError."),
              "Tag": own_class(_Tag, "Its members can be passed as `tags`, which inform PyTorch's compilers."),
              "set_warn_always": without_effect(_WARNINGS),
              "is_warn_always_enabled": answering(False, _WARNINGS)},
}
