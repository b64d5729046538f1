"""A script: a step through `apply` on eight devices gives the numbers that it gives on one."""

import sys

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P

import torchshim as torch
from torchshim import nn
from torchshim._engine.runtime import policy
from torchshim.interop import as_jax

jax.config.update("jax_num_cpu_devices", 8)
WIDTH, BATCH, LENGTH = map(int, sys.argv[1:4])
torch.manual_seed(0)
block = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, "gelu", batch_first=True) if WIDTH > 16 else nn.Tanh()
model = nn.Sequential(nn.Embedding(64, WIDTH), block, nn.Linear(WIDTH, 64))
apply, params, _ = as_jax(model)
ids = np.random.default_rng(0).integers(64, size=(BATCH, LENGTH), dtype=np.int32)


def loss(weights, batch):
    return (apply(weights, {}, batch)[0] ** 2).mean()


def on_mesh(kind):
    mesh = jax.make_mesh((4, 2), ("data", "model"), (kind,) * 2)
    with jax.set_mesh(mesh):
        weights = {name: jax.device_put(item, NamedSharding(mesh, P("model"))) for name, item in params.items()}
        return jax.jit(jax.grad(loss))(weights, jax.device_put(ids, NamedSharding(mesh, P("data"))))


def by_shard_map():
    mesh = jax.make_mesh((8,), ("data",), (AxisType.Auto,))
    mapped = jax.shard_map(lambda *given: jax.lax.pmean(loss(*given), "data"), mesh=mesh, in_specs=(P(), P("data")),
                           out_specs=P())
    return jax.jit(jax.grad(mapped))(params, ids)


def by_pmap():
    return jax.pmap(lambda *given: jax.lax.pmean(jax.grad(loss)(*given), "data"), "data", in_axes=(None, 0),
                    out_axes=None)(params, ids.reshape(8, -1, LENGTH))


results = {"auto": on_mesh(AxisType.Auto), "explicit": on_mesh(AxisType.Explicit), "shard_map": by_shard_map(),
           "pmap": by_pmap()}
with jax.set_mesh(jax.make_mesh((8,), ("data",), (AxisType.Explicit,))), policy.using_executor("compile"):
    model(torch.tensor(ids).long()).square().mean().backward()  # the user's mesh is nothing to eager code
    expected = {name: item.grad.numpy() for name, item in model.named_parameters()}
for way, gradients in results.items():
    for key, gradient in expected.items():
        np.testing.assert_allclose(gradients[key], gradient, 0, 1e-4 * np.abs(gradient).max(), err_msg=f"{way} {key}")
    print(way)
model.load_state_dict(results["explicit"])
np.testing.assert_array_equal(model[0].weight.detach().numpy(), results["explicit"]["0.weight"])
