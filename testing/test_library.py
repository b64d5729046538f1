"""Custom operators."""

import gc
import itertools
import weakref

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike

NUMBERS = itertools.count()


def fresh():
    """A namespace that nothing has used."""
    return f"space{next(NUMBERS)}"


def custom(torch, function, schema, **options):
    return torch.library.custom_op(f"{fresh()}::op", function, schema=schema, **{"mutates_args": (), **options})


def save_inputs(ctx, inputs, output):
    ctx.save_for_backward(inputs[0], output)
    ctx.by = inputs[1]


@pytest.mark.usefixtures("executor")
def test_custom_op_uses_its_own_derivative():
    def program(torch, x):
        space = fresh()

        @torch.library.custom_op(f"{space}::wave", mutates_args=())
        def wave(x: torch.Tensor, by: float = 2.0) -> torch.Tensor:
            return torch.from_numpy(x.detach().numpy() * by).sin()

        wave.register_autograd(lambda ctx, grad: (grad * ctx.saved_tensors[1] * ctx.by, None),
                               setup_context=save_inputs)
        packet = getattr(torch.ops, space).wave
        return wave(x, 3), packet(x, by=0.5), packet.default(x=x, by=1.5), wave(x.detach())

    agree_with_gradients(program, (3, 4))


def test_lists_of_tensors_and_keyword_only_arguments():
    def program(torch, x, y):
        def setup(ctx, inputs, keyword_only_inputs, output):
            ctx.factor = keyword_only_inputs["m"] * len(output) + sum(inputs[1])

        def backward(ctx, grads):
            return [grad * ctx.factor if flag else None for grad, flag in zip(grads, ctx.needs_input_grad[0])], None

        op = custom(torch, lambda xs, ks, *, m=1: [x * m + sum(ks) for x in xs],
                    "(Tensor[] xs, int[] ks, *, int m=1) -> Tensor[]")
        torch.library.register_autograd(op, backward, setup_context=setup)
        return op((x, y.detach(), y), (1, 2), m=3) + op([x], [5, 6])

    agree_with_gradients(program, (3,), (2,))


def test_second_derivative_goes_through_the_registered_one():
    def program(torch):
        op = custom(torch, lambda x, by: x ** by, "(Tensor x, int by) -> Tensor")
        op.register_autograd(lambda ctx, grad: (grad * ctx.by * op(ctx.saved_tensors[0], ctx.by - 1), None),
                             setup_context=save_inputs)
        x = torch.randn(3, requires_grad=True)
        return torch.autograd.grad(torch.autograd.grad(op(x, 3).sum(), x, create_graph=True)[0].sum(), x)

    agree(program)


def test_defined_operator_gets_its_arguments_as_the_schema_says():
    def program(torch):
        space, seen = fresh(), []
        torch.library.define(f"{space}::f", "(Tensor x, float k=2.0, *, int[] m=[1, 2], str? s=None) -> Tensor")
        torch.library.impl(f"{space}::f", "cpu", lambda x, *rest, **named: seen.append(repr((rest, named))) or x * 2)
        torch.library.register_fake(f"{space}::f", lambda x: x.new_empty(5))
        f, x = getattr(torch.ops, space).f, torch.ones(2)
        return f(x), f(x, 3, m=(4,)), f(k=2, x=x, s="a"), f(x.to("meta")).shape, seen, f.overloads()

    agree(program)


def test_library_picks_an_overload_and_differentiates_a_composite_kernel():
    def program(torch, x):
        library = torch.library.Library(fresh(), "DEF")
        library.define("f(Tensor x, Tensor y) -> Tensor")
        library.define("f.number(Tensor x, float y) -> Tensor")
        library.impl("f", lambda x, y: x * y)
        torch.library.impl(library, "f.number", "CompositeImplicitAutograd")(lambda x, y: x.exp() + y)
        space = getattr(torch.ops, library.ns)
        results = space.f(x, x), space.f(x, 2.0), space.f.number(x, 1)
        library._destroy()
        assert not hasattr(space, "f")
        return results

    agree_with_gradients(program, (3,))


def test_kernel_by_device_mutation_autocast_and_subclasses():
    def program(torch):
        bump = custom(torch, lambda x: None, "(Tensor(a!) x) -> ()", mutates_args={"x"})
        torch.library.register_kernel(bump, "cpu", lambda x: [x.add_(1), None][1])
        x = torch.zeros(2, 2)
        bump(x)
        square = custom(torch, lambda x: x @ x, "(Tensor x) -> Tensor")
        torch.library.register_autocast(square, "cpu", torch.float16)
        with torch.autocast("cpu"):
            return x, square(x), type(square(x.as_subclass(type("Kind", (torch.Tensor,), {})))).__name__

    agree(program)


def test_tape_keeps_only_what_was_saved():
    op = custom(torchshim, lambda x: x * 2, "(Tensor x) -> Tensor")
    middle = torchshim.ones(2, requires_grad=True) + 1
    alive, result = weakref.ref(middle), op(middle)
    del middle
    gc.collect()
    assert alive() is None and result.requires_grad


@pytest.mark.parametrize("program", [
    lambda torch, op: op(torch.ones(2, requires_grad=True)).sum().backward(),
    lambda torch, op: op(torch.ones(2, device="meta")),
    lambda torch, op: op(1),
    lambda torch, op: op(torch.ones(2), other=1),
    lambda torch, op: custom(torch, torch.sin, "(Tensor x) -> Tensor", device_types="cuda")(torch.ones(1)),
    lambda torch, op: custom(torch, print, "(Tensor(a!) x) -> ()", mutates_args={"x"}).register_autograd(print),
    lambda torch, op: torch.library.custom_op(f"{fresh()}::f", lambda x: x, mutates_args=()),
    lambda torch, op: torch.library.define("bare", "() -> ()"),
    lambda torch, op: [torch.library.define("twice::f", "() -> ()") for _ in range(2)],
    lambda torch, op: torch.library.Library(fresh(), "IMPL").define("f() -> ()"),
    lambda torch, op: torch.library.Library(fresh(), "other"),
    lambda torch, op: torch.ops.nowhere.nothing,
    lambda torch, op: torch.ops.load_library("/no/such/library.so"),
])
def test_misuse_fails_as_in_pytorch(program):
    fail_alike(lambda torch: program(torch, custom(torch, lambda x: x * 2, "(Tensor x) -> Tensor")))


@pytest.mark.parametrize("name, key", [("aten::add", "CPU"), ("other::f", "Autograd")])
def test_registration_that_would_never_be_called_raises(name, key):
    with pytest.raises(NotImplementedError, match="torchshim"):
        torchshim.library.Library("other", "IMPL").impl(name, print, key)
