"""Between the engine and the user's own JAX. Only `interop` and `export` use it, and they only what is shown here."""

from torchshim._engine.bridge.arrays import (canonical, first_failure, from_array, is_array, is_key, is_tracer,
                                             key_from, key_kind, key_words, to_array, with_64_bits)
from torchshim._engine.bridge.captured import Captured
from torchshim._engine.bridge.exported import Exported, exported, symbolic_shapes
from torchshim._engine.bridge.foreign import Foreign, Form
from torchshim._engine.bridge.generic import Generic, SizeDependence, is_symbolic
from torchshim._engine.bridge.primitive import call
from torchshim._engine.bridge.routines import Linear, Routine, Settings, apart_from_jax
from torchshim._engine.bridge.trees import flatten, named_leaves
from torchshim._engine.transforms.capture import Alarm, Capture, TracedValueError
