"""Reading and writing through `tensor[index]`."""

import numpy as np
import pytest

from testing.oracle import agree, agree_with_gradients, fail_alike

SHAPE = (3, 4, 5)


class _Spelling:
    """Turns subscript syntax into the index itself."""

    def __getitem__(self, index):
        return index


at = _Spelling()

BASIC = {
    "integers": lambda T: at[1, -2],
    "empty tuple": lambda T: (),
    "steps": lambda T: at[::2, 1:100:2, -3:],
    "empty slice": lambda T: at[2:1, 9:],
    "new axes": lambda T: at[None, 1, None, ..., None],
    "ellipsis for nothing": lambda T: at[0, ..., 1, 2],
    "tensor bounds": lambda T: at[T(1):, :T([3]):T(2)],
    "numpy integers": lambda T: at[np.int32(1), np.int64(1):],
    "0-d tensor": lambda T: at[T(-1), :, T(2)],
}
ADVANCED = {
    "list": lambda T: [2, 0],
    "nested list": lambda T: at[:, [[0, 1], [3, -2]]],
    "empty list": lambda T: at[:, []],
    "range": lambda T: at[range(3), range(1, 4)],
    "tuple inside": lambda T: at[(0, 2), 1:],
    "array": lambda T: np.array([[2], [0]]),
    "narrow array": lambda T: at[:, np.array([1, 3], np.int16)],
    "int32": lambda T: T([1, -1]).int(),
    "neighbours": lambda T: at[:, T([[0], [3]]), T([1, 2, 4])],
    "apart": lambda T: at[T([0, 2]), :, T([1, -1])],
    "apart by an integer": lambda T: at[[0, 2], 1, [1, 4]],
    "integer then list": lambda T: at[0, :, [1, 4]],
    "apart by a new axis": lambda T: at[:, [0, 2], None, [1, 4]],
    "after an ellipsis": lambda T: at[..., [4, 0]],
    "with tensor bounds": lambda T: at[T(1):, [0, 1], :T(2)],
    "list of lists": lambda T: [[0, 1], [2, 3]],
    "full mask": lambda T: T(np.arange(60).reshape(SHAPE) % 7 == 0),
    "leading mask": lambda T: T(np.arange(12).reshape(3, 4) % 5 == 0),
    "trailing mask": lambda T: at[..., T(np.arange(20).reshape(4, 5) % 6 == 0)],
    "mask and list": lambda T: at[T([True, False, True]), 1:, [0, 3]],
    "two masks": lambda T: at[[True, False, True], np.array([False, True, True, False])],
    "false mask": lambda T: T([False] * 3),
    "true": lambda T: at[1, True],
    "false": lambda T: False,
    "0-d mask": lambda T: at[T(True), [0, 1]],
}
REFUSED = {
    "integer out of range": lambda T: at[0, 4],
    "list out of range": lambda T: [0, 3],
    "below range": lambda T: at[:, :, T([-6])],
    "computed out of range": lambda T: T([1, 2]) * 2,
    "huge": lambda T: T([2 ** 32]),
    "too many": lambda T: at[0, 0, 0, 0],
    "too many with a mask": lambda T: at[0, 0, T([[True]])],
    "negative step": lambda T: at[::-1],
    "zero step": lambda T: at[::0],
    "float": lambda T: 1.0,
    "float bound": lambda T: at[1.0:],
    "float tensor": lambda T: T([1.0]),
    "short tensor": lambda T: T([1]).short(),
    "no broadcast": lambda T: at[[0, 1], [0, 1, 2]],
    "wrong mask": lambda T: T([True, False]),
    "wrong inner mask": lambda T: at[:, T([[True] * 4] * 4)],
    "into nothing": lambda T: at[:, 0:0, :, 0],
    "dictionary": lambda T: {},
}


@pytest.mark.parametrize("name", BASIC)
def test_basic_index_gives_the_same_view(name):
    def program(torch):
        base = torch.randn(SHAPE)
        view = base[BASIC[name](torch.tensor)]
        view.mul_(2)
        return base, view, view.stride(), view.storage_offset()

    agree(program)


@pytest.mark.parametrize("name", [*BASIC, *ADVANCED])
def test_reading_and_writing_agree_with_their_gradients(name):
    def program(torch, base, scale):
        index = {**BASIC, **ADVANCED}[name](torch.tensor)
        read, written, filled, added = base[index], base.clone(), base.clone(), base.clone()
        written[index] = torch.randn(read.shape) * scale
        filled[index] = 7
        added[index] += scale
        return read * scale, written, filled, added

    agree_with_gradients(program, SHAPE, ())


@pytest.mark.usefixtures("executor")
def test_repeated_places_keep_the_last_value_or_add_up():
    def program(torch, base, values):
        rows, written = torch.tensor([2, 0, -1]), base.clone()
        written[rows, 1:] = values
        return written, base[rows], torch.index_put(base[:, 1:], (rows,), values, True)

    agree_with_gradients(program, (3, 4), (3, 3))


@pytest.mark.parametrize("name", REFUSED)
def test_bad_index_is_refused(name):
    fail_alike(lambda torch: torch.zeros(SHAPE)[REFUSED[name](torch.tensor)])

    def write(torch):
        base = torch.zeros(SHAPE)
        base[REFUSED[name](torch.tensor)] = 1
        return base

    fail_alike(write)


ASSIGNMENTS = {
    "broadcast row": lambda torch: (at[[0, 2]], torch.arange(4.0)),
    "leading ones": lambda torch: (at[[0, 2]], torch.ones(1, 1, 2, 4)),
    "other dtype into a slice": lambda torch: (at[1:], torch.arange(4)),
    "other dtype under a mask": lambda torch: (torch.tensor([True, False, True]), torch.tensor(2)),
    "byte mask": lambda torch: (torch.tensor([1, 0, 1]).byte(), torch.ones(2, 4)),
    "one element under a mask": lambda torch: (torch.tensor([True, False, True]), torch.tensor([[5.0]])),
    "vector under a mask": lambda torch: (torch.arange(12).view(3, 4) > 8, torch.arange(3.0)),
    "bool": lambda torch: (at[0], True),
    "numpy scalar": lambda torch: (at[:, [1]], np.float64(0.5)),
    "nothing selected": lambda torch: (False, torch.ones(4)),
}
BAD_ASSIGNMENTS = {
    "list": lambda torch: (0, [1.0] * 4),
    "too short": lambda torch: (0, torch.ones(3)),
    "too many rows": lambda torch: ([0, 1], torch.ones(3, 4)),
    "wrong count under a mask": lambda torch: (torch.arange(12).view(3, 4) > 8, torch.ones(2)),
    "other dtype at a list": lambda torch: ([0, 1], torch.arange(4)),
    "0-d of another dtype at a list": lambda torch: ([0, 2], torch.tensor(2)),
    "complex number": lambda torch: (0, 1j),
}


def _assign(torch, case):
    base = torch.zeros(3, 4)
    index, value = case(torch)
    base[index] = value
    return base


@pytest.mark.parametrize("name", ASSIGNMENTS)
def test_values_are_broadcast_and_cast(name):
    agree(lambda torch: _assign(torch, ASSIGNMENTS[name]))


@pytest.mark.parametrize("name", BAD_ASSIGNMENTS)
def test_bad_value_is_refused(name):
    fail_alike(lambda torch: _assign(torch, BAD_ASSIGNMENTS[name]))


def test_scalars_and_empty_tensors_take_indices():
    def program(torch):
        scalar, written, yes = torch.tensor(2.0), torch.tensor(1.0), torch.tensor(True)
        written[written > 0] = 3
        return (scalar[...], scalar[None], scalar[()], scalar[yes], written, torch.zeros(0, 3)[:, [2]],
                torch.zeros(0, 3)[[]], torch.zeros(2, 3)[[], [9]],
                torch.zeros(2).index_put_((yes,), scalar))

    agree(program)
    fail_alike(lambda torch: torch.tensor(1.0)[0])
    fail_alike(lambda torch: torch.zeros(0, 3)[[0]])


def test_deleting_an_element_is_refused():
    def program(torch):
        base = torch.zeros(2)
        del base[0]

    fail_alike(program)
