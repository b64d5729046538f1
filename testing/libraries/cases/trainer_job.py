"""A script that trains a tiny model with `Trainer`, on any number of ranks: trainer_job.py FOLDER [OPTIONS AS JSON].

It trains with checkpoints, trains again from the first of them, and writes what came of both to FOLDER/result.json.
"""

import json
import sys
from pathlib import Path

import torch
import transformers  # pylint: disable=import-error  # it is in the libraries' environment


def examples(count):
    rows = torch.randint(3, 64, (count, 8), generator=torch.Generator().manual_seed(count))
    return [{"input_ids": row, "labels": row} for row in rows]


def accuracy(prediction):
    return {"accuracy": float((prediction.predictions.argmax(-1) == prediction.label_ids).mean())}


def train(folder, checkpoint=None, dropout=0.0, **options):
    transformers.set_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2,
        tie_word_embeddings=True, initializer_range=0.2, attention_dropout=dropout, use_cache=False))
    arguments = transformers.TrainingArguments(**{
        "output_dir": folder, "max_steps": 6, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 2,
        "learning_rate": 1e-2, "warmup_steps": 2, "weight_decay": 0.1, "logging_steps": 1, "save_steps": 3,
        "use_cpu": True, "disable_tqdm": True, "report_to": "none", **options})
    trainer = transformers.Trainer(model, arguments, train_dataset=examples(16), eval_dataset=examples(5),
                                   compute_metrics=accuracy)
    trainer.train(resume_from_checkpoint=checkpoint)
    log = [[entry[name] for name in ("loss", "grad_norm", "learning_rate")]
           for entry in trainer.state.log_history if "loss" in entry]
    scores = trainer.evaluate()
    return {"ranks": arguments.world_size, "log": log, "scores": [scores["eval_loss"], scores["eval_accuracy"]],
            "weights": {name: weight.tolist() for name, weight in model.state_dict().items()}}


def main(folder, options="{}"):
    whole = train(f"{folder}/whole", **json.loads(options))
    resumed = train(f"{folder}/resumed", f"{folder}/whole/checkpoint-3", **json.loads(options))
    if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
        Path(folder, "result.json").write_text(json.dumps({"whole": whole, "resumed": resumed}), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
