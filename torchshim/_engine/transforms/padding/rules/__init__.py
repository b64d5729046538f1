"""Each primitive on padded arrays. A rule must be right for all sizes that the primitive accepts, or raise NoRule."""

from torchshim._engine.transforms.padding.rules import control, indexing, reductions, shapes, sliding
from torchshim._engine.transforms.padding.rules.registry import RULES, Site

__all__ = ["RULES", "Site"]
