"""What the engine works on: values, programs of primitives, kernels and graphs."""
