"""Operations whose backward pass the user writes."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torchshim as torch
from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._engine import NeedsLoop
from torchshim._tensor import saving
from torchshim._tensor.aliasing import check_writable, edge_of, set_history
from torchshim._tensor.mapping import levels_of
from torchshim._tensor.modes import Duals, grad_enabled, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, wrap
from torchshim.autograd import _function_tangents
from torchshim.autograd.graph import increment_version

__all__ = ["Function", "FunctionCtx", "InplaceFunction", "once_differentiable"]


class _Saved:
    """A tensor that `save_for_backward` was given. An output is kept detached, or it would keep its own node alive."""

    def __init__(self, tensor: Tensor, output: int | None) -> None:
        self.output, self.edge = output, edge_of(tensor) if output is None else None
        self.packed = saving.pack(tensor if output is None else tensor.detach()) if mode.packers else None
        if self.packed is None:
            self.tensor = tensor if output is None else tensor.detach()
            self.storage, self.version = weakref.ref(tensor._storage), tensor._version

    def restored(self, node: _FunctionNode) -> Tensor:
        """The tensor, at its place on the tape."""
        edge = self.edge if self.output is None else (node, self.output)
        if self.packed is not None:
            tensor = self.packed.unpack(node.arrived)
        else:
            tensor = self.tensor
            if tensor._storage is self.storage() and tensor._version != self.version:
                raise RuntimeError(
                    f"{node.name()} saved a tensor of shape {list(tensor.shape)} at version {self.version}, and an "
                    f"in-place operation has since taken it to version {tensor._version}. Save a clone(), or use an "
                    "operation that is not in place.")
        if edge_of(tensor) != edge:
            tensor = tensor.detach()
            tensor._edge = edge
        return tensor


class FunctionCtx:
    """What a Function's forward pass leaves for its backward pass. Any attribute can be set on it."""

    needs_input_grad: tuple[bool, ...] = ()
    to_save: tuple[Any, ...] | None = None
    saved_for_forward: tuple[Any, ...] = ()
    _in_jvp = False
    dirty_tensors: tuple[Tensor, ...] = ()
    non_differentiable: tuple[Tensor, ...] = ()
    materialize_grads = True
    _node: Callable[[], _FunctionNode | None] = staticmethod(lambda: None)

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `saved_tensors`, which raises if one was changed in place meanwhile."""
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`."""
        self.saved_for_forward = tensors

    def mark_dirty(self, *args: Tensor) -> None:
        """Name the inputs that the forward pass changes in place. It must return them."""
        self.dirty_tensors = args

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Name the outputs that carry no gradient."""
        self.non_differentiable = args

    def set_materialize_grads(self, value: bool) -> None:
        """Say whether an output without a gradient reaches `backward` as zeros, the default, or as None."""
        self.materialize_grads = value

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors that `save_for_backward` was given; within `jvp`, those of `save_for_forward`."""
        if self._in_jvp:
            return self.saved_for_forward
        node = self._node()
        return () if node is None else node.saved_tensors

    saved_variables = saved_tensors

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The node, and the number of its output, behind each tensor input."""
        node = self._node()
        return () if node is None else node.next_functions


class _FunctionNode(Node):
    """The `grad_fn` of a Function's outputs. The context is a separate object, so that users may set any name on it."""

    __slots__ = ("context", "positions", "saved", "arrived", "unpacked", "levels", "kept_tangents")
    function: ClassVar[type[Function]]

    def __init__(self, context: FunctionCtx, edges: dict[int, Edge | None], outputs: Sequence[Any]) -> None:
        layouts: list[Any] = [item._layout if isinstance(item, Tensor) else None for item in outputs]
        super().__init__(list(edges.values()), layouts)
        self.context, self.positions = context, list(edges)
        self.saved: list[_Saved | None] | None = []
        self.arrived: Sequence[Any] = ()
        self.unpacked: tuple[Any, ...] | None = None
        self.levels: Sequence[Any] = ()
        self.kept_tangents: dict[int, Tensor] = {}  # of the saved tensors
        context._node = weakref.ref(self)

    def own_levels(self) -> Sequence[Any]:
        return self.levels

    def __getattr__(self, name: str) -> Any:
        return getattr(self.context, name)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """The tensors that `save_for_backward` was given. A backward pass unpacks them once."""
        if self.saved is None:
            raise RuntimeError(saving.ALREADY_FREED)
        found = self.unpacked or tuple(item and self._restored(place, item) for place, item in enumerate(self.saved))
        self.unpacked = found if self.arrived else None
        return found

    def _restored(self, place: int, item: _Saved) -> Tensor:
        tensor, tangent = item.restored(self), self.kept_tangents.get(place)
        return tensor if tangent is None else Duals.level.with_tangent(tensor, tangent)

    def release(self) -> None:
        if self.saved:
            self.saved = None

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        if self.context.materialize_grads:
            grads = [wrap(filled(layout.spec, 0, False)) if grad is None and layout is not None else grad
                     for grad, layout in zip(grads, self.layouts)]
        function = self.function
        try:
            self.arrived = grads
            results = (function.backward if function.vjp is Function.vjp else function.vjp)(self.context, *grads)
        finally:
            self.arrived, self.unpacked = (), None
        results, count = results if isinstance(results, tuple) else (results,), len(self.context.needs_input_grad)
        if len(results) < count or any(item is not None for item in results[count:]):
            raise RuntimeError(f"{self.name()} returned {len(results)} gradients for {count} inputs. "
                               "Return one for each input of forward, with None where there is none.")
        for position, item in enumerate(results):
            if item is not None and position not in self.positions:
                raise RuntimeError(f"{self.name()} returned a gradient for argument {position + 1} of forward, "
                                   "which is not a Tensor. Return None in its place.")
            if item is not None and not isinstance(item, Tensor):
                raise RuntimeError(f"function {self.name()} must return Tensors or None, not {type(item).__name__}")
        return [results[position] for position in self.positions]


def _among(item: Any, items: Sequence[Any]) -> bool:
    return any(item is other for other in items)


def _connect(node: _FunctionNode, index: int, output: Tensor, taken: bool) -> Tensor:
    """Put an output on the tape. `taken` says that the object is an input or an earlier output."""
    context = node.context
    differentiable = (output.dtype.is_floating_point or output.dtype.is_complex) and not _among(
        output, context.non_differentiable)
    if _among(output, context.dirty_tensors):
        if differentiable:
            check_writable(output)
            set_history(output, (node, index))
        return output
    if not differentiable:
        return output.detach() if edge_of(output) else output
    if taken or output._view is None and output._edge is not None:
        with grad_enabled(False):  # such a view refuses writes, which would bypass the user's backward
            output = output.view_as(output)
    if output._view is not None and output._view.base._edge is None:
        output._view = None
    edge_of(output)
    output._edge = (node, index)
    return output


def _record(node: _FunctionNode, args: Sequence[Any], outputs: list[Any]) -> None:
    """Put a call's outputs on the tape, and save what its context asks for."""
    context, places = node.context, {}
    node.levels = list({level for item in args if isinstance(item, Tensor) for level in levels_of(item)})
    for output in outputs if mode.levels else ():
        if isinstance(output, Tensor) and {*levels_of(output)} != {*node.levels}:
            raise NeedsLoop(f"the outputs of {node.name()} do not vary between examples as its inputs do")
    for index, output in enumerate(outputs):
        if isinstance(output, Tensor):
            taken = _among(output, args) or id(output) in places
            outputs[index] = _connect(node, index, output, taken)
            if outputs[index] is output and output._edge == (node, index):
                places[id(output)] = index
    for position, item in enumerate(context.to_save or ()):
        if item is not None and not isinstance(item, Tensor):
            raise TypeError(f"save_for_backward can only save tensors, but argument {position} is of type "
                            f"{type(item).__name__}. Set it as an attribute of the context instead.")
    node.saved = [None if item is None else _Saved(item, places.get(id(item))) for item in context.to_save or ()]


@constrained(differences="`grad_fn` is not the context itself, but shows the context's attributes. `torch.func` calls "
             "neither `jvp` nor `vmap` rules, and gets their results from `forward` and `backward`.")
class Function:
    """An operation with a hand-written derivative: define static `forward` and `backward`, and call `apply`."""

    generate_vmap_rule = False
    _node_class: ClassVar[type[_FunctionNode]]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._node_class = type(f"{cls.__name__}Backward", (_FunctionNode,), {"__slots__": (), "function": cls})

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"A Function is not called through an instance. Use {type(self).__name__}.apply(...).")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs from `(ctx, *inputs)`, or from the inputs alone if `setup_context` is defined."""
        raise NotImplementedError("this autograd.Function has no forward. "
                                  "Define it as a static method of the subclass.")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fill the context after a `forward` that takes none."""
        raise NotImplementedError("setup_context is not implemented.")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Given the gradient of each output, return that of each input, or None where there is none."""
        raise NotImplementedError("this autograd.Function cannot be differentiated. "
                                  "Define a static backward, or vjp, in the subclass.")

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Given the tangent of each input, return that of each output, or None where there is none."""
        raise NotImplementedError("this autograd.Function was given a dual tensor, but has no forward-mode "
                                  "derivative. Define a static jvp in the subclass.")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and put `backward` on the tape."""
        context, separate = FunctionCtx(), cls.setup_context is not Function.setup_context
        if separate or kwargs:
            bound = inspect.signature(cls.forward).bind(*(() if separate else (context,)), *args, **kwargs)
            if separate:
                bound.apply_defaults()
            args, kwargs = bound.args[0 if separate else 1:], bound.kwargs
        edges = {position: edge_of(item) for position, item in enumerate(args) if isinstance(item, Tensor)}
        context.needs_input_grad = tuple(edges.get(position) is not None for position in range(len(args)))
        taped = mode.grad and any(context.needs_input_grad)
        if taped:
            _engine.begin_step()
        previous = mode.grad, mode.tangents
        try:
            mode.grad, mode.tangents = False, previous[1] and not Duals.level
            result = cls.forward(*args, **kwargs) if separate else cls.forward(context, *args, **kwargs)
            if separate:
                cls.setup_context(context, args, result)
        finally:
            mode.grad, mode.tangents = previous
        outputs = list(result) if isinstance(result, tuple) else [result]
        if not all(_among(item, outputs) for item in context.dirty_tensors):
            raise RuntimeError("forward passed a tensor to mark_dirty() but does not return it. "
                               "Return every tensor that it changes in place.")
        increment_version(context.dirty_tensors)
        constant = [_among(item, context.non_differentiable) for item in outputs] if Duals.level else ()
        node = cls._node_class(context, edges, outputs) if taped else None
        if node is not None:
            _record(node, args, outputs)
        else:
            outputs = [item.detach() if isinstance(item, Tensor) and edge_of(item)
                       and not _among(item, context.dirty_tensors) else item for item in outputs]
        if Duals.level and Duals.level.holds(*args, *kwargs.values()):
            Duals.level.refuse(f"a keyword-only argument of {cls.__name__}", *kwargs.values())
            _function_tangents.push(cls, context, args, outputs, constant)
            if node is not None:
                node.kept_tangents = Duals.level.keep(context.to_save or ())
        context.to_save = None
        context.dirty_tensors = context.non_differentiable = context.saved_for_forward = ()
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class InplaceFunction(Function):  # pylint: disable=abstract-method
    """A Function with an `inplace` flag, for old code."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace


class _Refuse(Function):  # pylint: disable=abstract-method
    """Hands tensors on, and raises if they are differentiated."""

    @staticmethod
    def forward(_: Any, *items: Any) -> Any:  # pylint: disable=arguments-differ
        return items

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError("this backward is @once_differentiable, so it has no second derivative. "
                           "Write it with differentiable operations, and remove the decorator.")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a `backward` that cannot itself be differentiated: it runs off the tape, and a second derivative raises."""

    @functools.wraps(fn)
    def wrapper(ctx: Any, *args: Any) -> Any:
        with grad_enabled(False):
            result = fn(ctx, *args)
        if not mode.grad or not any(isinstance(item, Tensor) and item.requires_grad for item in args):
            return result
        return _Refuse.apply(*(item.detach().requires_grad_() if torch.is_tensor(item) else item
                               for item in (result if isinstance(result, tuple) else (result,))))

    return wrapper
