"""The engine: immutable values, the pending graph and its two executors. It knows no op and no Tensor."""
