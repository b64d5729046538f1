"""`torch.ops._c10d_functional`: the functional collectives as operators, which take a group by its name."""

from typing import Any

from torchshim import library
from torchshim.distributed import _functional_collectives as collectives

_OPERATORS: dict[str, Any] = {
    "all_gather_into_tensor(Tensor input, int group_size, str group_name)":
        lambda input, group_size, group_name: collectives.all_gather_single(input, 0, group_name),
    "all_reduce(Tensor input, str reduce_op, str group_name)": collectives.all_reduce,
    "all_to_all_single(Tensor input, SymInt[] output_split_sizes, SymInt[] input_split_sizes, str group_name)":
        collectives.all_to_all_single,
    "broadcast(Tensor input, int src, str group_name)": collectives.broadcast,
    "reduce_scatter_tensor(Tensor input, str reduce_op, int group_size, str group_name)":
        lambda input, reduce_op, group_size, group_name: collectives.reduce_scatter_single(
            input, reduce_op, 0, group_name),
    "wait_tensor(Tensor tensor)": collectives.wait_tensor,
}

_library = library.Library("_c10d_functional", "DEF")
for _signature, _function in _OPERATORS.items():
    _library.impl(_library.define(f"{_signature} -> Tensor"), _function, "CompositeImplicitAutograd")
