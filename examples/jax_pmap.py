"""Train an unchanged transformers model with optax on 8 devices, by `pmap` and `psum`.

    pip install transformers optax
    torchshim run examples/jax_pmap.py

Each device has a copy of the model, a part of the batch and its own key for dropout. Without an accelerator they are 8
CPU devices.
"""

import functools
from pathlib import Path

import jax
import numpy as np
import optax
import torch
import transformers

from torchshim.interop import as_jax


def main():
    jax.config.update("jax_num_cpu_devices", 8)  # before a model's class is loaded, which looks for devices
    devices = jax.local_device_count()
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(
        vocab_size=256, n_positions=32, n_embd=64, n_layer=1, n_head=4, bos_token_id=0, eos_token_id=0))
    apply, params, buffers = as_jax(model)
    optimizer = optax.adamw(1e-2)

    @functools.partial(jax.pmap, axis_name="data", donate_argnums=(0, 1))
    def step(params, state, ids, key):
        def share(params):
            return apply(params, buffers, ids, labels=ids, key=key)[0].loss / devices

        loss, grads = jax.lax.psum(jax.value_and_grad(share)(params), "data")
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss

    params, state = jax.tree.map(lambda item: np.stack([item] * devices), (params, optimizer.init(params)))
    text, random = np.frombuffer(Path(__file__).read_bytes(), np.uint8).astype(np.int32), np.random.default_rng(0)
    for index in range(61):
        ids = text[random.integers(len(text) - 32, size=(devices, 2, 1)) + np.arange(32)]
        params, state, losses = step(params, state, ids, jax.random.split(jax.random.key(index), devices))
        loss = np.asarray(losses)[0]
        if index % 20 == 0:
            print(f"step {index}: loss {loss:.4f}")
    model.load_state_dict({name: item[0] for name, item in params.items()} | buffers)
    ids = torch.tensor(ids).long().flatten(0, 1)
    print(f"the last batch in the module, without dropout: loss {model.eval()(ids, labels=ids).loss.item():.4f}")


if __name__ == "__main__":
    main()
