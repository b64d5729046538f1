"""oneDNN, which torchshim does not call."""


def is_available() -> bool:
    """Always False."""
    return False
