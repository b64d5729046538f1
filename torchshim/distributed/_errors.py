"""The exceptions of `torch.distributed`."""


class DistError(RuntimeError):
    """The base of the errors of distributed runs."""


class DistBackendError(DistError):
    """A collective failed: ranks disagreed, or one did not take part."""


class DistNetworkError(DistError):
    """A connection could not be made, or was lost."""


class DistStoreError(DistError):
    """A store operation failed or timed out."""


class QueueEmptyError(DistStoreError):
    """A store's queue had nothing to pop."""


def name_ranks(ranks: list[int]) -> str:
    """Ranks as the subject of a message: "rank 1", or "ranks 1, 3"."""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks))}"
