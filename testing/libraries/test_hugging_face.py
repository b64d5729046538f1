"""The libraries that build on transformers, and diffusers, give PyTorch's numbers."""

import pytest

thorough = pytest.mark.thorough


@pytest.mark.parametrize("method", ["lora", *(pytest.param(name, marks=thorough) for name in (
    "dora", "ia3", "loha", "lokr", "oft", "prefix", "prompt"))])
def test_peft_trains_saves_and_merges(sides, tmp_path, method):
    losses, *_ = sides.agree("adapters.adapt", str(tmp_path), method)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("options", [{}, pytest.param({"lora": True}, marks=thorough),
                                     pytest.param({"loss_type": "dft"}, marks=thorough)], ids=str)
def test_trl_fine_tunes(sides, tmp_path, options):
    log, _ = sides.agree("adapters.supervised", str(tmp_path), **options)
    assert len(log) == 4


def test_trl_optimizes_preferences(sides, tmp_path):
    log, _ = sides.agree("adapters.preferences", str(tmp_path))
    assert log[0]["rewards/margins"]


def test_sentence_transformers_encodes_and_searches(sides, tmp_path):
    sides.agree("embeddings.search", str(tmp_path))


@pytest.mark.parametrize("loss, options", [
    ("MultipleNegativesRankingLoss", {}),
    pytest.param("CachedMultipleNegativesRankingLoss", {"mini_batch_size": 2}, marks=thorough)])
def test_sentence_transformers_trains(sides, tmp_path, loss, options):
    sides.agree("embeddings.train", str(tmp_path), loss, **options)


def test_diffusers_trains_saves_and_samples(sides, tmp_path):
    sides.agree("diffusion.train_and_sample", str(tmp_path))


@thorough
@pytest.mark.parametrize("case", ["text_to_image", "transformer"])
def test_diffusers_conditioned_models(sides, case):
    sides.agree(f"diffusion.{case}")


@thorough
@pytest.mark.parametrize("name", "DDIM DDPM PNDM EulerDiscrete EulerAncestralDiscrete HeunDiscrete LMSDiscrete LCM "
                         "DPMSolverMultistep UniPCMultistep DEISMultistep FlowMatchEulerDiscrete".split())
def test_diffusers_schedulers(sides, name):
    sides.agree("diffusion.schedule", name)
