"""From a URL to the store through which ranks meet, and schemes of the program's own for that."""

from __future__ import annotations

import urllib.parse
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any

from torchshim._namespace import populate as _populate
from torchshim.distributed._control.rendezvous import open_store
from torchshim.distributed._control.stores import Store

__all__ = ["register_rendezvous_handler", "rendezvous"]

_Meetings = Iterator[tuple[Store, int, int]]


def _built_in(url: str, timeout: timedelta = timedelta(minutes=30), **_: Any) -> _Meetings:
    yield open_store(url, timeout)
    raise RuntimeError(f"the ranks can meet only once through {url!r}. Call rendezvous again for another store.")


_handlers: dict[str, Callable[..., _Meetings]] = dict.fromkeys(("env", "tcp", "file"), _built_in)


def register_rendezvous_handler(scheme: str, handler: Callable[..., _Meetings]) -> None:
    """Have `handler(url, **kwargs)` serve the URLs of a scheme. It yields a store, this rank and the job's size."""
    if scheme in _handlers:
        raise RuntimeError(f"{scheme}:// has a rendezvous handler already. Choose another scheme.")
    _handlers[scheme] = handler


def rendezvous(url: str, rank: int = -1, world_size: int = -1, **kwargs: Any) -> _Meetings:
    """What the handler of a URL's scheme yields. A rank and a size that are given reach it in the URL's query."""
    if not isinstance(url, str):
        raise RuntimeError(f"the URL must be a string such as 'env://', not {url!r}")
    if not isinstance(rank, int) or not isinstance(world_size, int):
        raise TypeError(f"rank and world_size must be integers, but are {rank!r} and {world_size!r}")
    parts = urllib.parse.urlparse(url)
    if parts.scheme not in _handlers:
        raise RuntimeError(f"No rendezvous handler for {url!r}; it must start with one of "
                           f"{', '.join(f'{scheme}://' for scheme in _handlers)}")
    if place := {name: given for name, given in (("rank", rank), ("world_size", world_size)) if given != -1}:
        query = urllib.parse.urlencode({**dict(urllib.parse.parse_qsl(parts.query)), **place})
        url = f"{url.partition('?')[0]}?{query}"
    return _handlers[parts.scheme](url, **kwargs)


_populate(globals())
