"""The engine drops the compiler options that XLA does not know, so a renamed one would go unnoticed."""

from torchshim._engine.backends.cpu import numerics
from torchshim._engine.backends.xla import clients, compilation


def test_this_xla_knows_every_option_for_the_cpu():
    known = compilation.known_options(clients.cpu_device(), **numerics.OPTIONS)
    assert known == compilation._OPTIONS | numerics.OPTIONS
