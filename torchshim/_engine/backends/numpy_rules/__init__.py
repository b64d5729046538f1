"""NumPy forms of JAX's primitives. With them an op's one JAX definition also runs without compiling."""

from torchshim._engine.backends.numpy_rules import (contractions, control, fourier, indexing, linalg, pointwise,
                                                    pooling, reductions, shapes)
from torchshim._engine.backends.numpy_rules.registry import (POINTWISE, RULES, binder, function_for, is_known,
                                                             is_pointwise, serves_all_shapes, translate)

__all__ = ["POINTWISE", "RULES", "binder", "function_for", "is_known", "is_pointwise", "serves_all_shapes",
           "translate"]
