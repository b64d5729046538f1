"""Forward, backward and registration hooks of modules."""

import contextlib

import pytest

from testing.oracle import agree, fail_alike, submodule


def mixer(torch):
    """A module with two results, and an argument that is no tensor."""
    class Mixer(torch.nn.Linear):
        """Mixes two inputs."""

        def forward(self, input, factor=1, other=0):
            return super().forward(input) * factor + other, input.sum(), "text"

    return Mixer(2, 2)


def test_forward_hooks_run_in_order_and_replace_values():
    def program(torch):
        layer, log, everywhere = mixer(torch), [], submodule(torch, "nn.modules.module")
        with contextlib.ExitStack() as stack:
            for handle in (
                    layer.register_forward_pre_hook(lambda _, args: args[0] + 1),
                    layer.register_forward_pre_hook(lambda _, args, kwargs: ((args[0] * 2,), {**kwargs, "other": 5}),
                                                    prepend=True, with_kwargs=True),
                    layer.register_forward_hook(lambda _, args, result: result[0] - args[0]),
                    layer.register_forward_hook(lambda _, *rest: log.append(rest), prepend=True, with_kwargs=True),
                    everywhere.register_module_forward_pre_hook(lambda _, args: log.append(args)),
                    everywhere.register_module_forward_hook(lambda _, *rest: log.append(rest), with_kwargs=True)):
                stack.enter_context(handle)
            hooked = layer(torch.ones(2), factor=3)
        return hooked, layer(torch.ones(2)), log

    agree(program)


def test_always_called_hooks_see_a_failure():
    def program(torch):
        layer, log = mixer(torch), []
        layer.register_forward_hook(lambda _, args, result: log.append("plain"))
        layer.register_forward_hook(lambda _, args, result: log.append(result), always_call=True)
        with pytest.raises(RuntimeError):
            layer(torch.ones(5))
        return log

    agree(program)


@pytest.mark.parametrize("needs_grad", [True, False])
def test_full_backward_hooks_see_and_replace_gradients(needs_grad):
    def program(torch):
        layer, log, everywhere = mixer(torch), [], submodule(torch, "nn.modules.module")
        first, second = (torch.randn(2, requires_grad=needs_grad) for _ in range(2))
        layer.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 2, *grads[1:]))
        layer.register_full_backward_hook(lambda _, *grads: log.append(grads))
        layer.register_full_backward_hook(lambda _, grads, __: (-grads[0], *grads[1:]) if needs_grad else None, True)
        with (everywhere.register_module_full_backward_hook(lambda _, *grads: log.append(grads)),
              everywhere.register_module_full_backward_pre_hook(lambda _, grads: log.append(grads))):
            for _ in range(2):
                mixed, total, _ = layer(first, 3, second)
                (mixed.square().sum() + total).backward()
        return log, first.grad, second.grad, layer.weight.grad

    agree(program)


def test_deprecated_backward_hooks_see_the_last_operation():
    def program(torch):
        layer, log, input = torch.nn.Tanh(), [], torch.randn(3, requires_grad=True)
        layer.register_backward_hook(lambda _, grad_input, __: (grad_input[0] * 2,))
        with submodule(torch, "nn.modules.module").register_module_backward_hook(lambda _, *grads: log.append(grads)):
            layer(input).sum().backward()
        return log, input.grad

    with pytest.MonkeyPatch.context() as patch:  # PyTorch remembers the kind of global hook for good
        patch.setattr("torch.nn.modules.module._global_is_full_backward_hook", None)
        agree(program)


def test_registration_hooks_replace_members():
    def program(torch):
        everywhere = submodule(torch, "nn.modules.module")
        with (everywhere.register_module_parameter_registration_hook(lambda _, __, item: torch.nn.Parameter(item + 1)),
              everywhere.register_module_buffer_registration_hook(lambda _, __, item: item + 2),
              everywhere.register_module_module_registration_hook(
                  lambda _, name, item: torch.nn.Tanh() if name == "1" else None)):
            model = torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.ReLU())
        return model.state_dict(), repr(model)

    agree(program)


@pytest.mark.parametrize("misuse", [
    lambda layer: layer.register_forward_pre_hook(lambda *_: 1, with_kwargs=True),
    lambda layer: layer.register_full_backward_hook(lambda *_: (None, None)),
    lambda layer: layer.register_full_backward_pre_hook(lambda *_: ()),
    lambda layer: [layer.register_full_backward_hook(print), layer.register_backward_hook(print)]])
def test_misuse(misuse):
    def program(torch):
        layer = mixer(torch)
        misuse(layer)
        layer(torch.ones(2, requires_grad=True))[0].sum().backward()

    fail_alike(program)
