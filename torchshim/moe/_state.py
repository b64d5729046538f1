"""State dicts with the experts of all ranks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.distributed.checkpoint._names import Names
from torchshim.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict, set_model_state_dict
from torchshim.moe._layer import _Perceptrons
from torchshim.nn.modules.module import Module


@constrained(extension="It gathers the experts of all ranks into one state dict.")
def full_state_dict(model: Module) -> dict[str, Any]:
    """The state dict that the model would have on one rank with all the experts. Every rank calls it, and gets it."""
    return get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))


@constrained(extension="It loads all experts' state into a model of any world size.")
def load_full_state_dict(model: Module, state: Mapping[str, Any]) -> Any:
    """Load what `full_state_dict` gave, at any world size. Each rank takes its own experts."""
    state = dict(state)
    for prefix, module in Names(model).modules:
        if isinstance(module, _Perceptrons):
            module._stack_listed(state, prefix)
    return set_model_state_dict(model, state, options=StateDictOptions(full_state_dict=True))
