"""Tensor subclasses, tensor-like objects and modes take over calls as in PyTorch."""

# pylint: disable=missing-function-docstring,missing-class-docstring,unused-argument
import subprocess
import sys

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike, submodule
from torchshim._tensor.overrides import overriding


def kinds(results):
    return [type(item).__name__ for item in results]


def test_a_subclass_keeps_its_class():
    def program(torch):
        base = type(torch.Tensor)("Base", (torch.Tensor,), {})
        x, derived = base([[1.0, 2.0]]), torch.ones(2).as_subclass(type("Derived", (base,), {}))
        results = [x + 1, 1 - x, torch.ones(2) * x, x + derived, torch.cat([x, x]), x.T, x.data, x[0], x.detach(),
                   x.to(torch.float64), *x.max(1), *x.split(1, 1), *x, torch.nn.functional.relu(x),
                   torch.nn.Linear(2, 2)(x), torch.nn.Parameter(x), x.as_subclass(torch.Tensor), torch.zeros_like(x)]
        return results, kinds(results), x.add_(1) is x, x.max(1).indices, x.shape, x.tolist(), torch.is_tensor(x)

    agree(program)


def test_gradients_pass_through_a_subclass():
    agree_with_gradients(lambda torch, x: x.as_subclass(type("Tagged", (torch.Tensor,), {})).sin().t().mul_(2), (2, 3))


def test_parameters_and_opted_out_subclasses_give_plain_tensors():
    def program(torch):
        quiet = type("Quiet", (torch.Tensor,), {"__torch_function__": torch._C._disabled_torch_function_impl})
        made = torch.Tensor._make_subclass(quiet, torch.ones(2), True)
        special = type("Special", (torch.nn.Parameter,), {})(torch.ones(2))
        return made, made.is_leaf, kinds([made, made * 2, special * 2])

    agree(program)


def test_a_subclass_sees_calls():
    def program(torch):
        seen = []

        class Logged(torch.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append((torch.overrides.resolve_name(func), torch.overrides.is_tensor_method_or_property(func),
                             len(types), len(args), sorted(kwargs or ())))
                return super().__torch_function__(func, types, args, kwargs)

        x = torch.ones(2, 2).as_subclass(Logged)
        results = [torch.sum(x, dim=0), x.exp(), x.T, torch.stack([x, x])]
        for context in (torch._C.DisableTorchFunctionSubclass, torch._C.DisableTorchFunction):
            with context():
                results.append(x.sin())
        return kinds(results), list(seen)

    agree(program)


def duck(torch):
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return NotImplemented if func is torch.sin else (len(types), len(args), sorted(kwargs or ()))

    return Duck()


def test_tensor_like_objects_and_overridable_functions():
    def program(torch):
        overrides, item, x = submodule(torch, "overrides"), duck(torch), torch.ones(1)
        wrapped = overrides.wrap_torch_function(lambda first, second=0: (first,))(lambda first, second=0: "plain")
        return (torch.add(x, item, alpha=2), x * item, torch.cat([x, item]), wrapped(item, second=1), wrapped(x),
                overrides.handle_torch_function(wrapped, (item,), 1, 2),
                [(overrides.is_tensor_like(one), overrides.has_torch_function((one,)),
                  overrides.has_torch_function_unary(one), overrides.has_torch_function_variadic(x, one))
                 for one in (item, x, 1, torch.nn.Parameter(x))])

    agree(program)
    fail_alike(lambda torch: torch.sin(duck(torch)), "returned NotImplemented for")


def test_unrelated_subclasses_do_not_mix():
    fail_alike(lambda torch: torch.add(*(type(name, (torch.Tensor,), {})([1.0]) for name in "AB")))


def test_modes_nest():
    def program(torch):
        seen = []

        class Noting(torch.overrides.TorchFunctionMode):
            def __init__(self, label):
                super().__init__()
                self.label = label

            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.append((self.label, func.__name__))
                return func(*args, **(kwargs or {}))

        with Noting("outer"), torch.overrides.BaseTorchFunctionMode(), Noting("inner"):
            result = torch.ones(2).exp()
        return result, seen

    agree(program)


def test_nothing_is_installed_until_it_is_needed():
    script = """
import torchshim as torch
from torchshim._tensor.interception import LAYERS
class Special(torch.nn.Parameter): pass
with torch.autocast("cpu", enabled=False):
    torch.nn.LazyLinear(2)(Special(torch.ones(2)))
assert not LAYERS
class Duck:
    __torch_function__ = classmethod(lambda cls, func, types, args, kwargs=None: func.__name__)
assert torch.exp(Duck()) == "exp" and len(LAYERS) == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_class_that_overrides_does_not_slow_the_calls_of_other_tensors(monkeypatch):
    special = torchshim.ones(2).as_subclass(type("Special", (torchshim.Tensor,), {}))
    x, weight, searched = torchshim.ones(2, 2), torchshim.nn.Parameter(torchshim.ones(2)), []
    monkeypatch.setattr("torchshim._tensor.overrides.overriding",
                        lambda items: searched.append(items) or overriding(items))
    result = torchshim.cat([x[..., :1], (x * weight).to(dtype=torchshim.float32)], dim=1)
    assert not searched and result.shape == (2, 3)
    assert kinds([torchshim.cat((weight, special)), torchshim.add(x, other=special)]) == ["Special"] * 2
