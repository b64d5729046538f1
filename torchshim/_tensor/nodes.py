"""The nodes of the tape."""

from __future__ import annotations

import collections
import itertools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import Anomalies

Hooks = collections.OrderedDict[int, Callable[..., Any]]

_counter = itertools.count(0, -1)


class Node:
    """One step of the backward pass.

    `edges` says where each of the gradients that it returns goes (None: nowhere). `layouts` describes the forward
    outputs, whose gradients it receives.
    """

    __slots__ = ("edges", "layouts", "rank", "hooks", "__weakref__")

    # A node may have this as a second form of `backward`, for a pass that is neither taped nor watched. Any gradient
    # may there be a bare value, in or out, which spares making a tensor for it.
    backward_on_values: Any = None

    def __init__(self, edges: Sequence[Edge | None], layouts: Sequence[Layout]) -> None:
        self.edges = edges
        self.layouts = layouts
        self.rank = next(_counter)  # among nodes that are ready, the newest runs first
        self.hooks: NodeHooks | None = None
        if Anomalies.enabled:
            self.metadata["traceback_"] = traceback.format_stack()

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        """The gradient for each edge, given that of each output. None stands for zeros in both."""
        raise NotImplementedError

    def release(self) -> None:
        """Let go of what was saved for the backward pass."""

    def own_levels(self) -> Sequence[Any] | None:
        """The mapped calls in which the node ran once per example; None if that follows from its edges."""
        return None

    def name(self) -> str:
        """The name under which the node is shown."""
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The node, and the number of its output, behind each input."""
        return tuple(edge or (None, 0) for edge in self.edges)

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dictionary for the user's own notes."""
        return self.hook_tables().metadata

    def hook_tables(self) -> NodeHooks:
        """The node's hooks, made on first use."""
        if self.hooks is None:
            self.hooks = NodeHooks()
        return self.hooks

    def register_prehook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_outputs)` before the node runs. It may return replacements."""
        return add_hook(self.hook_tables().before, hook)

    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad_inputs, grad_outputs)` after the node has run. It may return replacements."""
        return add_hook(self.hook_tables().after, hook)


Edge = tuple[Node, int]

# The edge of a view that was taken under no_grad: it requires a gradient, and passes none on.
SINK: Edge = (Node((), ()), 0)


class NodeHooks:
    """Everything that was registered on a node or on its output tensors."""

    def __init__(self) -> None:
        self.outputs: dict[int, Hooks] = {}
        self.retained: dict[int, Any] = {}  # weak references to the tensors that keep their gradient
        self.before: Hooks = Hooks()
        self.after: Hooks = Hooks()
        self.accumulated: Hooks = Hooks()
        self.metadata: dict[Any, Any] = {}


class RemovableHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block."""

    __module__ = "torchshim.utils.hooks"
    _ids = itertools.count()

    def __init__(self, hooks_dict: Any, *, extra_dict: Any = None) -> None:
        extras = [] if extra_dict is None else extra_dict if isinstance(extra_dict, list) else [extra_dict]
        self._tables = [hooks_dict, *extras]
        self.id = next(item for item in self._ids if item not in hooks_dict)  # a loaded module brings ids of its own

    def __getstate__(self) -> tuple[Any, ...]:
        return self._tables[0], self.id, tuple(self._tables[1:])

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):  # as files of 0.1.0 have it
            vars(self).update(state)
        else:
            self._tables, self.id = [state[0], *itertools.chain(*state[2:])], state[1]

    def remove(self) -> None:
        """Remove the hook. Doing it again has no effect."""
        for table in self._tables:
            table.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *_: Any) -> None:
        self.remove()


def add_hook(table: Hooks, hook: Callable[..., Any]) -> RemovableHandle:
    """Append a hook to a table."""
    handle = RemovableHandle(table)
    table[handle.id] = hook
    return handle
