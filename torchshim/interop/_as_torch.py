"""`as_torch`, and the module that is built on it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import CPU, bridge
from torchshim._tensor.definitions import Array, Raw, remember
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.interop._state import array_of
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

_WIDE = (torch.float64, torch.complex128)


@kernel(None, saves=("tensors",))
def _jax_function(tensors: Sequence[Raw], routine: Any, widened: bool) -> tuple[Array, ...]:
    return routine.in_kernel(tensors, widened)


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor) or bridge.is_array(item)


class _Op:
    """A function of JAX with its traces so far."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._routines: dict[Any, bridge.Foreign] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return as_torch, (self._function,)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        leaves, tree = bridge.flatten((args, kwargs), _is_array)
        given = [item for item in leaves if isinstance(item, Tensor)]
        device = next((item._layout.spec.device for item in given if not item.is_cpu), CPU)
        tensors, forms, fixed = [], [], {}
        for place, item in enumerate(leaves):
            if weak := item.__class__ is float:  # an input, so that a new number costs no new trace
                tensors.append(wrap_host(np.float64(item)))
            elif _is_array(item):
                tensors.append(item if isinstance(item, Tensor) else wrap_host(bridge.from_array(item), device))
            else:
                fixed[place] = item
                continue
            forms.append(bridge.Form(tensors[-1]._layout.shape, tensors[-1]._layout.spec.dtype, weak))
        settings, kinds = bridge.Settings.in_force(), tuple(map(bridge.key_kind, leaves))
        settings = settings._replace(x64=settings.x64 or any(item.dtype in _WIDE for item in given))
        key = tree, kinds, settings, *forms, *((place, type(item), item) for place, item in fixed.items())

        def flat(*arrays: Any) -> Any:
            items = iter(arrays)
            positional, named = tree.unflatten([fixed[place] if place in fixed else bridge.key_from(next(items), kind)
                                                for place, kind in enumerate(kinds)])
            return self._function(*positional, **named)

        routine = self._routines.get(key) or remember(self._routines, key, bridge.Foreign(flat, forms, settings))
        widened = not settings.x64 and all(item.dtype is not torch.int32 for item in given)
        return routine.tree.unflatten(_jax_function(tensors, routine, widened) if routine.results else ())


@constrained(extension="It gives a function that is written in JAX as a differentiable function of tensors.")
def as_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    """A pure function of JAX's arrays as an op on tensors. Its arguments and results are pytrees.

    As with `jax.jit`, it is traced once for each combination of shapes, dtypes and arguments that are not arrays.
    """
    if not callable(function):
        raise TypeError(f"as_torch() takes a function of JAX's arrays, not {type(function).__name__}")
    return _Op(function)


class _Tree(NamedTuple):
    """A pytree whose arrays a module holds: their paths, the kinds of its random keys, and its other leaves."""

    structure: Any
    paths: dict[int, str]
    kinds: dict[int, Any]
    fixed: dict[int, Any]

    def of(self, arrays: Sequence[Any]) -> Any:
        """The pytree with these arrays."""
        leaves = {**self.fixed, **{place: bridge.key_from(item, self.kinds[place])
                                   for place, item in zip(self.paths, arrays)}}
        return self.structure.unflatten([leaves[place] for place in range(len(leaves))])


def _applied(function: Callable[..., Any], trees: Sequence[_Tree], held: Sequence[Any], args: Any, kwargs: Any) -> Any:
    result = function(*map(_Tree.of, trees, held), *args, **kwargs)
    if len(trees) == 1:
        return result, []
    leaves, structure = bridge.named_leaves(result[1]) if isinstance(result, tuple) and len(result) == 2 else ([], None)
    if structure is None or structure != trees[1].structure:
        raise TypeError("with a state, the function must return (outputs, new state), the latter nested as the old one")
    return result[0], [leaves[place][1] for place in trees[1].paths]


@constrained(extension="It makes a module of a function of JAX and its parameters, such as a Flax or Equinox model.")
class JaxModule(Module):
    """Calls `function(params, *args, **kwargs)`. Each floating array in the pytree `params` becomes a Parameter.

    With a pytree `state`, such as batch statistics, it calls `function(params, state, *args, **kwargs)` for
    `(outputs, new_state)`, and keeps that in its buffers. Names in the state dict are the paths in the pytrees.
    """

    __module__ = "torchshim.interop"

    def __init__(self, function: Callable[..., Any], params: Any, state: Any = None) -> None:
        super().__init__()
        self._trees = [self._take(params, "params"), *([] if state is None else [self._take(state, "state")])]
        self._op = as_torch(functools.partial(_applied, function, self._trees))

    def _take(self, tree: Any, root: str) -> _Tree:
        leaves, structure = bridge.named_leaves(tree)
        taken = _Tree(structure, {}, {}, {})
        for place, (path, item) in enumerate(leaves):
            if not bridge.is_array(item):
                taken.fixed[place] = item
                continue
            tensor = wrap_host(bridge.from_array(item))
            owner, names = self, [root, *path.split(".")] if path else [root]
            for name in names[:-1]:
                owner = owner._modules.setdefault(name, Module())
            # Written into the tables, since a path may hold the name of one of Module's own members.
            if root == "params" and (tensor.dtype.is_floating_point or tensor.dtype.is_complex):
                owner._parameters[names[-1]] = Parameter(tensor)
            else:
                owner._buffers[names[-1]] = tensor
            if ".".join(names) in taken.paths.values():
                raise ValueError(f"two arrays have the path {'.'.join(names)}. Rename a key that holds a dot.")
            taken.paths[place], taken.kinds[place] = ".".join(names), bridge.key_kind(item)
        return taken

    def _held(self, tree: _Tree) -> list[Tensor]:
        found = []
        for path in tree.paths.values():
            *names, last = path.split(".")
            owner = functools.reduce(lambda module, name: module._modules[name], names, self)
            members = owner._parameters | owner._buffers
            found.append(members[last] if last in members else getattr(owner, last))  # as after pruning
        return found

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        held = list(map(self._held, self._trees))
        outputs, state = self._op(held, args, kwargs)
        with torch.no_grad():
            for buffer, new in zip(held[-1], state):
                buffer.copy_(new)
        return outputs

    def pytrees(self) -> tuple[Any, Any]:
        """Copies of the present `params` and `state`, as JAX's arrays."""
        found = [tree.of([array_of(item, path) for item, path in zip(self._held(tree), tree.paths.values())])
                 for tree in self._trees]
        return found[0], found[1] if len(found) > 1 else None
