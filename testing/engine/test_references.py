"""Memory is reused only where nobody else holds it, however this version of Python counts references."""

import types

import numpy as np
import pytest

import torchshim
from torchshim._engine.backends.registry import HOST
from torchshim._engine.ir import references
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.values import CPU, Value, spec_of
from torchshim._engine.runtime import policy

ROUNDS = 200  # enough for Python to specialise the code that counts


def test_one_more_holder_is_seen():
    for _ in range(ROUNDS):
        owner, items = types.SimpleNamespace(part=object()), [object(), object()]
        assert (references.attribute_is_shared(owner, "part"), references.item_is_shared(items, 0)) == (False, False)
        part, item = owner.part, items[0]
        assert (references.attribute_is_shared(owner, "part"), references.item_is_shared(items, 0)) == (True, True)
        assert list(references.unshared(items)) == items[1:]
        del part, item


def test_an_input_is_abandoned_when_its_last_holder_lets_go():
    graph, held = Graph(HOST), [Value(spec_of((size,), np.dtype(np.uint8), CPU), None) for size in (1, 10)]
    graph.inputs = dict.fromkeys(held, -1)
    for expected in (0, 10):
        assert {graph.abandoned_bytes() for _ in range(ROUNDS)} == {expected}
        held.pop()
    assert graph.abandoned_bytes() == 11


@pytest.mark.parametrize("held", [False, True])
def test_a_buffer_is_donated_only_if_nobody_holds_it(held):
    with policy.using_executor("compile"):
        x, places = torchshim.zeros(1 << 16), []
        for step in range(1, 6):
            x.add_(1)
            assert x.sum().item() == step << 16
            places.append(x._storage.value.data.unsafe_buffer_pointer())
        kept = [x._storage.value.data] * held
        x.add_(1)
        assert x.sum().item() == 6 << 16
    assert (x._storage.value.data.unsafe_buffer_pointer() != places[-1]) == held
    assert all((np.asarray(array) == 5).all() for array in kept)


def test_a_storage_stays_shared_for_as_long_as_one_view_is_held():
    x = torchshim.zeros(4)
    copy, view = x.clone(), x.numpy()[1:]
    for step in range(1, ROUNDS):
        x.add_(1)
        view[0] += 1
        assert x.tolist() == [step, 2 * step, step, step]
    assert copy.tolist() == [0] * 4
