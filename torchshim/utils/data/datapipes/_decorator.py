"""The decorators of DataPipe classes."""

from __future__ import annotations

from typing import Any

from torchshim._catalog.records import constrained
from torchshim.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe


class guaranteed_datapipes_determinism:
    """From its making to the end of its block, making a `non_deterministic` DataPipe raises."""

    demanded = False

    def __init__(self) -> None:
        self._previous, guaranteed_datapipes_determinism.demanded = guaranteed_datapipes_determinism.demanded, True

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        guaranteed_datapipes_determinism.demanded = self._previous


class non_deterministic:
    """Marks a class of IterDataPipe: always, or where a function of its arguments gives True."""

    def __init__(self, arg: Any) -> None:
        if not callable(arg) or isinstance(arg, type) and not issubclass(arg, IterDataPipe):
            raise TypeError(f"non_deterministic takes a class of IterDataPipe or a function, not {arg!r}")
        self.cls: Any = arg if isinstance(arg, type) else None
        self._applies = arg if self.cls is None else lambda *_args, **_kwargs: True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.cls is None:
            self.cls = non_deterministic(*args).cls
            if self.cls is None:
                raise TypeError(f"non_deterministic decorates a class of IterDataPipe, not {args[0]!r}")
            return self
        applies = self._applies(*args, **kwargs)
        if not isinstance(applies, bool):
            raise TypeError(f"the function of non_deterministic must return a bool, but gave {applies!r}")
        if applies and guaranteed_datapipes_determinism.demanded:
            raise TypeError(f"this {self.cls.__name__} would not be deterministic, which was demanded of all DataPipes")
        return self.cls(*args, **kwargs)


@constrained(unsupported={"enable_df_api_tracing": "There are no DataFrame pipes."})
class functional_datapipe:
    """Makes a class of DataPipe a method of all DataPipes of its kind, which pass themselves as its first argument."""

    def __init__(self, name: str, enable_df_api_tracing: bool = False) -> None:
        self.name, self.enable_df_api_tracing = name, enable_df_api_tracing

    def __call__(self, cls: Any) -> Any:
        plain = cls.cls if isinstance(cls, non_deterministic) else cls
        for kind in (IterDataPipe, MapDataPipe):
            if issubclass(plain, kind):
                kind.register_datapipe_as_function(self.name, cls)
        return cls
