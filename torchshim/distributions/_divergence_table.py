"""The table of KL divergences, and the choice of the rule for two distributions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions.distribution import Distribution

_Rule = Callable[[Any, Any], Tensor]
_RULES: dict[tuple[type, type], _Rule] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Rule], _Rule]:
    """A decorator that makes a function of (p, q) the KL divergence for two classes and their subclasses."""
    for kind in (type_p, type_q):
        if not isinstance(kind, type):
            raise TypeError(f"Expected a subclass of Distribution, but got {kind!r}")

    def register(rule: _Rule) -> _Rule:
        _RULES[type_p, type_q] = rule
        _rule_for.cache_clear()
        return rule

    return register


@functools.lru_cache(maxsize=1024)
def _rule_for(first: type, second: type) -> _Rule:
    ranked = {(first.__mro__.index(p), second.__mro__.index(q)): rule for (p, q), rule in _RULES.items()
              if p in first.__mro__ and q in second.__mro__}
    if not ranked:
        raise NotImplementedError(f"no formula is known for the KL divergence of {first.__name__} from "
                                  f"{second.__name__}. Add one with register_kl.")
    rule = ranked[min(ranked)]
    if rule is not ranked[min(ranked, key=lambda places: places[::-1])]:
        warnings.warn(f"Ambiguous kl_divergence({first.__name__}, {second.__name__}): register_kl a rule for both.",
                      RuntimeWarning, stacklevel=3)
    return rule


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q) for each member of the batch, by the most specific rule for their classes."""
    return _rule_for(p.__class__, q.__class__)(p, q)  # type: ignore[arg-type]
