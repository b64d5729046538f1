"""An exported program as a file: a dict with its StableHLO, its convention and its tensors, through `torch.save`."""

from __future__ import annotations

import builtins
import collections
import io
import pickle
import sys
import warnings
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import bridge
from torchshim._tensor.tensor import Tensor, host_array
from torchshim.export._program import Convention, ExportedProgram, Nesting
from torchshim.export._sizes import Sizes
from torchshim.utils._pytree import SUPPORTED_NODES, TreeSpec, tree_leaves

_FORMAT = "torchshim.export 1"
_OWN_FORMAT = "The file holds StableHLO. It is not PyTorch's `.pt2` format: neither can read the other's."
_NO_OPSETS = "StableHLO has its own versions."


def _name_of(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _described(structure: TreeSpec) -> Any:
    """A structure as plain data, so that loading it runs no code."""
    if structure.type is None:
        return None
    context = structure.context
    if structure.type is collections.namedtuple:
        context = context.__module__, context.__name__, context._fields
    return _name_of(structure.type), context, list(map(_described, structure.children_specs))


def _structure(described: Any) -> TreeSpec:
    if described is None:
        return TreeSpec(None, None, [])
    name, context, children = described
    kind = next((item for item in SUPPORTED_NODES if _name_of(item) == name), None)
    if kind is None:
        raise RuntimeError(f"the program takes or gives a {name}. Import that class, and register it with "
                           "torch.utils._pytree if it does not do so itself, before load().")
    if kind is collections.namedtuple:
        known = getattr(sys.modules.get(context[0]), context[1], None)
        context = known if getattr(known, "_fields", None) == context[2] else collections.namedtuple(*context[1:])
    return TreeSpec(kind, context, list(map(_structure, children)))


def _serialized(program: bridge.Exported) -> bytes:
    if program.differentiable:
        try:
            return program.serialized(True)
        except RuntimeError as error:
            warnings.warn(f"the program is saved without its gradient, so it cannot be trained when loaded: {error}",
                          stacklevel=3)
    return program.serialized(False)


@constrained(differences=_OWN_FORMAT, unsupported={"opset_version": _NO_OPSETS})
def save(ep: ExportedProgram, f: Any, *, extra_files: dict[str, Any] | None = None,
         opset_version: dict[str, int] | None = None, pickle_protocol: int = 2) -> None:
    """Write a program with its gradient and its tensors to a path or a binary file. `extra_files` are texts by name."""
    del opset_version
    if not isinstance(ep, ExportedProgram):
        raise TypeError(f"save() takes what export() gives, not {type(ep).__name__}")
    convention = ep._convention
    plain = convention._replace(sizes=tuple(convention.sizes))._asdict() | {  # type: ignore[arg-type]
        "inputs": (_described(convention.inputs.structure), convention.inputs.fixed),
        "outputs": (_described(convention.outputs.structure), convention.outputs.fixed),
        "checks": [(next(kind.__name__ for kind in error.__mro__ if kind.__module__ == "builtins"), message)
                   for error, message in convention.checks]}
    contents = {"format": _FORMAT, "convention": plain, "extra_files": dict(extra_files or {})}
    torch.save(contents, trial := io.BytesIO(), pickle_protocol=pickle_protocol)
    try:
        torch.load(io.BytesIO(trial.getvalue()), weights_only=True)
    except pickle.UnpicklingError as error:
        raise RuntimeError("the program could not be loaded again, since a container among its inputs or outputs, or "
                           "one of extra_files, holds more than plain data") from error
    torch.save(contents | {
        "program": torch.frombuffer(_serialized(ep._program), dtype=torch.uint8), "state_dict": ep.state_dict,
        "constants": ep.constants, "example_inputs": [item.detach().clone() if isinstance(item, Tensor) else item
                                                      for item in tree_leaves(ep.example_inputs)],
    }, f, pickle_protocol=pickle_protocol)


@constrained(differences=_OWN_FORMAT, unsupported={"expected_opset_version": _NO_OPSETS})
def load(f: Any, *, extra_files: dict[str, Any] | None = None,
         expected_opset_version: dict[str, int] | None = None) -> ExportedProgram:
    """Read what `save` wrote. The dict `extra_files` is filled with those of the file."""
    del expected_opset_version
    advice = ("this is not a program that torchshim's export.save() wrote. PyTorch's .pt2 files hold its own "
              "operators, and cannot be read: load the state dict into the module, and export that.")
    try:
        contents = torch.load(f, weights_only=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise RuntimeError(f"{advice} Reading it gave: {error}") from error
    if not isinstance(contents, dict) or contents.get("format") != _FORMAT:
        raise RuntimeError(advice)
    plain = contents["convention"]
    convention = Convention(**plain | {
        "sizes": Sizes(*plain["sizes"]), "checks": [(_error(name), message) for name, message in plain["checks"]],
        **{side: Nesting(_structure(plain[side][0]), plain[side][1]) for side in ("inputs", "outputs")}})
    program = bridge.Exported.deserialized(host_array(contents["program"]).tobytes())
    for tensor in () if program.differentiable else contents["state_dict"].values():
        tensor.requires_grad_(False)
    if extra_files is not None:
        extra_files.update(contents["extra_files"])
    examples = contents["example_inputs"]
    return ExportedProgram(program, convention, contents["state_dict"], contents["constants"],
                           None if len(examples) != convention.inputs.structure.num_leaves
                           else convention.inputs.structure.unflatten(examples))


def _error(name: str) -> type[Exception]:
    kind = getattr(builtins, name, None)
    return kind if isinstance(kind, type) and issubclass(kind, Exception) else RuntimeError
