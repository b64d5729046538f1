"""Derivatives of functions whose arguments and results are trees of tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.backward import AccumulateGrad
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.tangents import carried
from torchshim._tensor.tensor import Tensor
from torchshim.autograd._products import filled_in, forward_jacobian, pull_back, reverse_jacobian, transposed
from torchshim.func._vmap import check_options
from torchshim.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_map_only

Argnums = int | tuple[int, ...]


def _tensors(tree: Any, what: str) -> tuple[list[Tensor], TreeSpec]:
    leaves, structure = tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, Tensor):
            raise (ValueError if what == "inputs" else RuntimeError)(
                f"the {what} must all be Tensors, but one is a {type(leaf).__name__}")
    return leaves, structure


def leaves_behind(items: Sequence[Any]) -> Iterator[AccumulateGrad]:
    """The ends of the tape that the tensors among `items` depend on."""
    stack = [edge[0] for item in items if isinstance(item, Tensor) and (edge := edge_of(item))]
    seen = set(stack)
    while stack:
        node = stack.pop()
        if isinstance(node, AccumulateGrad):
            yield node
        fresh = {edge[0] for edge in node.edges if edge} - seen
        seen |= fresh
        stack += fresh


def _off_tape(tensor: Tensor) -> Tensor:
    return carried(tensor, tensor.detach())


class _Evaluation:
    """One call of a function on the tape, with its own leaves for the inputs that were on no tape before.

    Results stay on the tape only if they also depend on something outside, such as an enclosing transform's input.
    """

    def __init__(self, func: Callable[[Any], Any], primals: Any, has_aux: bool) -> None:
        given, self.input_tree = _tensors(primals, "inputs")
        outer = mode.grad
        with grad_enabled(True):
            starts = [item if outer and item.requires_grad else _off_tape(item).requires_grad_() for item in given]
            self.own = {start._leaf for start, item in zip(starts, given) if start is not item}
            self.inputs = [item.view_as(item) for item in starts]
            result = func(self.input_tree.unflatten(self.inputs))
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError("with has_aux=True the function must return a tuple (output, aux)")
        result, aux = result if has_aux else (result, None)
        self.outputs, self.output_tree = _tensors(result, "outputs")
        self.connected = outer and self._reaches_outside(self.outputs)
        self.aux = (self._finished(aux, outer and self._reaches_outside(tree_leaves(aux))),) if has_aux else ()
        self.result = self._finished(result, self.connected)

    def _reaches_outside(self, items: Sequence[Any]) -> bool:
        return any(node not in self.own for node in leaves_behind(items))

    @staticmethod
    def _finished(tree: Any, connected: bool) -> Any:
        return tree if connected else tree_map_only(Tensor, _off_tape, tree)

    def _vectors(self, tree: Any, structure: TreeSpec, like: Sequence[Tensor]) -> tuple[list[Tensor], bool]:
        """The tensors of a tree that must match `like`, and whether a product with them belongs on the tape."""
        vectors, found = _tensors(tree, "vectors")
        if found != structure or [item.shape for item in vectors] != [item.shape for item in like]:
            raise RuntimeError(f"the vectors must be nested as {structure} with the shapes "
                               f"{[list(item.shape) for item in like]}, but have "
                               f"{[list(item.shape) for item in vectors]}")
        return vectors, mode.grad and (self.connected or any(item.requires_grad for item in vectors))

    def pull(self, cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        """The product of `cotangents` with the Jacobian, nested as the inputs. The graph is always retained."""
        del retain_graph
        seeds, taped = self._vectors(cotangents, self.output_tree, self.outputs)
        found = pull_back(self.outputs, self.inputs, seeds, taped if create_graph is None else taped and create_graph)
        return self.input_tree.unflatten(filled_in(found, self.inputs))

    @functools.cached_property
    def _transposed(self) -> tuple[list[Tensor | None], list[Tensor]]:
        return transposed(self.outputs, self.inputs)

    def push(self, tangents: Any, strict: bool = False) -> Any:
        """The product of the Jacobian with `tangents`, nested as the outputs."""
        found = pull_back(*self._transposed, *self._vectors(tangents, self.input_tree, self.inputs))
        if strict and any(item is None for item in found):
            raise RuntimeError("jvp: strict=True, but an output of the function is independent of the inputs")
        return self.output_tree.unflatten(filled_in(found, self.outputs))


def _evaluate(func: Callable[..., Any], argnums: Argnums, has_aux: bool, args: Sequence[Any],
              kwargs: dict[str, Any]) -> _Evaluation:
    """Call `func` so that it can be differentiated by the arguments `argnums`."""
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    if (not numbers or not all(isinstance(number, int) and -len(args) <= number < len(args) for number in numbers)
            or len({number % len(args) for number in numbers}) < len(numbers)):
        raise RuntimeError(f"argnums must name distinct positions among {len(args)} arguments, but is {argnums!r}")

    def with_varied(varied: Any) -> Any:
        arguments = list(args)
        for number, item in zip(numbers, varied if isinstance(argnums, tuple) else (varied,)):
            arguments[number] = item
        return func(*arguments, **kwargs)

    primals = tuple(args[number] for number in numbers)
    return _Evaluation(with_varied, primals if isinstance(argnums, tuple) else primals[0], has_aux)


def grad_and_value(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that returns the gradient of the scalar `func` by the arguments `argnums`, and its result."""

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        call = _evaluate(func, argnums, has_aux, args, kwargs)
        if not isinstance(call.result, Tensor) or call.result.ndim:
            raise RuntimeError("grad: the function must return a scalar Tensor. Use vjp or jacrev for anything else.")
        found = filled_in(pull_back(call.outputs, call.inputs, [None], call.connected), call.inputs)
        return call.input_tree.unflatten(found), (call.result, *call.aux) if has_aux else call.result

    return differentiated


def grad(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False) -> Callable[..., Any]:
    """A function that returns the gradient of the scalar `func` by the arguments `argnums`."""
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        gradient, result = both(*args, **kwargs)
        return (gradient, result[1]) if has_aux else gradient

    return differentiated


def vjp(func: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function that multiplies cotangents with its Jacobian."""
    call = _Evaluation(lambda varied: func(*varied), primals, has_aux)
    return call.result, call.pull, *call.aux


def jvp(func: Callable[..., Any], primals: Any, tangents: Any, *, strict: bool = False,
        has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and the product of its Jacobian with `tangents`."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple of arguments, not a {type(primals).__name__}")
    call = _Evaluation(lambda varied: func(*varied), primals, has_aux)
    return call.result, call.push(tangents, strict), *call.aux


def linearize(func: Callable[..., Any], *primals: Any) -> tuple[Any, Callable[..., Any]]:
    """`func(*primals)`, and a function that multiplies its Jacobian with tangents."""
    call = _Evaluation(lambda varied: func(*varied), primals, False)
    return call.result, lambda *tangents: call.push(tangents)


def _jacobian(build: Callable[..., list[list[Tensor]]], func: Callable[..., Any], argnums: Argnums, has_aux: bool,
              chunk_size: int | None) -> Callable[..., Any]:
    @functools.wraps(func, updated=())
    def differentiated(*args: Any) -> Any:
        call = _evaluate(func, argnums, has_aux, args, {})
        if any(item.dtype.is_complex for item in (*call.inputs, *call.outputs)):
            raise RuntimeError("a Jacobian needs real inputs and outputs; split complex ones with view_as_real")
        rows = build(call.outputs, call.inputs, call.connected, chunk_size)
        result = call.output_tree.unflatten(map(call.input_tree.unflatten, rows))
        return (result, *call.aux) if has_aux else result

    return differentiated


@constrained(ignored={"_preallocate_and_copy": "It only chooses how PyTorch joins the chunks."})
def jacrev(func: Callable[..., Any], argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None,
           _preallocate_and_copy: bool = False) -> Callable[..., Any]:
    """A function that returns the Jacobian of `func`, by rows. It suits functions with few outputs."""
    check_options("error", chunk_size)
    return _jacobian(reverse_jacobian, func, argnums, has_aux, chunk_size)


@constrained(differences="The function runs once, so all columns see the same random numbers. `randomness=\"error\"` "
             "does not raise at a draw, and `\"different\"` is refused.")
def jacfwd(func: Callable[..., Any], argnums: Argnums = 0, has_aux: bool = False, *,
           randomness: str = "error") -> Callable[..., Any]:
    """A function that returns the Jacobian of `func`, by columns. It suits functions with few inputs."""
    check_options(randomness, None)
    if randomness == "different":
        raise NotImplementedError("jacfwd: torchshim does not support randomness='different'; use 'same'")
    return _jacobian(forward_jacobian, func, argnums, has_aux, None)


def hessian(func: Callable[..., Any], argnums: Argnums = 0) -> Callable[..., Any]:
    """A function that returns the second derivatives of `func`."""
    return jacrev(jacrev(func, argnums), argnums)
