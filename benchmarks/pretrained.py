"""Run one job on a real pretrained model and print its figures as a JSON line, as workload.py does.

    python pretrained.py chat                                    # on PyTorch
    python -m torchshim run pretrained.py chat --dtype bfloat16  # the same file on torchshim

These are jobs as people run them: real sizes, lengths that vary, and few enough steps that
warming up counts. Models come from the Hugging Face hub by name; --model takes another.
"""

import argparse
import itertools
import json
import resource
import statistics
import time

import numpy as np
import torch
import transformers as hf

TEXT = ("The harbour master kept a ledger of every boat that left before dawn, and on the morning of the storm "
        "he counted eleven going out and only nine coming back, so he walked to the lighthouse and asked")


def load(args, kind, name, **options):
    model = kind.from_pretrained(args.model or name, dtype=getattr(torch, args.dtype), **options).to(args.device)
    if args.compile:
        model.compile()
    return model


def sentences(args, batch, longest, fixed=False):
    """Batches padded to their own longest row, as a collator pads them."""
    while True:
        width = longest if fixed else int(args.data.integers(longest // 3, longest + 1))
        lengths = np.append(args.data.integers(4, width + 1, batch - 1), width)
        mask = (np.arange(width) < lengths[:, None]).astype(np.int64)
        ids = args.data.integers(1000, 20000, (batch, width)) * mask
        yield {"input_ids": torch.from_numpy(ids).to(args.device),
               "attention_mask": torch.from_numpy(mask).to(args.device)}


def tune(args, fixed=False):
    """Fine-tune a text classifier. Dropout is off, so that the losses compare."""
    model = load(args, hf.AutoModelForSequenceClassification,
                 "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    optimizer = torch.optim.AdamW(model.eval().parameters(), 2e-6)
    for batch in sentences(args, 8, 64 if fixed else 96, fixed):
        labels = torch.from_numpy(args.data.integers(2, size=8)).to(args.device)
        with torch.autocast(args.device, torch.bfloat16, enabled=args.autocast):
            loss = model(**batch, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def tune_fixed(args):
    return tune(args, fixed=True)


@torch.no_grad()
def embed(args):
    model = load(args, hf.AutoModel, "sentence-transformers/all-MiniLM-L6-v2")
    for batch in sentences(args, 32, 96):
        yield model(**batch).last_hidden_state[:, 0].float().abs().mean().item()


@torch.no_grad()
def chat(args):
    """One step is one reply of 32 tokens, to a prompt of its own length."""
    name = args.model or "HuggingFaceTB/SmolLM2-135M-Instruct"
    seq2seq = hf.AutoConfig.from_pretrained(name).is_encoder_decoder
    model = load(args, hf.AutoModelForSeq2SeqLM if seq2seq else hf.AutoModelForCausalLM, name)
    tokenizer, words = hf.AutoTokenizer.from_pretrained(name), TEXT.split()
    for count in itertools.cycle(args.data.permutation(np.arange(8, len(words)))):
        prompt = tokenizer(" ".join(words[:count]), return_tensors="pt").to(args.device)
        reply = model.generate(**prompt, do_sample=False, min_new_tokens=32, max_new_tokens=32, pad_token_id=0,
                               output_logits=True, return_dict_in_generate=True)
        yield reply.logits[0].float().logsumexp(-1).item()


@torch.no_grad()
def classify(args):
    """Serve an image model, one to four pictures a request."""
    model = load(args, hf.AutoModelForImageClassification, "microsoft/resnet-50")
    while True:
        pixels = args.data.standard_normal((args.data.integers(1, 5), 3, 224, 224), dtype=np.float32)
        logits = model(pixel_values=torch.from_numpy(pixels).to(args.device, model.dtype)).logits
        yield logits.float().abs().mean().item()


STEPS = {tune: 24, tune_fixed: 24, embed: 60, chat: 8, classify: 60}


def main():
    by_name = {job.__name__: job for job in STEPS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=by_name)
    parser.add_argument("--model")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--autocast", action="store_true", help="bfloat16 autocast, for tune")
    parser.add_argument("--compile", action="store_true", help="run the model under torch.compile")
    args = parser.parse_args()
    job = by_name[args.name]
    torch.manual_seed(args.seed)
    args.data = np.random.default_rng(args.seed)
    values, clock = [], [time.perf_counter()]
    for value in itertools.islice(job(args), args.steps or STEPS[job]):
        values.append(value)
        clock.append(time.perf_counter())
    seconds = np.diff(clock).tolist()
    print(json.dumps({
        "step_ms": 1e3 * statistics.fmean(seconds[len(seconds) // 2:]),
        "first_s": seconds[0],  # includes loading the model
        "total_s": sum(seconds),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "values": values,
    }))


if __name__ == "__main__":
    main()
