"""Indexing by a 0-d tensor that differs between the examples of `vmap`."""

from testing.oracle import agree_with_gradients


def test_a_mapped_index_needs_no_loop():
    def function(torch, table):
        calls = []

        def pick(row, column):
            calls.append(row)
            return table[row], table[1:, None, column], table[row, ..., -1 - column], table[0, row][column]

        results = torch.vmap(pick)(torch.tensor([2, 0, 2]), torch.tensor([1, -1, 0], dtype=torch.int32))
        assert len(calls) == 1
        return results

    agree_with_gradients(function, (3, 4, 5))
