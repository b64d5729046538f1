"""Train an unchanged transformers model with optax on a mesh of 8 devices, data-parallel and tensor-parallel.

    pip install transformers optax
    torchshim run examples/jax_mesh.py

One process drives all the devices, as on a TPU host. Without an accelerator they are 8 CPU devices.
"""

from pathlib import Path

import jax
import numpy as np
import optax
import torch
import transformers
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from torchshim.interop import as_jax

# A layer that is split by its outputs feeds one that is split by its inputs, so a block needs two sums in all.
SPLITS = {**dict.fromkeys(["q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"], PartitionSpec("model", None)),
          **dict.fromkeys(["o_proj", "down_proj"], PartitionSpec(None, "model"))}


def main():
    jax.config.update("jax_num_cpu_devices", 8)  # before a model's class is loaded, which looks for devices
    mesh = jax.make_mesh((jax.device_count() // 2, 2), ("data", "model"), (AxisType.Auto, AxisType.Auto))
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=256, hidden_size=64, intermediate_size=128, num_hidden_layers=1, num_attention_heads=4))
    apply, params, buffers = as_jax(model)
    placement = {name: NamedSharding(mesh, SPLITS.get(name.split(".")[-2], PartitionSpec())) for name in params}
    params, optimizer = jax.device_put(params, placement), optax.adamw(1e-2)
    state = jax.tree.map(lambda item: item if item.ndim else jax.device_put(item, NamedSharding(mesh, PartitionSpec())),
                         optimizer.init(params))

    @jax.jit(donate_argnums=(0, 1), out_shardings=(placement, jax.tree.map(lambda item: item.sharding, state), None))
    def step(params, state, ids):
        loss, grads = jax.value_and_grad(lambda params: apply(params, buffers, ids, labels=ids)[0].loss)(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss

    text, random = np.frombuffer(Path(__file__).read_bytes(), np.uint8).astype(np.int32), np.random.default_rng(0)
    for index in range(61):
        ids = text[random.integers(len(text) - 32, size=(16, 1)) + np.arange(32)]
        if index == 60:
            model.load_state_dict(params | buffers)
        params, state, loss = step(params, state, jax.device_put(ids, NamedSharding(mesh, PartitionSpec("data"))))
        loss = float(loss)
        if index % 20 == 0:
            print(f"step {index}: loss {loss:.4f}")
    ids = torch.tensor(ids).long()
    print(f"the same batch in the module: loss {model(ids, labels=ids).loss.item():.4f}")


if __name__ == "__main__":
    main()
