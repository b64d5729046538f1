"""transformers' architectures agree with PyTorch."""

import pytest

from testing.libraries.architectures import TASKS

QUICK = {"llama", "mixtral", "bert", "t5", "vit", "whisper"}


def architectures(*tasks):
    return pytest.mark.parametrize("task, model_type", [
        pytest.param(task, name, id=name, marks=() if name in QUICK else pytest.mark.thorough)
        for task in tasks for name in TASKS[task]])


@architectures(*TASKS)
def test_outputs_and_gradients(sides, task, model_type):
    expected = sides.agree("transformers_tiny.outputs_and_gradients", task, model_type)
    assert any(gradient is not None and gradient.abs().max() > 1e-2 for gradient in expected["gradients"].values())


@architectures("CausalLM", "Seq2SeqLM", "SpeechSeq2Seq")
def test_greedy_generation(sides, task, model_type):
    sides.agree("transformers_tiny.generated", task, model_type)
