"""Published models give PyTorch's results."""

import pytest

from testing.oracle import assert_same

GPT2, BERT, T5, LLAMA = ("distilbert/distilgpt2", "distilbert/distilbert-base-uncased", "google-t5/t5-small",
                         "HuggingFaceTB/SmolLM2-135M-Instruct")
TASKS = {GPT2: "CausalLM", BERT: "MaskedLM", T5: "Seq2SeqLM", LLAMA: "CausalLM"}
LOGITS = (1e-4, 1e-4)
GREEDY = {"max_new_tokens": 5, "do_sample": False}


def models(*names, quick=()):
    return pytest.mark.parametrize("model", [pytest.param(name, marks=() if name in quick else pytest.mark.thorough)
                                             for name in names])


@models(*TASKS, quick=[GPT2])
def test_weights_and_logits(sides, model):
    sides.agree("transformers_pretrained.loaded", sides.download(model), TASKS[model], tolerance=LOGITS)


@models(*TASKS)
def test_fine_tuning_and_saving_for_pytorch(sides, model, tmp_path):
    """PyTorch trains in float64, so that the tolerance is not spent on its own rounding over five steps."""
    case, arguments = "transformers_pretrained.fine_tuned", (sides.download(model), TASKS[model])
    sides.pytorch.start(case, arguments, {"dtype": "float64", "lr": 5e-3})
    losses, state = sides.ours(case, *arguments, str(tmp_path), lr=5e-3)
    expected_losses, expected_state = sides.pytorch.result()
    assert_same(state, sides.pytorch("transformers_pretrained.loaded", str(tmp_path), TASKS[model]), LOGITS)
    assert expected_losses[-1] < expected_losses[0]
    assert_same(losses, expected_losses)
    assert_same(state["logits"], expected_state["logits"].float(), LOGITS)


@models(GPT2)
def test_fine_tuning_with_adamw(sides, model):
    """Adam turns the rounding in a gradient that should be zero into a full step, so only the losses are comparable."""
    ours, theirs = sides.both("transformers_pretrained.fine_tuned", sides.download(model), TASKS[model],
                              optimizer="AdamW", lr=2e-5)
    assert_same(ours[0], theirs[0])


@models(GPT2, T5, LLAMA, quick=[GPT2])
def test_greedy_generation(sides, model):
    sides.agree("transformers_pretrained.generated", sides.download(model), TASKS[model], do_sample=False)


@pytest.mark.thorough
@pytest.mark.parametrize("model, name, inputs, options", [
    (GPT2, "text-generation", "Once upon a time", GREEDY),
    (BERT, "fill-mask", "The capital of France is [MASK].", {}),
    # No pipeline of this version runs a text decoder on an encoder's output.
    (T5, "feature-extraction", "The house is small.", {"model_class": "T5EncoderModel", "return_tensors": True}),
    (LLAMA, "text-generation", [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}], GREEDY),
], ids=list(TASKS))
def test_pipeline(sides, model, name, inputs, options):
    sides.agree("transformers_pretrained.piped", sides.download(model), name, inputs, **options)
