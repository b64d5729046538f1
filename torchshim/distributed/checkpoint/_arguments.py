"""The arguments that `save` and `load` have in common."""

from __future__ import annotations

from typing import Any, TypeVar

Kind = TypeVar("Kind")

# The steps of PyTorch's planners, readers and writers. Nothing here would call them.
_STEPS = frozenset("""
    commit_tensor create_global_plan create_local_plan finish finish_plan load_bytes lookup_object lookup_tensor
    prepare_global_plan prepare_local_plan read_data resolve_bytes resolve_data resolve_tensor set_up_planner
    set_up_storage_reader set_up_storage_writer stage transform_object transform_tensor write_data""".split())


def plain(given: Any, kind: type[Kind], name: str) -> Kind:
    """An argument that must be a `kind` with no steps of its own."""
    steps = sorted(_STEPS.intersection(dir(given)))
    if steps or not isinstance(given, kind):
        raise NotImplementedError(
            f"torchshim supports only a plain {kind.__name__} as `{name}`, but got a {type(given).__name__}"
            + f" that defines {', '.join(steps)}. Change the state dict around the call instead." * bool(steps))
    return given


def storage(given: Any, checkpoint_id: Any, kind: Any, name: str) -> Any:
    """The reader or the writer of a call."""
    if given is None:
        if not checkpoint_id:
            raise RuntimeError(f"name the checkpoint's folder, as `checkpoint_id` or through `{name}`")
        return kind(checkpoint_id)
    plain(given, kind, name).reset(checkpoint_id)
    return given
