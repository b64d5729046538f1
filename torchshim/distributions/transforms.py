"""Differentiable maps between the supports of distributions."""

from __future__ import annotations

from torchshim.distributions._combined_transforms import (CatTransform, ComposeTransform, IndependentTransform,
                                                          StackTransform)
from torchshim.distributions._event_transforms import (CorrCholeskyTransform, LowerCholeskyTransform,
                                                       PositiveDefiniteTransform, ReshapeTransform, SoftmaxTransform,
                                                       StickBreakingTransform)
from torchshim.distributions._scalar_transforms import (AbsTransform, AffineTransform, CumulativeDistributionTransform,
                                                        ExpTransform, PowerTransform, SigmoidTransform,
                                                        SoftplusTransform, TanhTransform)
from torchshim.distributions._transform import Inverse, Transform

__all__ = [
    "AbsTransform", "AffineTransform", "CatTransform", "ComposeTransform", "CorrCholeskyTransform",
    "CumulativeDistributionTransform", "ExpTransform", "IndependentTransform", "LowerCholeskyTransform",
    "PositiveDefiniteTransform", "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform",
    "SoftplusTransform", "StackTransform", "StickBreakingTransform", "TanhTransform", "Transform", "identity_transform"]

identity_transform = ComposeTransform([])
_InverseTransform = Inverse
