"""captum, torchinfo and torchmetrics report what they do on PyTorch."""

import pytest


@pytest.mark.parametrize("method, options", [
    ("IntegratedGradients", {"n_steps": 8, "return_convergence_delta": True}), ("Saliency", {}), ("DeepLift", {}),
    ("GuidedBackprop", {}), ("Occlusion", {"sliding_window_shapes": (2, 3, 3), "strides": 2}),
    ("LayerGradCam", {"layer": 0}), ("LayerConductance", {"layer": 2, "n_steps": 4}),
    ("FeatureAblation", {"perturbations_per_eval": 24}),
    ("ShapleyValueSampling", {"n_samples": 1, "perturbations_per_eval": 24})], ids=lambda item: str(item)[:20])
def test_captum_attributes(sides, method, options):
    sides.agree("inspection.attribute", method, **options)


def test_torchinfo_summarizes(sides):
    assert "Total params: 102" in sides.agree("inspection.summary")[0]


RANKING = "Accuracy F1Score AUROC AveragePrecision ConfusionMatrix MatthewsCorrCoef JaccardIndex ROC"


@pytest.mark.parametrize("kind, names, options", [
    ("classes", f"{RANKING} CalibrationError CohenKappa", {"task": "multiclass", "num_classes": 4}),
    ("binary", f"{RANKING} PrecisionRecallCurve", {"task": "binary"}),
    ("labels", RANKING, {"task": "multilabel", "num_labels": 4}),
    ("numbers", "MeanSquaredError R2Score PearsonCorrCoef SpearmanCorrCoef KendallRankCorrCoef ExplainedVariance", {}),
    ("images", "image.StructuralSimilarityIndexMeasure image.PeakSignalNoiseRatio", {"data_range": 1.0}),
    ("tokens", "text.Perplexity", {}), ("sounds", "audio.ScaleInvariantSignalNoiseRatio audio.SignalNoiseRatio", {}),
    ("clusters", "clustering.MutualInfoScore clustering.AdjustedRandScore", {}),
    ("queries", "retrieval.RetrievalMAP retrieval.RetrievalNormalizedDCG", {})], ids=lambda item: str(item)[:8])
def test_torchmetrics_measures(sides, kind, names, options):
    sides.agree("inspection.measure", kind, *names.split(), **options)
