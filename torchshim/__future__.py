"""PyTorch's switches for how `Module.to` treats parameters. Here it always changes them in place, by `.data`."""

from __future__ import annotations

from torchshim._catalog.records import constrained as _constrained


def get_overwrite_module_params_on_conversion() -> bool:
    """Always False."""
    return False


@_constrained(differences="It takes only False.")
def set_overwrite_module_params_on_conversion(value: bool) -> None:
    """Raise unless `value` is False."""
    if value:
        raise NotImplementedError("torchshim converts a module's parameters only by assigning their `.data`")


get_swap_module_params_on_conversion = get_overwrite_module_params_on_conversion
set_swap_module_params_on_conversion = set_overwrite_module_params_on_conversion
