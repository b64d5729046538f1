"""A module whose `forward` is generated from a graph."""

from __future__ import annotations

import hashlib
import linecache
import textwrap
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.fx.graph import Graph
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

__all__ = ["GraphModule"]

_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"


class _CodeOnlyModule(Module):  # pylint: disable=abstract-method
    """A module with given attributes, from which torchvision copies its feature extractors."""

    def __init__(self, body: dict[str, Any]) -> None:
        super().__init__()
        vars(self).update(body)


def _holder(module: Any, path: list[str]) -> Any:
    """The submodule at a path, with empty modules put in where there are none."""
    for name in path:
        if getattr(module, name, None) is None:
            setattr(module, name, Module())
        module = getattr(module, name)
    return module


def _assign_attr(item: Any, to_module: Module, target: str) -> None:
    """Put an object at a dotted path. A plain tensor becomes a buffer, so that it follows `to()`."""
    *path, name = target.split(".")
    holder = _holder(to_module, path)
    if getattr(holder, name, None) is item and hasattr(holder, name):
        return  # the holder may be one of the original's own modules, which must not change
    if isinstance(item, Tensor) and not isinstance(item, Parameter):
        holder.register_buffer(name, item)
    else:
        setattr(holder, name, item)


def _copy_attr(from_module: Any, to_module: Module, target: str) -> None:
    """Have a second module share what one has at a dotted path."""
    for name in target.split("."):
        from_module = getattr(from_module, name)
    _assign_attr(from_module, to_module, target)


def _blank(base: type[GraphModule], name: str) -> GraphModule:
    """An instance for a copy or a pickle to fill. Stored files name this function."""
    module = base.__new__(base)
    type(module).__name__ = name
    return module


@constrained(differences="A pickle holds the graph, and only torchshim loads it. There is no `to_folder`.")
class GraphModule(Module):  # pylint: disable=abstract-method
    """Runs `graph`, with the members of `root` that the graph names. `root` may also be a dict by dotted path."""

    _base: type[GraphModule]
    _graph: Graph
    _code: str

    def __new__(cls, *_args: Any, **_kwargs: Any) -> Any:
        # Tracers read `forward` from the class, so each instance gets a class of its own.
        base = vars(cls).get("_base", cls)
        return object.__new__(type(base.__name__, (base,), {"_base": base, "__module__": base.__module__}))

    def __init__(self, root: Module | dict[str, Any], graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        type(self).__name__ = class_name
        self.meta: dict[str, Any] = {}
        targets = [node.target for node in graph.nodes if node.op in ("get_attr", "call_module")]
        if isinstance(root, Module):
            self.training = root.training
            for target in targets:
                _copy_attr(root, self, target)
        elif isinstance(root, dict):
            for target in sorted(targets, key=lambda path: path.count(".")):  # a parent would replace its children
                if target not in root:
                    raise RuntimeError(f"the graph names {target!r}, which is not among the keys of `root`")
                _assign_attr(root[target], self, target)
        else:
            raise RuntimeError(f"the root of a GraphModule is a module or a dict, not {type(root).__name__}")
        self.graph = graph

    @property
    def graph(self) -> Graph:
        """The graph. After editing it call `recompile`; assigning one does so."""
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        if not isinstance(graph, Graph):
            raise AssertionError(f"expected a Graph, not {type(graph).__name__}")
        self._graph, graph.owning_module = graph, self
        self.recompile()

    @property
    def code(self) -> str:
        """The source of `forward`."""
        return self._code

    def recompile(self) -> Any:
        """Generate `forward` from the graph as it is now."""
        code = self._graph.python_code("self")
        file = f"<torch.fx {hashlib.sha256(code.src.encode()).hexdigest()[:12]}>"
        linecache.cache[file] = len(code.src), None, code.src.splitlines(True), file  # for tracebacks and debuggers
        scope = dict(code.globals)
        exec(compile(code.src, file, "exec", dont_inherit=True), scope)  # pylint: disable=exec-used
        self._code, type(self).forward = code.src, scope["forward"]
        return code

    def add_submodule(self, target: str, m: Module) -> bool:
        """Put a module at a dotted path. Returns False if something on the way is no module."""
        *path, name = target.split(".")
        holder: Any = self
        for step in path:
            if not isinstance(holder := _holder(holder, [step]), Module):
                return False
        holder.add_module(name, m)
        return True

    def delete_submodule(self, target: str) -> bool:
        """Remove the module at a dotted path. Returns whether there was one."""
        path, _, name = target.rpartition(".")
        try:
            self.get_submodule(target)
        except AttributeError:
            return False
        delattr(self.get_submodule(path), name)
        return True

    def delete_all_unused_submodules(self) -> None:
        """Remove each submodule that no node names, and that neither holds nor lies within anything that one names."""
        named = {node.target for node in self._graph.nodes if node.op in ("get_attr", "call_module")}

        def prune(module: Module, prefix: str) -> None:
            for name, child in list(module._modules.items()):
                if child is not None and prefix + name not in named:
                    if any(target.startswith(f"{prefix}{name}.") for target in named):
                        prune(child, f"{prefix}{name}.")
                    else:
                        delattr(module, name)

        prune(self, "")

    def print_readable(self, print_output: bool = True) -> str:
        """The source of this module and of the graph modules in it, as classes."""
        inner = [child.print_readable(False) for child in self.children() if isinstance(child, GraphModule)]
        body = textwrap.indent("\n".join([self._code.lstrip(), *inner]), "    ")
        text = f"class {self._get_name()}(torch.nn.Module):\n{body}"
        if print_output:
            print(text)
        return text

    def __str__(self) -> str:
        return f"{self!r}\n{self._code}"

    def __copy__(self) -> GraphModule:
        twin = GraphModule(self, self._graph, self._get_name())
        twin.meta = getattr(self, "meta", {})
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (self._base, self._get_name()), self.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.graph = self._graph


_populate(globals())
