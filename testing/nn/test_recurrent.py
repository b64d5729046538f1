"""Recurrent layers, their cells and packed sequences."""

import pytest
import torch as pytorch

from testing.nn.layer_runs import layer_agrees
from testing.oracle import agree, fail_alike

NETWORKS = {
    "lstm": lambda nn: nn.LSTM(3, 4, 2, batch_first=True),
    "projected": lambda nn: nn.LSTM(3, 4, bidirectional=True, proj_size=2),
    "gru": lambda nn: nn.GRU(3, 4, bidirectional=True),
    "unbiased gru": lambda nn: nn.GRU(3, 4, bias=False),
    "tanh": lambda nn: nn.RNN(3, 4, 2, dropout=0.5).eval(),
    "relu": lambda nn: nn.RNN(3, 4, 1, "relu", False),
}


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name", NETWORKS)
def test_network_on_a_padded_batch(name):
    layer_agrees(NETWORKS[name], (5, 2, 3))


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name, states", [("projected", [(2, 3, 2), (2, 3, 4)]), ("gru", [(2, 3, 4)])])
def test_network_on_an_unsorted_packed_batch_with_a_state(name, states):
    def call(torch, layer, steps, *state):
        rnn = torch.nn.utils.rnn
        packed = rnn.pack_padded_sequence(steps, torch.tensor([2, 4, 1]), enforce_sorted=False)
        output, final = layer(packed, state if len(state) > 1 else state[0])
        return output, final, rnn.pad_packed_sequence(output, True, -1.0, total_length=6)

    layer_agrees(NETWORKS[name], (5, 3, 3), *states, call=call)


def test_unbatched_input_and_single_step():
    layer_agrees(NETWORKS["lstm"], (1, 3), (2, 4), (2, 4), call=lambda _, layer, steps, *state: layer(steps, state))


@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_second_derivative(name):
    def call(torch, layer, steps):
        return torch.autograd.grad(layer(steps)[0].square().sum(), steps, create_graph=True)

    layer_agrees(NETWORKS[name], (3, 2, 3), call=call)


def test_dropout_acts_between_layers_only_in_training():
    def program(torch):
        layer, steps = torch.nn.GRU(3, 8, 2, dropout=0.5), torch.randn(4, 2, 3)
        (first, state), (second, other) = layer(steps), layer(steps)
        return torch.equal(first, second), bool((first == 0).any()), state[0], other[0], layer.eval()(steps)

    agree(program)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("build", [lambda nn: nn.LSTMCell(3, 4), lambda nn: nn.GRUCell(3, 4),
                                   lambda nn: nn.RNNCell(3, 4), lambda nn: nn.RNNCell(3, 4, False, "relu")])
def test_cell(build):
    layer_agrees(build, (2, 3), call=lambda _, cell, step: (cell(step, cell(step)), cell(step[0], cell(step[1]))))


def test_networks_and_cells_as_functions():
    def program(torch):
        steps, state, results = torch.randn(2, 2, 3), torch.randn(1, 2, 4), []
        for network, cell, gates in ((torch.lstm, torch.lstm_cell, 4), (torch.gru, torch.gru_cell, 3),
                                     (torch.rnn_tanh, torch.rnn_tanh_cell, 1),
                                     (torch.rnn_relu, torch.rnn_relu_cell, 1)):
            weights = [torch.randn(gates * 4, 3), torch.randn(gates * 4, 4)]
            whole, one = ((state, state), (state[0], state[0])) if gates == 4 else (state, state[0])
            shared = (whole, weights, False, 1, 0.0, False, False)
            results += [network(steps, *shared, True), cell(steps[0], one, *weights),
                        network(steps.view(4, 3)[:3], torch.tensor([2, 1]), *shared)]
        return results

    agree(program)


def test_weights_replaced_after_construction_are_used():
    def program(torch):
        layer = torch.nn.LSTM(3, 4).double()
        layer.weight_hh_l0 = torch.nn.Parameter(torch.ones(16, 4, dtype=torch.float64))
        layer.flatten_parameters()
        bases = isinstance(layer, torch.nn.RNNBase), isinstance(torch.nn.GRUCell(1, 1), torch.nn.RNNCellBase)
        return layer(torch.randn(2, 1, 3).double()), layer.all_weights, bases

    agree(program)


def test_a_model_saved_whole_by_pytorch_runs(tmp_path):
    layers = [pytorch.nn.LSTM(3, 4, 2), pytorch.nn.TransformerEncoderLayer(4, 2, 8).eval()]
    pytorch.save(layers, tmp_path / "layers.pt")

    def program(torch):
        lstm, encoder = torch.load(tmp_path / "layers.pt", weights_only=False)
        return encoder(lstm(torch.randn(2, 1, 3))[0])

    agree(program)


def test_lists_of_sequences():
    def program(torch):
        rnn = torch.nn.utils.rnn
        items = [torch.randn(length, 2, requires_grad=True) for length in (2, 4, 1, 2)]
        packed, padded = rnn.pack_sequence(items, enforce_sorted=False), rnn.pad_sequence(items, True, 7.0, "left")
        (packed.data.square().sum() + padded.sum()).backward()
        return (packed, padded, padded.is_contiguous(), [item.grad for item in items], rnn.unpack_sequence(packed),
                rnn.unpad_sequence(rnn.pad_sequence(items), torch.tensor([2, 4, 1, 2])), packed.double(),
                packed.to("cpu") is packed, packed.cpu().is_cuda, rnn.invert_permutation(torch.tensor([2, 0, 1])),
                rnn.PackedSequence(packed.data, packed.batch_sizes, packed.sorted_indices),
                rnn.pad_sequence([torch.tensor([1, 2]), torch.tensor([3])], padding_value=-100))

    agree(program)


@pytest.mark.parametrize("program", [
    lambda torch: torch.nn.LSTM(3, 4)(torch.ones(2, 2, 5)),
    lambda torch: torch.nn.LSTM(3, 4)(torch.ones(0, 2, 3)),
    lambda torch: torch.nn.LSTM(3, 4)(torch.ones(2, 2, 3), torch.ones(2, 2, 4)),
    lambda torch: torch.nn.GRU(3, 4)(torch.ones(2, 2, 3), torch.ones(1, 3, 4)),
    lambda torch: torch.nn.GRU(3, 4)(torch.ones(2, 3), torch.ones(1, 1, 4)),
    lambda torch: torch.nn.GRU(3, 4)(torch.ones(3)),
    lambda torch: torch.nn.GRU(3, 4, proj_size=2),
    lambda torch: torch.nn.RNN(3, 4, dropout=2),
    lambda torch: torch.nn.GRUCell(3, 4)(torch.ones(2, 3), torch.ones(1, 4)),
    lambda torch: torch.nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2), [1, 2]),
    lambda torch: torch.nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2), [2, 0]),
    lambda torch: torch.nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2), [2]),
    lambda torch: torch.nn.utils.rnn.pad_sequence([torch.ones(3, 2), torch.ones(3, 4)]),
])
def test_bad_input(program):
    fail_alike(program)
