"""Running a module or a function on proxies."""

# pylint: disable=unused-import  # torch_geometric's tracer takes its tools from this module, under these names

from __future__ import annotations

import collections
import functools
import inspect
import itertools
import math
import threading
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from torchshim._dynamo.eval_frame import OptimizedModule
from torchshim._tensor.tensor import Tensor
from torchshim.fx._compatibility import compatibility
from torchshim.fx._inputs import PH, PHBase, create_inputs
from torchshim.fx._patching import (Patcher as _Patcher, patch_chosen as _autowrap_check,
                                    patch_wrapped as _patch_wrapped_functions, wrap)
from torchshim.fx.graph import Graph
from torchshim.fx.graph_module import GraphModule
from torchshim.fx.node import Node
from torchshim.fx.proxy import ParameterProxy, Proxy, TracerBase
from torchshim.nn.modules.container import Sequential
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

_orig_module_call, _orig_module_getattr = Module.__call__, Module.__getattr__
ScriptObject = type("ScriptObject", (), {"__doc__": "TorchScript's objects, of which there are none."})


class _Thread(threading.local):
    tracing = False


_thread = _Thread()
_one_at_a_time = threading.RLock()  # a trace replaces members of Module, and must put back what it found


def is_fx_symbolic_tracing() -> bool:
    """Whether this thread is inside `Tracer.trace`."""
    return _thread.tracing


is_fx_tracing = is_fx_symbolic_tracing


class Tracer(TracerBase):
    """Makes the graph of a module or a function.

    Calls of `autowrap_functions`, and of the public functions of `autowrap_modules`, become one node each. With
    `param_shapes_constant` the shapes of parameters are numbers, which an `if` may read.
    """

    root: Module
    traced_func_name = "forward"
    proxy_buffer_attributes = False

    def __init__(self, autowrap_modules: Iterable[ModuleType] = (math,),
                 autowrap_functions: Iterable[Callable[..., Any]] = (), param_shapes_constant: bool = False) -> None:
        self._autowrap_search = list(autowrap_modules)
        self._autowrap_function_ids = {*map(id, autowrap_functions), *(
            id(item) for module in self._autowrap_search for name, item in vars(module).items()
            if not name.startswith("_") and callable(item) and not inspect.isclass(item))}
        self.param_shapes_constant = param_shapes_constant
        self.submodule_paths: dict[Module, str] | None = None
        self.tensor_attrs: dict[Tensor, str] = {}
        self.module_stack: collections.OrderedDict[str, tuple[str, type]] = collections.OrderedDict()
        self._calls: collections.Counter[str] = collections.Counter()
        self._members: tuple[Graph | None, dict[Tensor, str]] = None, {}

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        """Whether a module's call is one node. By default that goes for the layers of `torch.nn`, but `Sequential`."""
        del module_qualified_name
        return f"{type(m).__module__}.".startswith("torchshim.nn.") and not isinstance(m, Sequential)

    def path_of_module(self, mod: Module) -> str:
        """The dotted path from the root to a module."""
        paths = self.submodule_paths or {module: path for path, module in self.root.named_modules()}
        if mod not in paths:
            raise NameError(f"the traced code uses a {type(mod).__name__} that is not a submodule of what is traced. "
                            "Make it in __init__, and keep it as an attribute or in a ModuleList.")
        return paths[mod]

    def call_module(self, m: Module, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Add a node for a leaf, or trace through `forward`."""
        path = self.path_of_module(m)
        key = f"{path}@{self._calls[path]}" if self._calls[path] else path
        self._calls[path] += 1
        self.module_stack[key] = path, type(m)
        try:
            if self.is_leaf_module(m, path):
                return self.create_proxy("call_module", path, args, kwargs)
            return forward(*args, **kwargs)
        finally:
            del self.module_stack[key]

    def create_node(self, kind: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any],
                    name: str | None = None, type_expr: Any = None) -> Node:
        node = super().create_node(kind, target, args, kwargs, name, type_expr)
        if self.module_stack:
            node.meta["nn_module_stack"] = self.module_stack.copy()
        return node

    def _path_of_member(self, tensor: Tensor) -> str | None:
        """The path of one of the root's parameters or buffers."""
        if self._members[0] is not self.graph or tensor not in self._members[1] and isinstance(tensor, Parameter):
            members = itertools.chain(self.root.named_buffers(), self.root.named_parameters())
            self._members = self.graph, {member: path for path, member in members}
        return self._members[1].get(tensor)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Proxy]) -> Any:
        """What the traced code gets for a member of a module: a proxy for a parameter, and anything else as it is."""
        del attr
        wanted = isinstance(attr_val, Tensor if self.proxy_buffer_attributes else Parameter)
        path = self._path_of_member(attr_val) if wanted else None
        if path is None:
            return attr_val
        if path not in parameter_proxy_cache:
            proxy = self.create_proxy("get_attr", path, (), {})
            parameter_proxy_cache[path] = (ParameterProxy(self, proxy.node, path, attr_val)
                                           if self.param_shapes_constant else proxy)
        return parameter_proxy_cache[path]

    def get_fresh_qualname(self, prefix: str) -> str:
        """A name that the root does not have yet."""
        return next(name for number in itertools.count() if not hasattr(self.root, name := f"{prefix}{number}"))

    def create_arg(self, a: Any) -> Any:
        """As in the base class. A tensor that is not the root's yet becomes its attribute `_tensor_constantN`."""
        if isinstance(a, Module):
            return self.create_node("get_attr", self.path_of_module(a), (), {})
        if not isinstance(a, Tensor):
            return super().create_arg(a)
        path = self._path_of_member(a) or self.tensor_attrs.get(a)
        if path is None:
            if isinstance(a, Parameter):
                raise NameError("the traced code uses a parameter that does not belong to what is traced")
            path = self.tensor_attrs[a] = self.get_fresh_qualname("_tensor_constant")
            setattr(self.root, path, a)
        return self.create_node("get_attr", path, (), {})

    def create_args_for_root(self, root_fn: Callable[..., Any], is_module: bool,
                             concrete_args: Any = None) -> tuple[Callable[..., Any], list[Any]]:
        """Add the placeholders. Returns a function, and the positional arguments to call it with."""
        return create_inputs(self, root_fn, [self.root] * is_module, concrete_args)

    def _patch_modules(self, patcher: _Patcher) -> None:
        thread, cache, call, read = threading.get_ident(), dict[str, Proxy](), Module.__call__, Module.__getattr__

        def traced_call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != thread:
                return call(module, *args, **kwargs)
            _autowrap_check(patcher, getattr(module.forward, "__globals__", {}), self._autowrap_function_ids)
            return self.call_module(module, functools.partial(_orig_module_call, module), args, kwargs)

        def traced_read(module: Module, name: str) -> Any:
            if threading.get_ident() != thread:
                return read(module, name)
            return self.getattr(name, _orig_module_getattr(module, name), cache)

        patcher.patch_method(Module, "__call__", traced_call)
        patcher.patch_method(Module, "__getattr__", traced_read)

    def trace(self, root: Any, concrete_args: Any = None) -> Graph:
        """The graph of a module or a function. `concrete_args` gives inputs, by name, that are fixed and not traced."""
        if isinstance(root, OptimizedModule):
            raise RuntimeError("torch.compile's wrapper cannot be traced; trace its `_orig_mod`")
        is_module = isinstance(root, Module)
        function = getattr(type(root), self.traced_func_name) if is_module else root
        self.root, self.graph = root if is_module else Module(), Graph(tracer_cls=type(self))
        self.submodule_paths = {module: path for path, module in self.root.named_modules()}
        self.tensor_attrs = {item: f"{path}.{name}".lstrip(".") for module, path in self.submodule_paths.items()
                             for name, item in vars(module).items() if isinstance(item, Tensor)}
        self._calls.clear()
        with _one_at_a_time, _Patcher() as patcher:
            patcher.callback(setattr, _thread, "tracing", _thread.tracing)
            _thread.tracing = True
            call, args = self.create_args_for_root(function, is_module, concrete_args)
            self._patch_modules(patcher)
            _patch_wrapped_functions(patcher)
            for scope in (getattr(inspect.unwrap(function), "__globals__", {}), *map(vars, self._autowrap_search)):
                _autowrap_check(patcher, scope, self._autowrap_function_ids)
            self.create_node("output", "output", (self.create_arg(call(*args)),), {},
                             type_expr=getattr(function, "__annotations__", {}).get("return"))
        self.submodule_paths = None
        return self.graph


def symbolic_trace(root: Any, concrete_args: Any = None) -> GraphModule:
    """A module or a function as a `GraphModule`. `concrete_args` gives inputs, by name, that are fixed."""
    tracer = Tracer()
    graph = tracer.trace(root, concrete_args)
    return GraphModule(tracer.root, graph, getattr(root, "__name__", type(root).__name__))
