"""Stand-ins for values, which add a node to a graph for whatever is done with them."""

from __future__ import annotations

import contextlib
import dataclasses
import dis
import enum
import functools
import inspect
import operator
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._tensor import interception, overrides
from torchshim._tensor.tensor import Tensor
from torchshim.fx.graph import Graph
from torchshim.fx.node import Node, found_in, is_named_tuple
from torchshim.library._overloads import OperatorBase

__all__ = ["Attribute", "GraphAppendingTracer", "ParameterProxy", "Proxy", "TraceError", "TracerBase"]

CONSTANTS = (type(None), type(...), bool, int, float, complex, str, bytes, range, enum.Enum, torch.dtype, torch.device,
             torch.layout, torch.memory_format, OperatorBase)
_UNPACK = dis.opmap["UNPACK_SEQUENCE"]
_DEPTH = interception.OVERRIDES_DEPTH + 2
# An operator with a real tensor on its left is recorded as the method that it stands for.
_METHODS = {**{f"__{name}__": name for name in "add sub mul pow matmul eq ne lt le gt ge".split()},
            **{f"__i{name}__": f"{name}_" for name in ("add", "sub", "mul")},
            "__truediv__": "div", "__itruediv__": "div_", "__mod__": "remainder"}
# The functions of `nn.functional` that are recorded as they were called. The others get all their optional arguments
# by keyword, as in PyTorch, where passes look for `kwargs["inplace"]` or `kwargs["training"]`.
_AS_CALLED = frozenset(
    "adaptive_avg_pool1d avg_pool1d avg_pool2d avg_pool3d bilinear celu_ channel_shuffle conv1d conv2d conv3d conv_tbc "
    "conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity elu_ gelu hardshrink hardtanh_ leaky_relu_ "
    "linear logsigmoid native_channel_shuffle one_hot pairwise_distance pdist pixel_shuffle pixel_unshuffle prelu "
    "relu_ rrelu_ scaled_dot_product_attention selu_ softplus softshrink threshold_".split())
_REMEDY = ("Move that code into a function under torch.fx.wrap or into a leaf module, or fix the input with "
           "concrete_args.")


class TraceError(ValueError):
    """The traced code needs a value, which a proxy does not have."""


class _Blocks:
    """The blocks of `catching_calls` that are open, in all threads."""

    lock = threading.Lock()
    count = 0


def _layer(target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
           proceed: Callable[..., Any]) -> Any:
    proxies = found_in((args, kwargs), Proxy)
    if proxies and target.public.__name__ not in overrides._NOT_OVERRIDABLE:
        return proxies[0].__torch_function__(target.public, (type(proxies[0]),), args, kwargs)
    return proceed(args, kwargs)


@contextlib.contextmanager
def catching_calls() -> Iterator[None]:
    """Have torch's functions look for proxies during a block, so that a program pays nothing once it has traced."""
    with _Blocks.lock:
        interception.install(_layer, _DEPTH)
        _Blocks.count += 1
    try:
        yield
    finally:
        with _Blocks.lock:
            _Blocks.count -= 1
            if not _Blocks.count:
                interception.remove(_layer, _DEPTH)


class TracerBase:
    """Turns what is done with proxies into the nodes of `graph`. Each step is a method that a subclass may change."""

    graph: Graph
    record_stack_traces = False

    def create_node(self, kind: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any],
                    name: str | None = None, type_expr: Any = None) -> Node:
        """Add a node, whose arguments are nodes and constants already."""
        node = self.graph.create_node(kind, target, args, kwargs, name, type_expr)
        if self.record_stack_traces:
            node.stack_trace = "".join(traceback.format_list(
                [frame for frame in traceback.extract_stack() if not frame.filename.startswith(torch.__path__[0])]))
        return node

    def proxy(self, node: Node) -> Proxy:
        """The proxy for a node."""
        return Proxy(node, self)

    def create_proxy(self, kind: str, target: Any, args: tuple[Any, ...], kwargs: dict[str, Any],
                     name: str | None = None, type_expr: Any = None,
                     proxy_factory_fn: Callable[[Node], Proxy] | None = None) -> Proxy:
        """Add a node for a call on proxies and other values, and give the proxy for its result."""
        node = self.create_node(kind, target, self.create_arg(args), self.create_arg(kwargs), name, type_expr)
        return (proxy_factory_fn or self.proxy)(node)

    def create_arg(self, a: Any) -> Any:
        """A value as an argument of a node."""
        if isinstance(a, Proxy):
            if a.node.graph is not self.graph:
                raise TraceError(f"{a} is left over from another trace. A module that keeps a result of forward() in "
                                 "an attribute must drop it before it is traced again.")
            return a.node
        if hasattr(type(a), "__fx_create_arg__"):
            return a.__fx_create_arg__(self)
        if isinstance(a, dict) and found_in(list(a), Proxy):
            raise RuntimeError("a traced value cannot be the key of a dict")
        if isinstance(a, (tuple, list, dict, slice)):
            return self._create_container(a)
        if dataclasses.is_dataclass(a) and not isinstance(a, type):
            fields = {field.name: getattr(a, field.name) for field in dataclasses.fields(a) if field.init}
            return self.create_node("call_function", type(a), (), self.create_arg(fields))
        if isinstance(a, (*CONSTANTS, Node)):
            return a
        raise NotImplementedError(f"a {type(a).__name__} cannot be an argument in a graph. Convert it to a number or a "
                                  "tensor, or override the tracer's create_arg().")

    def _create_container(self, a: Any) -> Any:
        if isinstance(a, dict):
            return {key: self.create_arg(item) for key, item in a.items()}
        if isinstance(a, slice):
            return slice(*map(self.create_arg, (a.start, a.stop, a.step)))
        if is_named_tuple(a):
            return self.create_node("call_function", type(a), tuple(map(self.create_arg, a)), {})
        return (tuple if isinstance(a, tuple) else list)(map(self.create_arg, a))

    def to_bool(self, obj: Proxy) -> bool:
        """The answer to `if proxy`."""
        raise TraceError(f"{obj} has no value while it is traced, so it cannot decide an `if` or a loop. {_REMEDY}")

    def iter(self, obj: Proxy) -> Iterator[Any]:
        """The answer to `for item in proxy` and to `*proxy`."""
        raise TraceError(f"{obj} has no length while it is traced, so it cannot be looped over or spread with * or **. "
                         f"{_REMEDY}")

    def keys(self, obj: Proxy) -> Any:
        """The answer to `proxy.keys()`."""
        return Attribute(obj, "keys")()


class GraphAppendingTracer(TracerBase):
    """Adds to a graph that exists, at its place of insertion."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph


def _with_all_keywords(function: Callable[..., Any], args: tuple[Any, ...],
                       kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    signature = inspect.signature(function)
    if any(item.kind not in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY)
           for item in signature.parameters.values()) or not kwargs.keys() <= signature.parameters.keys():
        return args, kwargs
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    required = [name for name, item in signature.parameters.items()
                if item.default is item.empty and item.kind is not item.KEYWORD_ONLY]
    return tuple(map(bound.arguments.pop, required)), dict(bound.arguments)


class Proxy:
    """The value of a node, while it is traced."""

    __array_ufunc__ = None  # NumPy's operators give way to ours

    def __init__(self, node: Node, tracer: TracerBase | None = None) -> None:
        if not _Blocks.count:  # nobody knows when a proxy that was made by hand is used for the last time
            overrides.install()
        self.node = node
        self.tracer = GraphAppendingTracer(node.graph) if tracer is None else tracer

    def __repr__(self) -> str:
        return f"Proxy({self.node.name})"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in Tensor.__slots__:  # Python's protocols, and torchshim's own probes
            raise AttributeError(f"a traced value has no attribute {name!r}. {_REMEDY}")
        return Attribute(self, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", "__call__", (self, *args), kwargs)

    def __iter__(self) -> Iterator[Any]:
        caller = sys._getframe(1)
        opcode, count = caller.f_code.co_code[caller.f_lasti:caller.f_lasti + 2]
        if opcode == _UNPACK:  # `a, b = x.shape` says how many there are
            return (operator.getitem(self, index) for index in range(count))  # type: ignore[call-overload]
        return self.tracer.iter(self)

    def __bool__(self) -> bool:
        return self.tracer.to_bool(self)

    def __len__(self) -> int:
        raise RuntimeError(f"len({self}) is not known while it is traced. Write size(0), or have len() recorded with "
                           "torch.fx.wrap('len') at the top of the file.")

    def __hash__(self) -> int:
        return id(self)

    def __deepcopy__(self, memo: Any) -> Proxy:
        return self

    def keys(self) -> Any:
        """What the tracer makes of it."""
        return self.tracer.keys(self)

    @classmethod
    def __torch_function__(cls, orig_method: Any, types: Any, args: tuple[Any, ...] = (),
                           kwargs: dict[str, Any] | None = None) -> Proxy:
        del types
        args, kwargs = tuple(args), kwargs or {}
        tracers = {id(item.tracer.graph): item.tracer for item in found_in((args, kwargs), Proxy)}
        if len(tracers) != 1:
            raise RuntimeError(f"{orig_method.__name__} got proxies of {len(tracers)} graphs, but a node lies in one")
        (tracer,), name = tracers.values(), orig_method.__name__
        if getattr(Tensor, name, None) is orig_method:
            return tracer.create_proxy("call_method", _METHODS.get(name, name), args, kwargs)
        if orig_method.__module__ == "torchshim.nn.functional" and name not in _AS_CALLED:
            args, kwargs = _with_all_keywords(orig_method, args, kwargs)
        return tracer.create_proxy("call_function", orig_method, args, kwargs)


class Attribute(Proxy):
    """A member of a traced value. It gets a node only if it is used other than by calling it."""

    def __init__(self, root: Proxy, attr: str) -> None:  # pylint: disable=super-init-not-called
        self.root, self.attr, self.tracer = root, attr, root.tracer

    @functools.cached_property
    def node(self) -> Node:  # type: ignore[override]
        """The reading of the member."""
        return self.tracer.create_proxy("call_function", getattr, (self.root, self.attr), {}).node

    def __call__(self, /, *args: Any, **kwargs: Any) -> Proxy:
        return self.tracer.create_proxy("call_method", self.attr, (self.root, *args), kwargs)


class ParameterProxy(Proxy):
    """A traced parameter that answers questions about its shape with numbers."""

    def __init__(self, tracer: TracerBase, node: Node, name: str, param: Tensor) -> None:
        super().__init__(node, tracer)
        self.name, self.param = name, param

    def __getattr__(self, name: str) -> Any:
        known = name in ("shape", "size", "dim", "ndim", "numel", "nelement")
        return getattr(self.param, name) if known else super().__getattr__(name)


def _define_operator(name: str, reflected: bool) -> None:
    function = getattr(operator, f"__{name}__")

    def method(self: Proxy, *others: Any) -> Proxy:
        operands = (*others, self) if reflected else (self, *others)
        return self.tracer.create_proxy("call_function", function, operands, {})

    setattr(Proxy, f"__{'r' * reflected}{name}__", method)


for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():
    _define_operator(_name, False)
    _define_operator(_name, True)
for _name in "eq ne lt le gt ge neg pos invert abs getitem".split():
    _define_operator(_name, False)

_populate(globals())
