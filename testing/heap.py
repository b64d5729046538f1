"""Counting what Python's heap holds."""

import gc


def count_objects():
    """The objects that the collector tracks, once further collections change nothing.

    A collection stops tracking only the innermost of nested tuples, so after a single one the count depends on when the
    automatic ones happened to run.
    """
    counts = []
    while len(counts) < 2 or counts[-1] < counts[-2]:
        gc.collect()
        counts.append(len(gc.get_objects()))
    return counts[-1]
