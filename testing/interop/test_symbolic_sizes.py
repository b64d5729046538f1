"""`jax.export` of `apply` gives one program for all sizes, or says why there is none."""

import jax
import numpy as np
import pytest
import torch as pytorch
from jax import export

from testing.interop.comparing import assert_close, built, integers, module_of, normal, on_pytorch
from testing.processes import run_script
from torchshim.interop import SizeDependence, as_jax

PLATFORMS = ("cpu", "cuda", "tpu")


def classifier(t):
    return t.nn.Sequential(t.nn.Conv2d(3, 4, 3, 2, 1, bias=False), t.nn.BatchNorm2d(4), t.nn.GELU(), t.nn.MaxPool2d(2),
                           t.nn.AdaptiveAvgPool2d(1), t.nn.Flatten(), t.nn.Linear(4, 5))


def recurrent(t):
    return module_of(t, lambda self, x: self.rnn(x)[0], rnn=t.nn.GRU(4, 3, batch_first=True))


def language_model(t):
    def forward(self, ids):
        x = self.table(ids) + self.places(t.arange(ids.shape[1])) + self.waves[:ids.shape[1]]
        q, k, v = (part.unflatten(2, (2, 4)).transpose(1, 2) for part in self.mix(x).split(8, 2))
        x = t.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return x[:, -1] / len(ids) + x.mean(1) * ids.shape[1] ** -0.5

    return module_of(t, forward, table=t.nn.Embedding(9, 8), places=t.nn.Embedding(2000, 8), mix=t.nn.Linear(8, 24),
                     waves=t.nn.Buffer(t.randn(2000, 8), persistent=False))


def exported(function, shape, dtype=np.float32, constraints=()):
    return export.export(jax.jit(function), platforms=PLATFORMS)(
        jax.ShapeDtypeStruct(export.symbolic_shape(shape, constraints=constraints), dtype))


def forward_of(model):
    apply, params, buffers = as_jax(model)
    return lambda x: apply(params, buffers, x)[0]


def test_symbolic_batch_runs_in_a_process_with_jax_alone(tmp_path):
    (tmp_path / "model").write_bytes(exported(forward_of(built(classifier).eval()), "b, 3, 16, 16").serialize())
    inputs = {str(size): normal(size, 3, 16, 16) for size in (1, 300)}
    np.savez(tmp_path / "inputs", **inputs)
    run_script(tmp_path, """
        import pathlib, sys
        sys.modules["torch"] = sys.modules["torchshim"] = None
        import jax.export, numpy as np
        folder = pathlib.Path(__file__).parent
        model = jax.export.deserialize(bytearray((folder / "model").read_bytes()))
        np.savez(folder / "outputs", **{name: model.call(x) for name, x in np.load(folder / "inputs.npz").items()})
    """, aliased=False)
    theirs = built(classifier, pytorch).eval()
    assert_close(dict(np.load(tmp_path / "outputs.npz")),
                 {name: theirs(pytorch.tensor(x)) for name, x in inputs.items()})


@pytest.mark.thorough
def test_symbolic_batch_and_length():
    function, theirs = exported(forward_of(built(language_model)), "b, n", np.int32, ["n <= 2000"]), built(
        language_model, pytorch)
    for shape in ((1, 1), (3, 1), (1, 2), (13, 37), (2, 1500)):
        assert_close(function.call(integers(9, *shape)), theirs(pytorch.tensor(integers(9, *shape))))


@pytest.mark.thorough
@pytest.mark.parametrize("build, shape", [(classifier, (3, 8, 8)), (recurrent, (6, 4))])
def test_gradient_with_a_symbolic_batch(build, shape):
    apply, params, buffers = as_jax(built(build))

    def loss(params, x):
        output, new = apply(params, buffers, x)
        return (output ** 2).mean(), new

    function = exported(lambda x: jax.grad(loss, has_aux=True)(params, x), f"b, {str(shape)[1:-1]}")
    for size in (2, 33):
        assert_close(function.call(normal(size, *shape)), on_pytorch(build, normal(size, *shape))[1::2])


def test_symbolic_size_of_a_vmap():
    function = exported(jax.vmap(forward_of(lambda row: row.softmax(0))), "b, 4")
    assert_close(function.call(normal(3, 4)), pytorch.tensor(normal(3, 4)).softmax(1))


@pytest.mark.parametrize("function, message", [
    (lambda x: x * 2 if len(x) > 100 else x, "something else at b=4099"),
    (lambda x: x + 1 if len(x) == 3 else x, "something else at b=3"),
    (lambda x: x.squeeze(), "something else at b=1"), (lambda x: x[:4], "something else at b=3"),
    (lambda x: x / min(len(x), 32), "something else at b="), (sum, "other operations"),
    (lambda x: x[::2], "other operations|no simple formula"), (lambda x: x * np.log(len(x)), "no simple formula"),
    (lambda x: (x, len(x)), "beside tensors")])
def test_function_that_depends_on_the_size_is_refused(function, message):
    with pytest.raises(SizeDependence, match=message):
        exported(forward_of(function), "b, 2")


def test_constraints_and_multiples_make_it_one_program():
    function = exported(forward_of(lambda x: x[::2][:4] * (2 if len(x) > 100 else 3)), "2*b, 2", np.float32,
                        ["b >= 4", "b <= 50"])
    assert_close(function.call(normal(22, 2)), normal(22, 2)[:8:2] * 3)
