"""A training loop on accelerate, with a checkpoint half-way: accelerate_job.py FOLDER [FSDP'S OPTIONS AS JSON].

Without options it runs as DDP on the CPU, the only way in which PyTorch's side can.
"""

import json
import sys
from pathlib import Path

import accelerate
import safetensors.torch
import torch
import transformers

from testing.libraries.cases import text


def train(accelerator, folder, resume):
    transformers.set_seed(int(resume))
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**{**text.SIZES, "num_hidden_layers": 2}))
    rows = torch.randint(3, 18, (32, 6), generator=torch.Generator().manual_seed(0))
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 0.01),
                                                   torch.utils.data.DataLoader(rows, 2))
    if resume:
        accelerator.load_state(f"{folder}/state")
    log = []
    for step, tokens in enumerate(accelerator.skip_first_batches(loader, 4) if resume else loader):
        with accelerator.accumulate(model):
            loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
            accelerator.backward(loss)
            if accelerator.sync_gradients:
                norm = accelerator.clip_grad_norm_(model.parameters(), 1.0)
                log.append([*accelerator.gather(loss.detach()).tolist(), norm.item()])
            optimizer.step()
            optimizer.zero_grad()
        if step == 3 and not resume:
            accelerator.save_state(f"{folder}/state")
    weights = accelerator.get_state_dict(model)
    accelerator.free_memory()
    return {"log": log, "weights": {name: item.tolist() for name, item in sorted(weights.items())}}


def halfway(folder):
    """The weights in the checkpoint."""
    state = Path(folder, "state")
    weights = (safetensors.torch.load_file(state / "model.safetensors") if (state / "model.safetensors").exists()
               else torch.load(state / "pytorch_model_fsdp.bin"))
    return {name: item.tolist() for name, item in sorted(weights.items())}


def main(folder, options=None):
    plugin = options and accelerate.FullyShardedDataParallelPlugin(auto_wrap_policy="transformer_based_wrap",
                                                                   **json.loads(options))
    accelerator = accelerate.Accelerator(cpu=not options, fsdp_plugin=plugin, gradient_accumulation_steps=2)
    assert accelerator.distributed_type == ("FSDP" if options else "MULTI_CPU")
    result = {"whole": train(accelerator, folder, False), "resumed": train(accelerator, folder, True)}
    if (shards := Path(folder, "state", "pytorch_model_fsdp_0")).exists():
        accelerate.utils.merge_fsdp_weights(str(shards), str(shards.parent))
    if accelerator.is_main_process:
        Path(folder, "result.json").write_text(json.dumps({**result, "halfway": halfway(folder)}), "utf-8")
    accelerator.end_training()


if __name__ == "__main__":
    main(*sys.argv[1:])
