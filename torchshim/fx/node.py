"""One step of a graph, and walks over its nested arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from torchshim._namespace import populate as _populate
from torchshim.fx import _names
from torchshim.fx.immutable_collections import immutable_dict, immutable_list

__all__ = ["Argument", "Node", "Target", "has_side_effect", "map_aggregate", "map_arg"]

Target = Callable[..., Any] | str
Argument = Any
_Function = TypeVar("_Function", bound=Callable[..., Any])

OPCODES = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")
_WITH_EFFECTS: set[Any] = {operator.setitem}
_CHECKS = ("torch._assert", "torch._check", "torch.ops.aten._assert", "torch.ops.profiler.")
_RANDOM = frozenset(f"torch.{name}" for name in ("rand rand_like randn randn_like randint randint_like randperm normal "
                                                 "bernoulli multinomial poisson").split())


def has_side_effect(fn: _Function) -> _Function:
    """Have `eliminate_dead_code` keep the calls of a function even if nothing uses their results."""
    _WITH_EFFECTS.add(fn)
    return fn


def is_named_tuple(item: Any) -> bool:
    """Whether it is one, other than the results of torch's functions, which a graph takes for plain tuples."""
    return hasattr(item, "_fields") and not hasattr(item, "n_fields")


def rebuilt(item: Any, fn: Callable[[Any], Any], as_list: type = list, as_dict: type = dict) -> Any:
    """Tuples, lists, dicts and slices, with `fn` applied to whatever else is in them."""

    def visit(part: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(*map(visit, part)) if is_named_tuple(part) else tuple(map(visit, part))
        if isinstance(part, list):
            return as_list(map(visit, part))
        if isinstance(part, dict):
            return as_dict((key, visit(value)) for key, value in part.items())
        return slice(visit(part.start), visit(part.stop), visit(part.step)) if isinstance(part, slice) else fn(part)

    return visit(item)


def found_in(item: Any, kind: type) -> list[Any]:
    """The instances of a class in tuples, lists, dicts and slices, in order."""
    if isinstance(item, (tuple, list, dict, slice)):
        parts = (item.values() if isinstance(item, dict) else (item.start, item.stop, item.step)
                 if isinstance(item, slice) else item)
        return [found for part in parts for found in found_in(part, kind)]
    return [item] if isinstance(item, kind) else []


def map_aggregate(a: Any, fn: Callable[[Any], Any]) -> Any:
    """An argument with `fn` applied to everything in its tuples, lists, dicts and slices."""
    return rebuilt(a, fn, immutable_list, immutable_dict)


def map_arg(a: Any, fn: Callable[[Node], Any]) -> Any:
    """An argument with `fn` applied to each node in it."""
    return map_aggregate(a, lambda item: fn(item) if isinstance(item, Node) else item)


class _Text(str):
    """Shows without quotes inside a container."""

    __repr__ = str.__str__


class Node:
    """An input, an attribute, a call or the result. `op` says which, and `target` what is read or called."""

    def __init__(self, graph: Any, name: str, op: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any],
                 return_type: Any = None) -> None:
        if op not in (*OPCODES, "root"):
            raise ValueError(f"a node's op is one of {', '.join(OPCODES)}, not {op!r}")
        if not (callable(target) if op == "call_function" else isinstance(target, str)):
            raise ValueError(f"the target of a {op} node is a {'function' if op == 'call_function' else 'string'}, "
                             f"not {target!r}")
        self.graph, self.name, self.op, self.target, self.type = graph, name, op, target, return_type
        self.users: dict[Node, None] = {}
        self.meta: dict[str, Any] = {}
        self._input_nodes: dict[Node, None] = {}
        self._prev = self._next = self
        self._erased = False
        self._set_arguments(args, kwargs)

    def _set_arguments(self, args: Any, kwargs: Any) -> None:
        self._args, self._kwargs = map_aggregate((tuple(args), dict(kwargs)), lambda item: item)
        for source in self._input_nodes:
            source.users.pop(self, None)
        self._input_nodes = dict.fromkeys(found_in((self._args, self._kwargs), Node))
        for source in self._input_nodes:
            source.users[self] = None

    @property
    def args(self) -> tuple[Any, ...]:
        """The positional arguments. Assigning them updates `users` throughout."""
        return self._args

    @args.setter
    def args(self, args: tuple[Any, ...]) -> None:
        self._set_arguments(args, self._kwargs)

    @property
    def kwargs(self) -> dict[str, Any]:
        """The keyword arguments. Assigning them updates `users` throughout."""
        return self._kwargs

    @kwargs.setter
    def kwargs(self, kwargs: dict[str, Any]) -> None:
        self._set_arguments(self._args, kwargs)

    @property
    def all_input_nodes(self) -> list[Node]:
        """The distinct nodes among the arguments."""
        return list(self._input_nodes)

    @property
    def stack_trace(self) -> str | None:
        """Where it was traced, if the tracer had `record_stack_traces` set."""
        return self.meta.get("stack_trace")

    @stack_trace.setter
    def stack_trace(self, trace: str | None) -> None:
        self.meta["stack_trace"] = trace

    def update_arg(self, idx: int, arg: Any) -> None:
        """Replace a positional argument."""
        args = list(self._args)
        args[idx] = arg
        self.args = tuple(args)

    def insert_arg(self, idx: int, arg: Any) -> None:
        """Add a positional argument before the one at `idx`."""
        if not 0 <= idx <= len(self._args):
            raise AssertionError(f"{self.name} has {len(self._args)} arguments, so none can go in at {idx}")
        self.args = (*self._args[:idx], arg, *self._args[idx:])

    def update_kwarg(self, key: str, arg: Any) -> None:
        """Set a keyword argument."""
        self.kwargs = {**self._kwargs, key: arg}

    def replace_input_with(self, old_input: Node, new_input: Any) -> None:
        """Read `new_input` wherever this node read `old_input`."""
        self._set_arguments(*map_arg((self._args, self._kwargs), lambda node: new_input if node is old_input else node))

    def replace_all_uses_with(self, replace_with: Any, delete_user_cb: Callable[[Node], bool] | None = None, *,
                              propagate_meta: bool = False) -> list[Node]:
        """Have this node's users, or those that `delete_user_cb` picks, read another. Returns the ones changed."""
        if propagate_meta:
            if replace_with.meta:
                raise AssertionError(f"propagate_meta would overwrite the `meta` of {replace_with.name}")
            replace_with.meta.update(self.meta)
        changed = [user for user in list(self.users) if delete_user_cb is None or delete_user_cb(user)]
        for user in changed:
            user.replace_input_with(self, replace_with)
        return changed

    # The order of the graph is a ring, closed by a node whose op is "root". An erased node keeps its links, so that a
    # loop which has reached it can go on.

    @property
    def next(self) -> Node:
        """The node after this one."""
        node = self._next
        while node._erased:
            node = node._next
        return node

    @property
    def prev(self) -> Node:
        """The node before this one."""
        node = self._prev
        while node._erased:
            node = node._prev
        return node

    def _unlink(self) -> None:
        self._prev._next, self._next._prev = self._next, self._prev

    def prepend(self, x: Node) -> None:
        """Move a node to just before this one."""
        if x.graph is not self.graph or x._erased:
            raise AssertionError(f"{x.name} is not in the graph of {self.name}; copy it there with node_copy()")
        follower = self.next if self._erased else self
        if x is not follower:
            x._unlink()
            x._prev, x._next = follower._prev, follower
            follower._prev._next = x
            follower._prev = x

    def append(self, x: Node) -> None:
        """Move a node to just after this one."""
        (self.prev if self._erased else self).next.prepend(x)

    def _comes_before(self, other: Node) -> bool:
        node = self.next
        while node is not other and node.op != "root":
            node = node.next
        return node is other

    def __lt__(self, other: Node) -> bool:
        return self._comes_before(other)

    def __le__(self, other: Node) -> bool:
        return self is other or self._comes_before(other)

    def is_impure(self, impure_random: bool = True) -> bool:
        """Whether the node must stay even if nothing uses it. As in PyTorch, a write in place does not count."""
        if self.op == "call_module":
            return getattr(self.graph.owning_module.get_submodule(self.target), "_is_impure", False)
        if self.op == "call_function":
            path = _names.path_in_torch(self.target) or ""
            return self.target in _WITH_EFFECTS or path.startswith(_CHECKS) or impure_random and path in _RANDOM
        return self.op in ("placeholder", "output")

    def format_node(self) -> str:
        """The node's line in `print(graph)`."""
        if self.op == "output":
            return f"return {self._args[0]}"
        args, kwargs = map_aggregate((self._args, self._kwargs),
                                     lambda item: _Text(f"%{item.name}" if isinstance(item, Node) else item))
        target = self.target if isinstance(self.target, str) else _names.qualified_name(self.target)
        kind = _names.qualified_name(self.type).removeprefix("builtins.") if isinstance(self.type, type) else self.type
        kind = f"{kind} " if self.type is not None and self.op == "placeholder" else ""
        line = f"%{self.name} : {kind}[num_users={len(self.users)}] = {self.op}[target={target}]"
        if self.op in ("placeholder", "get_attr"):
            return line + (f"(default={args[0]})" if args else "")
        named = ", ".join(f"{key}: {item}" for key, item in kwargs.items())
        return f"{line}(args = {args}, kwargs = {{{named}}})"

    def __repr__(self) -> str:
        return self.name


_populate(globals())
