"""pyro infers as it does on PyTorch."""

import pytest

thorough = pytest.mark.thorough


@pytest.mark.parametrize("guide, loss", [
    ("AutoNormal", "Trace_ELBO"), pytest.param("AutoMultivariateNormal", "Trace_ELBO", marks=thorough),
    pytest.param("AutoLowRankMultivariateNormal", "TraceGraph_ELBO", marks=thorough),
    pytest.param("AutoNormal", "TraceMeanField_ELBO", marks=thorough),
    pytest.param("AutoDelta", "JitTrace_ELBO", marks=thorough)])
def test_variational_inference(sides, guide, loss):
    sides.agree("probabilistic.variational", guide, loss)


@pytest.mark.parametrize("case", ["markov_chain", "enumerated", "flow", "densities"])
def test_other_kinds_of_inference(sides, case):
    sides.agree(f"probabilistic.{case}")
