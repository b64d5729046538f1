"""Published models, used as transformers' documentation shows."""

import hashlib
from contextlib import nullcontext
from unittest import mock

import torch
import transformers  # pylint: disable=import-error  # it is in the libraries' environment

TEXTS = ["The capital of France is Paris.", "Rain falls."]
PROMPTS = {"CausalLM": "The capital of France is", "Seq2SeqLM": "translate English to German: The house is small.",
           "MaskedLM": "The capital of France is [MASK]."}


def load(folder, task, dtype="float32"):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(folder, dtype=dtype)
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt")
    batch["labels"] = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    return model, tokenizer, batch


def _state(model, batch):
    with torch.no_grad():
        digests = {name: hashlib.sha1(weight.numpy()).hexdigest() for name, weight in model.state_dict().items()}
        return {"weights": digests, "logits": model(**batch).logits}


def loaded(folder, task):
    model, _, batch = load(folder, task)
    return _state(model, batch)


def fine_tuned(folder, task, output=None, optimizer="SGD", dtype="float32", **options):
    """Five steps, with dropout off since its masks differ. The model is then saved in `output`."""
    model, tokenizer, batch = load(folder, task, dtype)
    optimizer, losses = getattr(torch.optim, optimizer)(model.parameters(), **options), []
    for _ in range(5):
        # transformers takes the loss in float32, in which PyTorch's sum over a large vocabulary is off by 1e-5.
        with mock.patch.object(torch.Tensor, "float", torch.Tensor.double) if dtype == "float64" else nullcontext():
            loss = model(**batch).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    if output:
        model.save_pretrained(output)
        tokenizer.save_pretrained(output)
    return losses, _state(model, batch)


def generated(folder, task, **options):
    model, tokenizer, _ = load(folder, task)
    tokens = model.generate(**tokenizer(PROMPTS[task], return_tensors="pt"), max_new_tokens=6, **options)
    return tokens, tokenizer.batch_decode(tokens, skip_special_tokens=True)


def piped(folder, name, inputs, model_class=None, **options):
    model = folder if model_class is None else getattr(transformers, model_class).from_pretrained(folder)
    return transformers.pipeline(name, model=model, tokenizer=folder, dtype="float32")(inputs, **options)
