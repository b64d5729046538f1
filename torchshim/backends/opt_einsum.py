"""The search for a cheap order of contraction in `einsum`, which JAX always makes."""

enabled = True
strategy = "auto"


def is_available() -> bool:
    """Always True: JAX depends on opt_einsum."""
    return True
