"""`torch.export` gives programs that compute what PyTorch's do, also after a trip through a file."""

import io
import math

import pytest
import torch as pytorch

import torchshim
from testing.interop.comparing import built, module_of
from testing.oracle import agree, fail_alike, submodule
from torchshim.export import Dim, dims, export, load, save
from torchshim.interop import SizeDependence


def reloaded(torch, program, **options):
    file = io.BytesIO()
    submodule(torch, "export").save(program, file, **options)
    return submodule(torch, "export").load(io.BytesIO(file.getvalue()))


def scorer(t):
    def forward(self, ids, extra, *, scale):
        hidden = self.norm(self.table(ids).mean(1) + extra["bias"] + self.shift) * scale
        return {"scores": self.head(hidden), "best": (hidden.argmax(1), None)}

    model = module_of(t, forward, table=t.nn.Embedding(9, 4), norm=t.nn.BatchNorm1d(4), head=t.nn.Linear(4, 9),
                      shift=t.nn.Buffer(t.randn(4), persistent=False))
    model.head.weight = model.table.weight
    return model


def inputs(t, batch, length=3):
    return t.randint(9, (batch, length)), {"bias": t.randn(batch, 4)}


@pytest.mark.parametrize("saved", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_module_trains_at_other_batch_sizes(saved):
    def program(torch):
        batch = torch.export.Dim("batch", min=2)
        made = torch.export.export(scorer(torch), inputs(torch, 4), {"scale": 2.0},
                                   dynamic_shapes={"ids": {0: batch}, "extra": {"bias": (batch, None)}, "scale": None})
        module = (reloaded(torch, made) if saved else made).module()
        result = module(*inputs(torch, 11), scale=2.0)
        result["scores"].square().mean().backward()
        state = module.state_dict(keep_vars=True)
        return result, {name: state[name] for name in sorted(state)}, state["norm.weight"].grad

    agree(program)


def test_file_keeps_the_program_its_tensors_and_extra_files(tmp_path):
    model, (ids, extra), found = built(scorer).eval(), inputs(torchshim, 2), {}
    save(export(model, (ids, extra), {"scale": 3}), tmp_path / "model", extra_files={"note": "text"})
    program = load(tmp_path / "model", extra_files=found)
    module = program.module()
    torchshim.testing.assert_close(module(ids, extra, scale=3), model(ids, extra, scale=3))
    assert found == {"note": "text"} and "stablehlo" in str(program) and program.example_inputs[1] == {"scale": 3}
    assert module.head.weight is module.table.weight and "shift" in dict(program.named_buffers())
    with pytest.raises(IndexError, match="12"):
        module(ids * 0 + 12, extra, scale=3)
    with pytest.raises(AssertionError, match="was 3 when"):
        module(ids, extra, scale=4)


def test_inputs_are_written_to_and_draws_follow_the_seed():
    model = module_of(torchshim, lambda _, x: torchshim.nn.functional.dropout(x.add_(1)))
    module, x, results = export(model, (torchshim.zeros(200),)).module(), torchshim.zeros(200), []
    for seed in (0, 0, 1):
        torchshim.manual_seed(seed)
        results.append((module(x) > 0).tolist())
    assert results[0] == results[1] != results[2] and 60 < sum(results[0]) < 140 and x.tolist() == [3] * 200


def test_derived_and_automatic_sizes():
    (half,) = dims("half", max=40)
    model = module_of(torchshim, lambda _, x, y: (x[1::2] * y).squeeze() @ torchshim.ones(3))
    program = export(model, (torchshim.ones(9, 3), torchshim.ones(4, 3)),
                     dynamic_shapes=({0: 2 * half + 1, 1: Dim.AUTO}, [half, Dim.AUTO]))
    x, y = torchshim.randn(41, 3), torchshim.randn(20, 3)
    torchshim.testing.assert_close(program.module()(x, y), model(x, y))
    assert program.range_constraints == {"half": (2, 40)}
    for rows, others in ((3, 1), (83, 41), (8, 4), (9, 5)):
        with pytest.raises(AssertionError, match=r"\[2\*half \+ 1, 3\], \[half, 3\], 2 <= half <= 40"):
            program.module()(torchshim.ones(rows, 3), torchshim.ones(others, 3))


def test_automatic_size_stays_dynamic_where_it_can():
    layer = torchshim.nn.Linear(3, 2)
    module = export(layer, (torchshim.ones(4, 3),), dynamic_shapes=([Dim.AUTO, Dim.STATIC],)).module()
    torchshim.testing.assert_close(module(torchshim.ones(1, 3)), layer(torchshim.ones(1, 3)))


def test_branch_on_a_dynamic_size_is_refused():
    model = module_of(torchshim, lambda _, x: x + (len(x) > 20) * torchshim.compiler.is_exporting())
    with pytest.raises(SizeDependence, match="something else"):
        export(model, (torchshim.ones(4),), dynamic_shapes=({0: Dim.DYNAMIC},))


def tripled(size):
    return 3 * size


def test_branch_on_a_derived_shape_is_refused():
    def forward(_, x):
        rows = x.repeat(2, 1).flatten()
        half = rows.size(dim=0) // 2
        if x.ndim == 2 and (
                half + x.shape[-1] == 603):
            return x
        return -x

    with pytest.raises(SizeDependence, match="something else at [a-z_0-9]+=200 "):
        export(module_of(torchshim, forward), (torchshim.ones(4, 3),), dynamic_shapes=({0: Dim.DYNAMIC},))


def test_tests_of_a_size_that_change_no_op_are_let_pass_and_run_once():
    seen = []

    def forward(_, x):
        before = len(seen)
        if seen.append(len(x)) is None and 3 * len(x) == 300:
            seen[-1] = "met"
        assert len(seen) == before + 1
        return x + 1

    module = export(module_of(torchshim, forward), (torchshim.ones(4),), dynamic_shapes=({0: Dim.DYNAMIC},)).module()
    assert module(torchshim.ones(100)).tolist() == [2] * 100 and "met" in seen and len(seen) < 24


@pytest.mark.parametrize("test", [
    lambda _, size: size == 100, lambda _, size: size in {30, 40}, lambda _, size: size % 50 == 0,
    lambda _, size: 10 < size < 20, lambda self, size: size == self.special, lambda _, size: 3 * size == 300,
    lambda _, size: size // 10 == 50, lambda _, size: (size + 3) % 50 == 27, lambda _, size: size * size == 10_000,
    lambda _, size: 1000 < 7 * size < 1010, lambda _, size: not size - 333, lambda _, size: size / 8 == 12.5,
    lambda self, size: size == 2 * self.special + 1, lambda _, size: (2 * size, 3) == (246, 3),
    lambda _, size: tripled(size) in (300, 600), lambda _, size: size == 50_000, lambda _, size: size > 10_000,
    lambda _, size: min(size, 9000) != size, lambda _, size: math.isqrt(size) == 30])
def test_branch_that_singles_out_a_size_is_refused(test):
    model = module_of(torchshim, lambda self, x: x + 1 if test(self, len(x)) else x - 1)
    model.special = 77
    with pytest.raises(SizeDependence, match="something else"):
        export(model, (torchshim.ones(4),), dynamic_shapes=({0: Dim.DYNAMIC},))


@pytest.mark.parametrize("mistake", [
    lambda t, m, x: t.export.export(t.sin, (x,)), lambda t, m, x: t.export.export(m, x),
    lambda t, m, x: t.export.export(m, (x,), dynamic_shapes={"x": None}),
    lambda t, m, x: t.export.export(m, (x,), dynamic_shapes=({1: t.export.Dim("n")},)),
    lambda t, m, x: t.export.export(m, (x,), dynamic_shapes=({0: t.export.Dim("n", min=5)},)),
    lambda t, m, x: t.export.export(m, (x,)).module()(x[1:]), lambda t, m, x: t.export.export(m, (x,)).module()(x, x),
    lambda t, m, x: t.export.export(m, (x,)).module().eval(), lambda t, m, x: t.export.export(m, (x,))(x),
    lambda t, m, x: t.export.Dim("a b")])
def test_mistakes_raise_as_in_pytorch(mistake):
    fail_alike(lambda torch: mistake(torch, torch.nn.Linear(2, 2), torch.ones(3, 2)))


def test_other_files_are_refused_by_name(tmp_path):
    pytorch.export.save(pytorch.export.export(pytorch.nn.Linear(2, 2), (pytorch.ones(2),)), tmp_path / "theirs.pt2")
    torchshim.save({}, tmp_path / "weights.pt")
    for name in ("theirs.pt2", "weights.pt"):
        with pytest.raises(RuntimeError, match="PyTorch's .pt2 files"):
            load(tmp_path / name)
