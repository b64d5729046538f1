"""A scripted module shares its tensors with the original, and nothing else."""
# pylint: disable=missing-function-docstring

import torchshim
from testing.oracle import agree


def network(torch):
    return torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.LeakyReLU(0.5))


def test_each_has_its_own_training_mode():
    def program(torch):
        model, data = network(torch), torch.randn(5, 3)
        scripted = torch.jit.script(model.eval())
        model.train()
        outputs = [scripted(data), model(data), scripted(data)]
        model.eval()
        scripted.train()
        return outputs, scripted(data), [item.training for item in (*model.modules(), *scripted.modules())]

    agree(program)


def test_tensors_are_shared_and_attributes_are_not():
    def program(torch):
        model, data = network(torch), torch.randn(5, 3)
        scripted = torch.jit.script(model)
        scripted(data).square().sum().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
        model[2].negative_slope = 3.0
        model[0].bias = torch.nn.Parameter(torch.zeros(4))
        return scripted(data), model.state_dict(), scripted.state_dict(), torch.jit.script(scripted) is scripted

    agree(program)


def test_a_recurrent_layer_follows_the_originals_weights():
    layer, data = torchshim.nn.GRU(2, 3), torchshim.randn(4, 1, 2)
    scripted = torchshim.jit.script(layer)
    layer.weight_hh_l0.data.mul_(2)
    torchshim.testing.assert_close(scripted(data), layer(data))


def test_hooks_that_are_added_later_stay_with_the_original():
    model, calls = network(torchshim), []
    model.register_forward_hook(lambda module, *_: calls.append(module))
    scripted = torchshim.jit.script(model)
    model.register_forward_hook(lambda *_: calls.append("later"))
    scripted(torchshim.ones(2, 3))
    assert calls == [scripted]
