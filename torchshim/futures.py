"""Values that become known later, as DDP's communication hooks return them."""

from __future__ import annotations

import concurrent.futures
import functools
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate

_T = TypeVar("_T")


@constrained(ignored={"devices": "There are no streams to keep in step."})
class Future(Generic[_T]):
    """A value, or an error, that some thread will set."""

    def __init__(self, *, devices: Any = None) -> None:
        del devices
        self._outcome: concurrent.futures.Future[_T] = concurrent.futures.Future()

    def done(self) -> bool:
        """Whether the value or an error has been set."""
        return self._outcome.done()

    def wait(self) -> _T:
        """The value, once it has been set."""
        return self._outcome.result()

    def value(self) -> _T:
        """The value, which must have been set."""
        if not self.done():
            raise RuntimeError("this future has no value yet; use wait()")
        return self.wait()

    def _settle(self, setter: Callable[[Any], None], item: Any) -> None:
        if self.done():
            raise RuntimeError("a future can only be completed once")
        setter(item)

    def set_result(self, result: _T) -> None:
        """Set the value, and run the callbacks."""
        self._settle(self._outcome.set_result, result)

    def set_exception(self, result: Exception) -> None:
        """Set an error for `wait` and `value` to raise, and run the callbacks."""
        if not isinstance(result, Exception):
            raise AssertionError(f"set_exception needs an Exception, not {type(result).__name__}")
        self._settle(self._outcome.set_exception, result)

    def add_done_callback(self, callback: Callable[[Future[_T]], Any]) -> None:
        """Call `callback(self)` once this future is complete. An error in it is logged."""
        self._outcome.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[_T]], Any]) -> Future[Any]:
        """A future for `callback(self)`, which is called once this one is complete."""
        following: Future[Any] = Future()
        self.add_done_callback(functools.partial(following._follow, callback))
        return following

    def _follow(self, callback: Callable[[Future[Any]], _T], earlier: Future[Any]) -> None:
        try:
            result = callback(earlier)
        except Exception as error:  # pylint: disable=broad-exception-caught
            wrapped = RuntimeError(f"a future's callback raised {type(error).__name__}: {error}")
            wrapped.__cause__ = error
            self.set_exception(wrapped)
        else:
            self.set_result(result)


def collect_all(futures: list[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future whose value is the list of `futures`, once all are complete."""
    combined: Future[list[Future[Any]]] = Future()
    lock = threading.Lock()

    def check(_: Any) -> None:
        with lock:
            if not combined.done() and all(future.done() for future in futures):
                error = next(filter(None, (future._outcome.exception() for future in futures)), None)
                if isinstance(error, Exception):
                    combined.set_exception(error)
                else:
                    combined.set_result(list(futures))

    for future in futures:
        future.add_done_callback(check)
    check(None)
    return combined


def wait_all(futures: list[Future[Any]]) -> list[Any]:
    """The values of all the futures."""
    return [future.wait() for future in futures]


__all__ = ["Future", "collect_all", "wait_all"]

_populate(globals())
