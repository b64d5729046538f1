"""`export`."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import bridge
from torchshim._tensor.tensor import Tensor, value_of
from torchshim.export._program import Convention, ExportedProgram, Nesting
from torchshim.export._sizes import Sizes, sizes_from
from torchshim.export.dynamic_shapes import _marks
from torchshim.interop._state import members_of
from torchshim.interop._tracing import Call, Operand, traced
from torchshim.nn.modules.module import Module
from torchshim.utils._pytree import tree_flatten

_CONSTANTS = (bool, int, float, complex, str, type(None), torch.dtype, torch.device)
_PYTHON = "The module's Python code is always run as it is."


def _taken_apart(tree: Any, what: str) -> tuple[list[Tensor], Nesting]:
    leaves, structure = tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, (Tensor, *_CONSTANTS)):
            raise RuntimeError(f"export() cannot take a {type(leaf).__name__} among the {what}. Leave it out, as "
                               "use_cache=False does for a cache, or register its class with torch.utils._pytree.")
    return ([item for item in leaves if isinstance(item, Tensor)],
            Nesting(structure, {place: item for place, item in enumerate(leaves) if not isinstance(item, Tensor)}))


def _by_name(mod: Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> Any:
    """`dynamic_shapes` in the order of (args, kwargs)."""
    if not isinstance(dynamic_shapes, Mapping):
        return dynamic_shapes
    bound = inspect.signature(mod.forward).bind(*args, **kwargs)
    kinds, found = bound.signature.parameters, dict(dynamic_shapes)
    positional, names = list[Any](), []
    for name, item in bound.arguments.items():
        if kinds[name].kind is inspect.Parameter.VAR_KEYWORD:
            found.update(found.pop(name, None) or {})
        elif name not in kwargs:
            many = kinds[name].kind is inspect.Parameter.VAR_POSITIONAL
            positional += (found.get(name) or [None] * len(item)) if many else [found.get(name)]
            names.append(name)
    if found.keys() != {*names, *kwargs}:
        raise RuntimeError(f"dynamic_shapes needs an entry, or None, for each of the arguments {[*names, *kwargs]}, "
                           f"but has {list(found)}")
    return [*positional, *map(found.get, kwargs)]


def _exported(mod: Module, tensors: Sequence[Tensor], inputs: Nesting, sizes: Sizes) -> tuple[bridge.Exported, Any]:
    members, made = members_of(mod), []
    likes = [*tensors, *(member.tensor for member in members.values())]
    paths = {id(owner): path for path, owner in mod.named_modules()}
    state = [f"{paths[id(member.places[0][0])]}.{member.places[0][1]}".lstrip(".") for member in members.values()]

    def run(twin: Module, given: list[Tensor]) -> tuple[list[Any], Any]:
        items, before = iter(given), list(map(value_of, given))
        args, kwargs = inputs.structure.unflatten(inputs.fixed[place] if place in inputs.fixed else next(items)
                                                  for place in range(inputs.structure.num_leaves))
        results, outputs = _taken_apart(twin(*args, **kwargs), "outputs")
        written = [place for place, item in enumerate(given) if value_of(item) is not before[place]]
        return [*results, *map(given.__getitem__, written)], (outputs, written)

    def flat(*arrays: Any) -> list[Any]:
        operands = [Operand(array, item.dtype, item._layout.spec.device) for array, item in zip(arrays[2:], likes)]
        outcome = traced(Call(mod, run, operands[:len(tensors)], members, dict(zip(members, operands[len(tensors):])),
                              list(members), arrays[:2], True))
        for name, array in outcome.changed.items():
            if array.shape != members[name].tensor.shape:
                raise RuntimeError(f"export() cannot follow {name}, which the module gives another shape")
        outputs, written = outcome.nesting
        made.append(Convention(inputs, sizes, [item.dtype for item in tensors], state, outputs,
                               [*written, *(len(tensors) + list(members).index(name) for name in outcome.changed)],
                               [(alarm.error, alarm.message) for alarm in outcome.alarms], outcome.draws))
        return [*outcome.leaves, *outcome.changed.values(), *outcome.checks]

    shapes = [(), (), *sizes.symbolic(), *(item._layout.shape for item in likes[len(tensors):])]
    return bridge.exported(flat, shapes, [np.uint32] * 2 + [item._layout.spec.dtype for item in likes]), made[0]


def _exported_widely(mod: Module, tensors: Sequence[Tensor], inputs: Nesting, sizes: Sizes) -> Any:
    """As `_exported`. A size of 1 is given up if the module treats it apart, as `squeeze()` does."""
    try:
        return _exported(mod, tensors, inputs, sizes)
    except bridge.SizeDependence as error:
        example = sizes.check([item.shape for item in tensors], RuntimeError)
        ones = {name: (2, sizes.bounds[name][1]) for name, size in error.sizes.items()
                if size == 1 and example.get(name, 1) > 1}
        if not ones:
            raise
    return _exported_widely(mod, tensors, inputs, sizes._replace(bounds=sizes.bounds | ones))


@constrained(ignored={"strict": _PYTHON, "prefer_deferred_runtime_asserts_over_guards": "A call checks shapes."},
             unsupported={"preserve_module_call_signature": "There is no FX graph to unflatten."},
             differences="Shapes and branches must not depend on values. For `dynamic_shapes`, the module is run at "
             "several sizes, whose programs must agree; docs/jax.md has the rules.")
def export(mod: Module, args: tuple[Any, ...], kwargs: Mapping[str, Any] | None = None, *, dynamic_shapes: Any = None,
           strict: bool = False, preserve_module_call_signature: tuple[str, ...] = (),
           prefer_deferred_runtime_asserts_over_guards: bool = False) -> ExportedProgram:
    """Trace a module on example inputs. Their shapes are fixed, except where `dynamic_shapes` has a `Dim`."""
    del strict, preserve_module_call_signature, prefer_deferred_runtime_asserts_over_guards
    if not isinstance(mod, Module):
        raise ValueError(f"export() takes an nn.Module, not {type(mod).__name__}. Call a function from its forward().")
    if not isinstance(args, tuple):
        raise RuntimeError(f"export() takes the positional inputs as a tuple, not {type(args).__name__}. Write (x,).")
    kwargs = dict(kwargs or {})
    tensors, inputs = _taken_apart((args, kwargs), "inputs")
    shapes = [item._layout.shape for item in tensors]
    sizes, optional = sizes_from(shapes, list(_marks(
        (*args, *kwargs.values()), _by_name(mod, args, kwargs, dynamic_shapes), "dynamic_shapes")))
    example = sizes.check(shapes, RuntimeError)
    fixed = {name: example[name] for name in optional}
    made = _exported_widely(mod, tensors, inputs, sizes.fixed(fixed))
    for name in optional:
        others = {key: size for key, size in fixed.items() if key != name}
        with contextlib.suppress(RuntimeError, ValueError, IndexError, AssertionError):  # it needs the example's size
            made, fixed = _exported_widely(mod, tensors, inputs, sizes.fixed(others)), others
    members = dict([*mod.named_parameters(remove_duplicate=False), *mod.named_buffers(remove_duplicate=False)])
    unsaved = {f"{path}.{name}".lstrip(".") for path, owner in mod.named_modules(remove_duplicate=False)
               for name in owner._non_persistent_buffers_set}
    return ExportedProgram(made[0], made[1], {name: item for name, item in members.items() if name not in unsaved},
                           {name: item for name, item in members.items() if name in unsaved}, (args, kwargs))
