"""Custom operators: their registry, and the way from a call to a kernel and onto the tape."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Mapping
from inspect import Signature
from typing import Any

import torchshim as torch
from torchshim._tensor import overrides
from torchshim._tensor.modes import Duals
from torchshim._tensor.tensor import Tensor
from torchshim.autograd.function import Function
from torchshim.library import _batching, _schemas, _traceable
from torchshim.library._overloads import OpOverload, OpOverloadPacket
from torchshim.utils._pytree import tree_flatten, tree_leaves, tree_map_only

ANY_DEVICE = "default"
COMPOSITE = "composite"  # made of differentiable calls, so it also serves meta tensors


class Operator(OpOverload):
    """One overload of a custom operator. It can be given kernels before it is defined."""

    def __init__(self, qualified: str) -> None:
        super().__init__(qualified)
        self.signature: Signature | None = None
        self.mutates = False
        self.opaque = False  # the tape never looks into its kernels
        self.kernels: dict[str, Callable[..., Any]] = {}
        self.backward: Callable[..., Any] | None = None
        self.setup_context: Callable[..., Any] | None = None
        self.casts: dict[str, Any] = {}
        self.vmap: Callable[..., Any] | None = None
        self.subclass_rules: dict[type, Callable[..., Any]] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call([self], args, kwargs)

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Carry out a call whose arguments are complete."""
        tensors = [item for item in tree_leaves((args, kwargs)) if isinstance(item, Tensor)]
        if self.vmap and (level := _batching.innermost_level(tensors)):
            return _batching.apply_rule(self.vmap, level, *_schemas.without_defaults(self.signature, args, kwargs))
        kinds = {item.device.type for item in tensors} or {torch.device(kwargs.get("device") or "cpu").type}
        device = next(kind for kind in ("meta", "cuda", "cpu") if kind in kinds)
        if f"autocast{device}" in self.kernels and torch.is_autocast_enabled(device):
            return self.kernels[f"autocast{device}"](*args, **kwargs)
        with contextlib.ExitStack() as stack:
            if device in self.casts and torch.is_autocast_enabled(device):
                args, kwargs = tree_map_only(Tensor, lambda item: self._cast(item, device), (args, kwargs))
                stack.enter_context(torch.autocast(device, enabled=False))
            kernel = self._subclass_kernel(tensors) or self._kernel(device)
            if Duals.level and (self.opaque or self.backward):
                Duals.level.refuse(self.qualified, *tensors)
            if (self.opaque or self.backward) and torch.is_grad_enabled() and any(t.requires_grad for t in tensors):
                return _taped(self, kernel, args, kwargs)
            if self.opaque:
                stack.enter_context(torch.no_grad())
            return kernel(args, kwargs)

    def _cast(self, tensor: Tensor, device: str) -> Tensor:
        eligible = tensor.is_floating_point() and tensor.dtype is not torch.float64 and tensor.device.type == device
        return tensor.to(self.casts[device]) if eligible else tensor

    def _subclass_kernel(self, tensors: list[Tensor]) -> Callable[[tuple[Any, ...], dict[str, Any]], Any] | None:
        kinds = tuple(kind for kind in dict.fromkeys(map(type, tensors)) if kind in self.subclass_rules)
        if not kinds:
            return None
        return lambda args, kwargs: self.subclass_rules[kinds[0]](
            kinds[0], self, kinds, *_schemas.without_defaults(self.signature, args, kwargs))

    def _kernel(self, device: str) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
        keys = (device, COMPOSITE) if device == "meta" and self.opaque else (device, ANY_DEVICE, COMPOSITE)
        function, signature = next((self.kernels[key] for key in keys if key in self.kernels), None), self.signature
        if torch.compiler.is_compiling():
            function = _traceable.KERNELS.get(self.qualified, function)
        if function is None or signature is None:
            remedy = "register_fake" if device == "meta" else "register_kernel"
            raise NotImplementedError(f"{self.qualified} has no kernel for {device} tensors. Give it one with "
                                      f"torch.library.{remedy}.")

        def kernel(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            args, kwargs = _schemas.without_defaults(signature, args, kwargs)
            return function(*args, **kwargs)

        return kernel


class Packet(OpOverloadPacket):
    """All overloads of a custom operator."""

    def _members(self) -> Mapping[str, OpOverload]:
        return overloads(self._qualified_op_name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call(list(REGISTRY[self._qualified_op_name].values()), args, kwargs, self)


# By "namespace::name", and then by overload.
REGISTRY: dict[str, dict[str, Operator]] = collections.defaultdict(dict)


def entry(qualified: str) -> Operator:
    """The operator "namespace::name" or "namespace::name.overload", whether or not it is defined yet."""
    if qualified.count("::") != 1:
        raise ValueError(f'The name of an operator has the form "namespace::name", but got "{qualified}"')
    if qualified.partition("::")[0] in ("aten", "prim", "prims"):
        raise NotImplementedError(f"torchshim's own operators cannot be changed, so {qualified} takes no "
                                  "registration. A TorchFunctionMode can take over the public function.")
    packet, _, overload = qualified.partition(".")
    return REGISTRY[packet].setdefault(overload or "default", Operator(qualified))


def overloads(packet: str) -> dict[str, Operator]:
    """The defined overloads of "namespace::name"."""
    return {name: item for name, item in REGISTRY.get(packet, {}).items() if item.signature is not None}


def call(candidates: list[Operator], args: tuple[Any, ...], kwargs: dict[str, Any], public: Any = None) -> Any:
    """Run the first overload that takes these arguments. `public` is what the caller called, if not that overload."""
    handlers = overrides.overriding((*args, *kwargs.values()))
    if handlers or overrides.state.modes and overrides.state.enabled:
        return overrides.hand_over(public or candidates[0], handlers, args, kwargs)
    complaints = []
    for operator in candidates:
        try:
            if operator.signature is None:
                raise TypeError("it is no longer defined")
            complete = _schemas.bind(operator.signature, args, kwargs)
        except TypeError as error:
            complaints.append(f"{operator.qualified}(): {error}")
        else:
            return operator.run(*complete)
    raise RuntimeError("\n".join(complaints))


def _taped(operator: Operator, kernel: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a kernel as one node of the tape. A Function sees no tensors inside lists, so they are spread out for it."""
    if any(isinstance(item, Tensor) and item.requires_grad for item in tree_leaves(kwargs)):
        raise NotImplementedError(f"{operator.qualified}: a keyword-only tensor cannot take a gradient. Make it "
                                  "positional in the schema.")

    def whole(item: Any) -> bool:
        return item is not args and not (isinstance(item, list) and any(isinstance(part, Tensor) for part in item))

    inputs, input_spec = tree_flatten(args, whole)
    output_specs = []

    def forward(ctx: Any, *_inputs: Any) -> tuple[Any, ...]:
        output = kernel(args, kwargs)
        if operator.setup_context:
            extra = {"keyword_only_inputs": kwargs} if kwargs else {}
            operator.setup_context(ctx=ctx, inputs=args, output=output, **extra)
        outputs, spec = tree_flatten(output)
        output_specs.append(spec)
        return tuple(outputs)

    gradient = _gradient_rule(operator, input_spec, output_specs)
    function: Any = type(operator.__name__.partition(".")[0], (Function,),
                         {"forward": staticmethod(forward), "backward": staticmethod(gradient)})
    try:
        results = function.apply(*inputs)
    finally:
        del function.forward  # the tape keeps the class, which must not keep the inputs
    return output_specs[0].unflatten(results)


def _gradient_rule(operator: Operator, input_spec: Any, output_specs: list[Any]) -> Callable[..., Any]:
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if operator.backward is None:
            raise RuntimeError(f"Trying to backward through {operator}, which has no autograd formula. Give it one "
                               "with register_autograd.")
        nested, flat = output_specs[0].unflatten(grads), ctx.needs_input_grad
        ctx.needs_input_grad = input_spec.unflatten(flat)
        try:
            results = operator.backward(ctx, *(nested if isinstance(nested, tuple) else (nested,)))
        finally:
            ctx.needs_input_grad = flat
        results = results if isinstance(results, tuple) else (results,)
        places = input_spec.children()
        # Last arguments that were left at their defaults may go without a gradient.
        needed = [place for place, flags in enumerate(input_spec.unflatten(flat)) if any(tree_leaves(flags))]
        if not needed[-1] < len(results) <= len(places):
            raise RuntimeError(f"The backward of {operator} must return one gradient for each of its {len(places)} "
                               f"positional arguments, but returned {len(results)}")
        padded = (*results, *[None] * (len(places) - len(results)))
        return tuple(part for spec, item in zip(places, padded)
                     for part in ([None] * spec.num_leaves if item is None else spec.flatten_up_to(item)))

    return backward
