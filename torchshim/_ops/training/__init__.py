"""The kernels behind optimizers, loss scaling, data parallelism and experts."""
