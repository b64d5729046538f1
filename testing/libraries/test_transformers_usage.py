"""Ways to load, run and train a transformers model, beyond the defaults."""

import pytest

LLAMA = "CausalLM", "llama"
IN_MEMORY = ["transformer.wte", "transformer.wpe", "transformer.ln_f", "lm_head"]


@pytest.mark.parametrize("options", [
    {"num_beams": 3}, {"do_sample": True, "top_k": 20, "top_p": 0.9, "temperature": 0.7},
    {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2}, {"cache_implementation": "static"},
], ids=lambda options: [*options][0])
def test_ways_to_generate(sides, options):
    sides.agree("transformers_tiny.generated", *LLAMA, **options)


def test_eager_attention(sides):
    sides.agree("transformers_tiny.outputs_and_gradients", *LLAMA, attn_implementation="eager")


@pytest.mark.parametrize("model_type, save_options, options", [
    ("gpt2", {"max_shard_size": "20KB"}, {}), ("mixtral", {}, {}), ("llama", {}, {"device_map": "auto"}),
    ("gpt2", {}, {"device_map": {"transformer.h": "disk", **dict.fromkeys(IN_MEMORY, "cpu")}}),
], ids=["shards", "experts", "device_map", "offloaded"])
def test_saving_and_loading(sides, tmp_path, model_type, save_options, options):
    sides.agree("transformers_tiny.reloaded", str(tmp_path), "CausalLM", model_type, save_options, **options)


@pytest.mark.parametrize("task, model_type", [
    LLAMA, *(pytest.param(*pair, marks=pytest.mark.thorough)
             for pair in [("CausalLM", "gpt2"), ("MaskedLM", "distilbert"), ("Seq2SeqLM", "t5")])])
def test_a_fine_tuning_step_is_two_graphs_compiled_once_also_after_a_save(sides, tmp_path, task, model_type):
    for report in sides.ours("transformers_tiny.steady_steps", str(tmp_path), task, model_type):
        assert (report["compiles"], report["compiled_runs"]) == (0, 6), report
        assert [reason for reason, _ in report["cuts"]] == ["the start of optimizer.step()", "optimizer.step()"], report


@pytest.mark.thorough
@pytest.mark.parametrize("task, model_type", [LLAMA, ("CausalLM", "gpt2"), ("MaskedLM", "distilbert"),
                                              ("Seq2SeqLM", "t5")])
def test_a_gpu_compiles_almost_nothing_at_unseen_lengths(sides, task, model_type):
    in_steps, in_reply = sides.ours("transformers_tiny.at_unseen_lengths", task, model_type)
    assert in_steps <= 6 and in_reply <= 12
