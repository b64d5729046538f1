"""`torch.ops.aten`, and wrapper subclasses with `__torch_dispatch__`."""

import copy
import functools
import io
import json
import pickle

import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, assert_same, fail_alike, submodule
from tools import index_operators


def define(torch):
    tree_map_only = submodule(torch, "utils._pytree").tree_map_only

    class Logged(torch.Tensor):
        calls = []

        @staticmethod
        def __new__(cls, inner):
            made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, strides=inner.stride(), dtype=inner.dtype,
                                                       device=inner.device)
            made.inner = inner
            return made

        @classmethod
        def __torch_dispatch__(cls, func, _, args=(), kwargs=None):
            args, kwargs = tree_map_only(cls, lambda item: item.inner, (args, kwargs or {}))
            cls.calls.append((str(func), *tree_map_only(torch.Tensor, lambda item: item.tolist(), args), kwargs))
            return tree_map_only(torch.Tensor, cls, func(*args, **kwargs))

    Logged.__qualname__ = Logged.__name__ = f"Logged_{torch.__name__}"
    globals()[Logged.__name__] = Logged
    return Logged


logged = functools.cache(define)


def evaluate(torch, expression):
    """The operators that an expression dispatches, and its result with the wrappers opened."""
    kind = logged(torch)
    scope = {"torch": torch, "aten": torch.ops.aten, "x": kind(torch.tensor([[3, 1, 2], [0, 2, 1]])),
             "i": kind(torch.tensor([2, 0])), "plain": torch.arange(12.0).view(3, 4)}
    kind.calls.clear()
    result = eval(expression, scope)  # pylint: disable=eval-used
    return list(kind.calls), submodule(torch, "utils._pytree").tree_map_only(
        kind, lambda item: ("wrapped", item.inner), tuple(result) if isinstance(result, tuple) else result)


@pytest.mark.parametrize("expression", """
    x + 1; 1 + x; x - x; 5 - x; x * 2; x / 2; x // 2; x % 2; -x; x == 1; x < x; x & 1; torch.add(x, x, alpha=2)
    x.add_(1) is x; x.__isub__(x) is x; x.clone(); x.float(); x.to(torch.int32); x.long() is x; x.contiguous() is x
    x.t().contiguous(); x.T; x.flip(0); x.flip([0, 1]); x.view(3, 2); x.view(-1); x.sum(); x.sum(1); x.max(); x.max(1)
    x.sort(); x.sort(dim=0, descending=True); x.sort(stable=True); x.unbind(); list(x); x.narrow(1, 1, 2); x.split(2, 1)
    x[0]; x[-1, 1]; x[:, 1:]; x[..., ::2]; x[None]; x[...]; x[:, i]; x[0, i]; plain[i]; plain[:, i]; x[:, [0, 2]]
    x[:, torch.tensor([True, False, True])]; plain.index_select(0, i); torch.index_select(input=x, dim=1, index=i)
    torch.cat([x, x], dim=1); torch.concat((x, x), out=None); torch.stack([i, i]); x @ x.t()
    x.squeeze(); x.unsqueeze(0)
    x[0, 0].item(); x.detach(); aten.add.Tensor(x, 1); aten.slice(x, 1, 1); x.is_contiguous(); x.shape; len(x)
    """.replace("\n", ";").strip("; ").split(";"), ids=str.strip)
def test_a_call_arrives_as_pytorchs_operator(expression):
    agree(lambda torch: evaluate(torch, expression.strip()))


@pytest.mark.parametrize("expression", [
    "torch.nn.functional.embedding(i, plain)", "x.unique()", "x.reshape(6)", "int(x.max())", "bool(x.any())", "x.data",
    "x[i.numel() - 2, True]", "(x.__setitem__((0, i), 7), x)[1]", "torch.add(x, 1, out=x) is x", "x.chunk(2)"])
def test_a_composite_function_gives_pytorchs_result(expression):
    agree(lambda torch: evaluate(torch, expression)[1])


@pytest.mark.parametrize("expression", ["x.tolist()", "x.numpy()", "x[0, 0, 0]", "x.narrow(1, 2, 2)", "x.item()",
                                        "aten.add.Tensor(x)", "aten.cat(plain, 'a')", "aten.add.other", "aten.absent"])
def test_errors_match(expression):
    fail_alike(lambda torch: evaluate(torch, expression))


@pytest.mark.parametrize("expression", """
    add.Tensor(p, p, alpha=2); add.Scalar(p, 1, 3); mm(p, p.t()); sum.dim_IntList(p, [1], True); max.dim(p, 0); alias(p)
    _softmax(p, 1, False); _log_softmax(p, 1, False); split(p, 2); slice.Tensor(p, 1, 1, None, 2); view(p, [2, 6])
    _to_copy(p, dtype=torch.int32); index.Tensor(p, [None, torch.tensor([1])]); linalg_vector_norm(p); gelu(p)
    _local_scalar_dense(p[0, 1]); _unsafe_view(p, [12]); std.correction(p, [0], correction=0); zeros([2]); unbind(p)
    """.replace("\n", ";").strip("; ").split(";"), ids=str.strip)
def test_operators_run_on_plain_tensors(expression):
    agree(lambda torch: eval(f"torch.ops.aten.{expression.strip()}",  # pylint: disable=eval-used
                             {"torch": torch, "p": torch.randn(3, 4, requires_grad=True)}))


def test_operators_are_keys_with_pytorchs_names():
    def program(torch):
        add, classes = torch.ops.aten.add, submodule(torch, "_ops")
        table = {add.Tensor: 1, add: 2, torch.ops.aten._scaled_dot_product_flash_attention.default: 3}
        return (table[torch.ops.aten.add.Tensor], table[add.Tensor.overloadpacket], str(add), add.Tensor.name(),
                add.Tensor.__name__, str(add.Tensor._schema), torch.ops.aten.add_.Tensor._schema.is_mutable,
                isinstance(add.Tensor, classes.OpOverload), isinstance(add, classes.OpOverloadPacket),
                copy.deepcopy(add.Tensor) is add.Tensor)

    agree(program)


def test_an_operator_without_a_function_raises_when_called():
    with pytest.raises(NotImplementedError, match="as a key"):
        torchshim.ops.aten.tanh_backward(torchshim.ones(1), torchshim.ones(1))


@pytest.mark.thorough
def test_the_index_of_operators_is_current():
    stored = json.loads(index_operators.INDEX.read_text("utf-8"))
    assert stored == index_operators.build()
    for name in stored:
        packet = getattr(torchshim.ops.aten, name)
        for overload in packet.overloads():
            ours, theirs = (getattr(item, overload)._schema for item in (packet, getattr(pytorch.ops.aten, name)))
            assert [(item.name, item.kwarg_only) for item in ours.arguments] == [
                (item.name, item.kwarg_only) for item in theirs.arguments]


def test_wrappers_are_copied_and_saved():
    kind = logged(torchshim)
    wrapper, file = kind(torchshim.arange(6).view(2, 3)), io.BytesIO()
    torchshim.save(wrapper, file)
    with torchshim.serialization.safe_globals([kind]):
        loaded = torchshim.load(io.BytesIO(file.getvalue()))
    for other in (loaded, copy.deepcopy(wrapper), pickle.loads(pickle.dumps(wrapper))):
        other += 1
        assert isinstance(other, kind) and other.inner.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert wrapper.inner.sum() == 15
    with pytorch.serialization.safe_globals([(logged(pytorch), f"{kind.__module__}.{kind.__name__}")]):
        assert_same(wrapper.inner, pytorch.load(io.BytesIO(file.getvalue())).inner)


def test_a_gradient_is_never_dropped_at_a_wrapper():
    kind, weight = logged(torchshim), torchshim.ones(2, requires_grad=True)
    for attempt in (lambda: kind(torchshim.ones(2)) * weight, kind(torchshim.ones(2)).requires_grad_,
                    lambda: setattr(kind(torchshim.ones(2)), "requires_grad", True),
                    lambda: torchshim.Tensor._make_wrapper_subclass(kind, (2,), requires_grad=True)):
        with pytest.raises(NotImplementedError, match="wrapper"):
            attempt()
