"""transformers' architectures, built tiny from their configurations."""

import importlib
import inspect
import os
from unittest import mock

import torch
import transformers  # pylint: disable=import-error  # it is in the libraries' environment

from testing.libraries.architectures import SMALL, TASKS


def shrunk(kind, changes):
    """A configuration of this class with the sizes of `SMALL`."""
    accepted = {*inspect.signature(kind.__init__).parameters, "decoder_start_token_id"}
    names = {name: kind.attribute_map.get(name, name) for name in SMALL}
    sizes = {names[name]: size for name, size in SMALL.items() if names[name] in accepted}
    parts = {name: shrunk(part, changes[name]).to_dict() for name, part in kind.sub_configs.items() if name in changes}
    return kind(**{**sizes, **changes, **parts})


def build(task, model_type, max_position_embeddings=None, **options):
    """A model in eval mode. Its weights are stirred, since fresh ones are so small, or zero, that they hide faults."""
    config = shrunk(transformers.CONFIG_MAPPING[model_type], TASKS[task][model_type])
    if max_position_embeddings:
        config.max_position_embeddings = max_position_embeddings
    make = getattr(transformers, f"AutoModelFor{task}").from_config
    with torch.device("meta"):
        assert make(config).num_parameters() < 1e6, "the configuration needs more sizes"
    model = make(config, **options).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight.add_(torch.randn(weight.shape), alpha=0.1)
    return model


def batch(task):
    """Two examples, of which one is padded, with what makes the model compute its loss."""
    tokens, mask, classes = torch.randint(3, 64, (2, 8)), torch.ones(2, 8, dtype=torch.int64), torch.tensor([0, 1])
    mask[1, slice(0, 2) if task == "CausalLM" else slice(6, 8)] = 0
    text = {"input_ids": tokens * mask, "attention_mask": mask}
    if task.endswith("LM"):
        return {**text, "labels": tokens.masked_fill(mask == 0, -100)}
    return {"ImageClassification": {"pixel_values": torch.randn(2, 3, 32, 32), "labels": classes},
            "AudioClassification": {"input_values": torch.randn(2, 90), "labels": classes},
            "SpeechSeq2Seq": {"input_features": torch.randn(2, 8, 16), "labels": tokens},
            "ZeroShotImageClassification": {**text, "pixel_values": torch.randn(2, 3, 32, 32), "return_loss": True},
            }[task]


def outputs_and_gradients(task, model_type, **options):
    model, inputs = build(task, model_type, **options), batch(task)
    result = model(**inputs)
    result.loss.backward()
    return {"outputs": {name: item for name, item in result.items() if isinstance(item, torch.Tensor)},
            "gradients": {name: weight.grad for name, weight in model.named_parameters()}}


def generated(task, model_type, **options):
    """The tokens and logits of a few steps, which go through the model's cache."""
    model, inputs = build(task, model_type), batch(task)
    del inputs["labels"]
    result = model.generate(**inputs, max_new_tokens=3, return_dict_in_generate=True, output_logits=True, **options)
    return result.sequences, result.logits


def reloaded(folder, task, model_type, save_options, **options):
    """The logits of a model that was saved in `folder` and loaded again with these options."""
    folder = f"{folder}/{torch.__version__}"
    model, inputs = build(task, model_type), batch(task)
    model.save_pretrained(folder, **save_options)
    with torch.no_grad():
        return type(model).from_pretrained(folder, offload_folder=f"{folder}/offloaded", **options)(**inputs).logits


def steady_steps(folder, task, model_type):
    """On torchshim alone: what the engine reports for a fine-tuning loop that saves now and then."""
    model = build(task, model_type).train()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 1000)

    def steps(count):
        torch.report(reset=True)
        for _ in range(count):
            loss = model(**batch(task)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            loss.item()
        report = torch.report()
        return {"compiles": report.compiles, "compiled_runs": report.compiled_runs, "cuts": dict(report.cuts)}

    # A tiny model is interpreted for up to hundreds of steps before compiling it pays.
    next(report for report in map(steps, [1] * 2000) if report["compiled_runs"] == 2)
    steps(8)
    steady = steps(3)
    model.save_pretrained(folder)
    return steady, steps(3)


def at_unseen_lengths(task, model_type):
    """On torchshim alone: what a virtual GPU compiles in 39 steps and in a reply, after a few at other lengths."""
    compilation = importlib.import_module("torchshim._engine.backends.xla.compilation")
    with (mock.patch.dict(os.environ, TORCHSHIM_VIRTUAL_GPUS="1"),
          mock.patch.object(compilation.Job, "__init__", autospec=True, side_effect=compilation.Job.__init__) as jobs):
        model, counts = build(task, model_type, max_position_embeddings=128).train().cuda(), []
        optimizer = torch.optim.AdamW(model.parameters())
        for lengths in ((30, 52, 9, 21, 41), [length for length in range(10, 52) if length not in (21, 30, 41)]):
            jobs.reset_mock()
            for length in lengths:
                tokens, mask = torch.randint(3, 64, (2, length)).cuda(), torch.ones(2, length, dtype=torch.int64)
                mask[1, -2:] = 0
                loss = model(input_ids=tokens, attention_mask=mask.cuda(), labels=tokens).loss
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
                loss.item()
        counts.append(jobs.call_count)
        for length in (8, 40, 17, 29, 23) if model.can_generate() else ():
            jobs.reset_mock()
            model.eval().generate(torch.randint(3, 64, (1, length)).cuda(), min_new_tokens=30, max_new_tokens=30)
        return counts + [jobs.call_count]
