"""What `export` gives, and the module that runs it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torchshim as torch
from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._engine import bridge
from torchshim._ops.nn import noise
from torchshim._tensor.tensor import Tensor
from torchshim.export._sizes import Sizes
from torchshim.interop import as_torch
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter
from torchshim.utils._pytree import TreeSpec


class Nesting(NamedTuple):
    """A tree without its tensors. `fixed` has its other leaves by their places."""

    structure: TreeSpec
    fixed: dict[int, Any]


class Convention(NamedTuple):
    """How the program is called.

    It takes two words of a key, the tensors among the inputs and the module's tensors named in `state`. It gives the
    tensors among the outputs, the new contents of the inputs and members in `written`, and two scalars for each check.
    """

    inputs: Nesting
    sizes: Sizes
    dtypes: list[Any]
    state: list[str]
    outputs: Nesting
    written: list[int]
    checks: list[tuple[type[Exception], str]]
    draws: bool


@constrained(differences="It holds StableHLO and no FX graph, so it has no `graph`, `graph_signature` or "
             "`run_decompositions`. Printing it shows the program.")
class ExportedProgram:
    """A traced module: its program, its tensors and the shapes that it takes."""

    __module__ = "torchshim.export"

    def __init__(self, program: bridge.Exported, convention: Convention, state_dict: dict[str, Tensor],
                 constants: dict[str, Tensor], example_inputs: Any) -> None:
        self._program, self._convention, self._op = program, convention, as_torch(program.call)
        self.state_dict, self.constants, self.example_inputs = state_dict, constants, example_inputs

    @property
    def range_constraints(self) -> dict[str, tuple[int, float]]:
        """The least and the greatest value of each dynamic size."""
        return dict(self._convention.sizes.bounds)

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """The parameters with their names."""
        return ((name, item) for name, item in self.state_dict.items() if isinstance(item, Parameter))

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their names."""
        return (pair for pair in (self.state_dict | self.constants).items() if not isinstance(pair[1], Parameter))

    def parameters(self) -> Iterator[Tensor]:
        """The parameters."""
        return (item for _, item in self.named_parameters())

    def buffers(self) -> Iterator[Tensor]:
        """The buffers."""
        return (item for _, item in self.named_buffers())

    @constrained(ignored={"check_guards": "The inputs are always checked."})
    def module(self, check_guards: bool = True) -> Module:
        """A module that runs the program on these very parameters and buffers."""
        del check_guards
        return _Runner(self)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("an ExportedProgram is not called itself. Call its module().")

    def __str__(self) -> str:
        return f"ExportedProgram for {self._convention.sizes}:\n{self._program.text()}"


class _Runner(Module):
    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        self._op, self._convention = program._op, program._convention
        for path, tensor in (program.state_dict | program.constants).items():
            *names, last = path.split(".")
            owner = functools.reduce(lambda module, name: module._modules.setdefault(name, Module()), names, self)
            (owner._parameters if isinstance(tensor, Parameter) else owner._buffers)[last] = tensor
            if path in program.constants:
                owner._non_persistent_buffers_set.add(last)

    def train(self, mode: bool = True) -> Any:
        raise NotImplementedError("an exported program keeps the mode that it was traced in. Call train() or eval() on "
                                  "the module before export().")

    def _tensors(self, args: Any, kwargs: Any) -> list[Tensor]:
        """The tensors among the inputs, which must be like the example's."""
        (structure, fixed), sizes, dtypes = self._convention[:3]
        leaves = structure.flatten_up_to((args, kwargs))
        for place, item in enumerate(leaves):
            if isinstance(item, Tensor) == (place in fixed) or place in fixed and item != fixed[place]:
                raise AssertionError(f"input {place} was {repr(fixed[place]) if place in fixed else 'a tensor'} when "
                                     f"the program was exported, and has to stay so, but is {item!r}")
        tensors = [item for item in leaves if isinstance(item, Tensor)]
        sizes.check([item.shape for item in tensors], AssertionError)
        if [item.dtype for item in tensors] != dtypes:
            raise RuntimeError(f"the program takes tensors of {dtypes}, but got {[item.dtype for item in tensors]}")
        return tensors

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        convention = self._convention
        members = dict([*self.named_parameters(remove_duplicate=False), *self.named_buffers(remove_duplicate=False)])
        tensors = [*self._tensors(args, kwargs), *map(members.__getitem__, convention.state)]
        blank = torch.zeros((), dtype=torch.uint32, device="cpu")
        key = noise.fresh_seed(next(iter(tensors), blank)) if convention.draws else [blank] * 2
        # A copy, where the backward pass has to read a tensor that is written to below.
        given = [item.clone() if place in convention.written else item for place, item in enumerate(tensors)]
        with bridge.with_64_bits():
            results = iter(self._op(*key, *given))
        structure, fixed = convention.outputs
        outputs = [fixed[place] if place in fixed else next(results) for place in range(structure.num_leaves)]
        written = list(zip(convention.written, results))
        _check(convention.checks, list(results))
        for place, new in written:
            is_input = place < len(convention.dtypes)
            with torch.set_grad_enabled(torch.is_grad_enabled() and is_input):
                tensors[place].copy_(new)
        return structure.unflatten(outputs)


def _check(checks: Sequence[tuple[type[Exception], str]], scalars: Sequence[Tensor]) -> None:
    for (error, message), failed, witness in zip(checks, scalars[::2], scalars[1::2]):
        if _engine.capturing():
            torch._check_tensor_all_with(error, ~failed)
        elif failed:
            raise error(message.replace("{}", str(witness.item())))
