"""Apple's GPUs, for which there is no `mps` device here."""

from torchshim._namespace import populate as _populate


def is_available() -> bool:
    """Always False."""
    return False


is_built = is_available

__all__ = ["is_available", "is_built"]
_populate(globals())
