"""An option that XLA no longer knows is dropped without a word, and the workaround that it was goes with it."""

from torchshim._engine.backends import devices
from torchshim._engine.backends.xla import compilation


def test_this_xla_takes_every_option_for_the_cpu():
    wanted = compilation._OPTIONS | compilation._PLATFORM_OPTIONS["cpu"]
    assert compilation.options(devices.jax_device("cpu"), False) == wanted
