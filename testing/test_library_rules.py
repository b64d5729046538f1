"""Schemas from annotations, and the rules of custom operators for `vmap` and for subclasses."""

import typing
from collections.abc import Sequence

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike
from testing.test_library import custom, fresh


def annotated(torch, signature):
    scope = {**vars(typing), "Sequence": Sequence, "torch": torch, "Tensor": torch.Tensor}
    exec(f"def function{signature}: ...", scope)  # pylint: disable=exec-used
    return scope["function"]


@pytest.mark.parametrize("signature, mutated", [
    ("(x: Tensor, a: Optional[Tensor], b: List[Tensor], c: Sequence[Tensor | None]) -> None", ["x", "a", "b"]),
    ("(n: int, m: list[int] | None, f: Sequence[float], s: torch.types.Number) -> tuple[Tensor, int, list[Tensor]]",
     ()),
    ("(d: torch.dtype = torch.int8, v: torch.device = torch.device('cpu'), s: str = 'a', *, k: bool = True, "
     "z: float | None = None, e: float = 1e-5) -> torch.types.Number", ()),
    ("(x: 'Tensor', y: 'Optional[Tensor]', n: 'int' = 2) -> 'Tuple[Tensor]'", "unknown")])
def test_inferred_schema(signature, mutated):
    agree(lambda torch: torch.library.infer_schema(annotated(torch, signature), mutates_args=mutated, op_name="f"))


@pytest.mark.parametrize("signature, mutated", [
    ("(x) -> None", ()), ("(x: Tensor)", ()), ("(x: Tensor) -> None", "x"), ("(n: int) -> None", ["n"]),
    ("(*x: Tensor) -> None", ()), ("(n: tuple[int, int]) -> None", ()), ("(n: list[int] = [1]) -> None", ()),
    ("(x: Tensor) -> Optional[Tensor]", ()), ("(x: 'Unknown') -> None", ())])
def test_annotations_that_make_no_schema(signature, mutated):
    fail_alike(lambda torch: torch.library.infer_schema(annotated(torch, signature), mutates_args=mutated))


def test_inferred_schema_defines_an_operator():
    def program(torch):
        name, function = fresh(), annotated(torch, "(x: Tensor, to: torch.dtype = torch.int32) -> Tensor")
        torch.library.define(f"{name}::cast", torch.library.infer_schema(function, mutates_args=()))
        torch.library.impl(f"{name}::cast", "cpu", lambda x, to=torch.int32: x.to(to))
        with pytest.warns(FutureWarning):
            torch.library.impl_abstract(f"{name}::cast", lambda x, to=torch.int32: x.new_empty(7, dtype=to))
        cast = getattr(torch.ops, name).cast
        return cast(torch.ones(2)), cast(torch.ones(2), torch.int8), cast(torch.ones(2, device="meta")).shape

    agree(program)


def scaling(torch, seen):
    """An operator whose kernel cannot be batched, with a rule that can."""
    operator = custom(torch, lambda x, y, by=1.0: (torch.from_numpy(x.numpy() * y.numpy() * by), y.clone()),
                      "(Tensor x, Tensor y, float by=1.0) -> (Tensor, Tensor)")

    @torch.library.register_vmap(operator)
    def _(info, in_dims, x, y, by=1.0):
        seen.append((info.batch_size, info.randomness, [dim is None for dim in in_dims[:2]]))
        x, y = (item[..., None] if dim is None else item.movedim(dim, -1) for item, dim in zip((x, y), in_dims))
        return (x * y * by, y[..., 0] if in_dims[1] is None else y), (x.ndim - 1, None if in_dims[1] is None else 1)

    return operator


@pytest.mark.usefixtures("executor")
def test_vmap_rule_takes_whole_batches():
    def function(torch, x, y):
        seen = []
        operator = scaling(torch, seen)
        shared = torch.vmap(lambda row: operator(row, y[0], 2.0), 1, randomness="same")(x)
        nested = torch.vmap(lambda a: torch.vmap(lambda b: operator(a, b)[0])(y))(x.T)
        assert seen == [(4, "same", [False, True]), (5, "error", [True, False])]
        return *shared, nested

    agree_with_gradients(function, (3, 4), (5, 3))


@pytest.mark.parametrize("answer", [lambda x: x, lambda x: (x, 1), lambda x: (x, (0, 0))])
def test_vmap_rule_that_misplaces_the_batch_raises(answer):
    operator = custom(torchshim, lambda x: x + 1, "(Tensor x) -> Tensor")
    operator.register_vmap(lambda info, in_dims, x: answer(x))
    with pytest.raises(RuntimeError, match="vmap rule"):
        torchshim.vmap(operator)(torchshim.ones(2, 3))


def test_rule_for_a_wrapper_subclass():
    def program(torch):
        class Wrapper(torch.Tensor):
            @staticmethod
            def __new__(cls, inner):
                return torch.Tensor._make_wrapper_subclass(cls, inner.shape)

            def __init__(self, inner):
                self.inner = inner

            @classmethod
            def __torch_dispatch__(cls, *_args, **_kwargs):
                return NotImplemented

        operator = custom(torch, lambda x, n: x + n, "(Tensor x, int n) -> Tensor")
        torch.library.register_torch_dispatch(operator, Wrapper, lambda cls, func, types, args, kwargs: func(
            args[0].inner, *args[1:], **kwargs) * (1 + (types == (cls,))))
        return operator(Wrapper(torch.ones(2)), 3), operator(torch.ones(2), 3)

    agree(program)
