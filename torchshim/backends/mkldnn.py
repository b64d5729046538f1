"""oneDNN, which torchshim does not call."""

enabled = False


def is_available() -> bool:
    """Always False."""
    return False
