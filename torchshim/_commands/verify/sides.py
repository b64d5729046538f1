"""What each run does with a value that it sees: PyTorch's writes it down, and torchshim's compares it."""

from __future__ import annotations

import argparse
import collections
import json
import linecache
import multiprocessing
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from torchshim._commands.verify import tolerance
from torchshim._tensor.twister import STATE, WORDS

_SHOWN_FRAMES = 4


class Seen(NamedTuple):
    """A tensor at one point of the script. `kind` is what it counts as, such as "output" or "gradient"."""

    kind: str
    label: str
    tensor: Any
    origin: str = ""  # the line where its module is called, if the present line does not show that
    outermost: bool = False  # whether it is the output of a module that no other has called


class Side:
    """One of the two runs. `torch` is PyTorch or torchshim."""

    def __init__(self, job: argparse.Namespace) -> None:
        self.job = job
        self.torch: Any = None
        self.steps = 0  # the updates that are done
        self.counts: collections.Counter[str] = collections.Counter()
        self.notes: dict[str, None] = {}
        self._owner = os.getpid(), threading.get_ident()

    def in_main_thread(self) -> bool:
        """False in other threads and in DataLoader workers, whose calls come in no fixed order."""
        return self._owner == (os.getpid(), threading.get_ident())

    def see(self, values: Sequence[Seen]) -> None:
        """Take the tensors of one event."""
        raise NotImplementedError

    def share(self, label: str, tensor: Any) -> Any:
        """A random draw that the two cannot make alike: both go on with PyTorch's, and with its random state."""
        raise NotImplementedError

    def remember(self, parameters: Sequence[Any]) -> None:
        """An update of these parameters begins."""

    def finish(self) -> NoReturn:
        """The script has ended."""
        raise NotImplementedError

    def stop(self, **verdict: Any) -> NoReturn:
        """Write the verdict and end the process, past any `except` or `finally` of the script's."""
        Path(self.job.verdict).write_text(json.dumps({"counts": self.counts, "notes": list(self.notes), **verdict}),
                                          "utf-8")
        for child in multiprocessing.active_children():
            child.kill()
        os._exit(0)

    def lines(self) -> list[str]:
        """The present stack without the frames of either framework, the innermost first."""
        skipped = ("torch", "torchshim", "runpy", "contextlib", "functools")
        return [f"{frame.f_code.co_filename}:{line}: {linecache.getline(frame.f_code.co_filename, line).strip()}"
                for frame, line in traceback.walk_stack(sys._getframe())
                if str(getattr(frame.f_globals.get("__spec__"), "name", "")).partition(".")[0] not in skipped
                and not frame.f_code.co_filename.startswith(("<", os.path.dirname(__file__)))]

    def _array(self, tensor: Any) -> np.ndarray:
        tensor = tensor.detach().clone()  # NumPy must not share the script's own memory
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()
        return tensor.resolve_conj().resolve_neg().numpy()

    def _stream(self) -> int | None:
        """A number that tells where the random stream stands."""
        try:
            state = self._array(self.torch.get_rng_state()).tobytes()
        except RuntimeError:  # PyTorch lets nothing be read inside torch.func
            return None
        _, left, _, _, *words = STATE.unpack(state)[:4 + WORDS]
        return hash((left, *words))


def _form(tensor: Any) -> str:
    return "None" if tensor is None else f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}"


class Recorder(Side):
    """PyTorch's run. For each event it writes a header and then the arrays.

    A header is (labels and forms, the random stream's place, the size of the gradients). The last is (None, whether
    the script ran to its end, 0).
    """

    def __init__(self, job: argparse.Namespace) -> None:
        super().__init__(job)
        # Unbuffered, or a forked worker would write the buffer again.
        self._file = open(job.records, "wb", buffering=0)  # pylint: disable=consider-using-with

    def _write(self, item: Any) -> None:
        content = memoryview(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        try:
            while content:
                content = content[self._file.write(content):]
        except OSError as error:
            self.stop(problem=f"PyTorch's values could not be kept: {error}. Lower --megabytes, or set TMPDIR.")

    def _readable(self, tensor: Any) -> np.ndarray | None:
        try:
            return None if tensor is None else self._array(tensor)
        except (RuntimeError, TypeError):  # on the meta device, sparse, or inside vmap
            return None

    def see(self, values: Sequence[Seen]) -> None:
        arrays = [self._readable(item.tensor) for item in values]
        scale = max((tolerance.typical(array) for item, array in zip(values, arrays)
                     if item.kind == "gradient" and array is not None), default=0.0)
        self._write(([(item.label, _form(item.tensor)) for item in values], self._stream(), scale))
        for item, array in zip(values, arrays):
            self._write(array)
            self.counts[item.kind] += 1
        if values[0].kind == "update" and self.steps + 1 >= self.job.steps:
            self._end(f"step {self.steps + 1}")
        if self._file.tell() >= self.job.megabytes << 20:
            self._end(f"the limit of {self.job.megabytes} MiB, in step {self.steps + 1}")

    def share(self, label: str, tensor: Any) -> Any:
        self._write(([(label, _form(tensor))], 0, 0.0))
        self._write((self._array(tensor), self._array(self.torch.get_rng_state())))
        return tensor

    def _end(self, reason: str, complete: bool = False) -> NoReturn:
        self._write((None, complete, 0.0))
        self.stop(end=reason, version=str(self.torch.__version__))

    def finish(self) -> NoReturn:
        self._end("the end of the script", complete=True)


class Comparer(Side):
    """torchshim's run. It takes over each value of PyTorch's that agrees, so that rounding cannot build up."""

    def __init__(self, job: argparse.Namespace) -> None:
        super().__init__(job)
        self._file = open(job.records, "rb")  # pylint: disable=consider-using-with
        self._next = pickle.load(self._file)
        self._coarsest = 0.0  # a float32 gradient is only as exact as the 16-bit values that it came from
        self._before: dict[int, np.ndarray] = {}  # each parameter's value as an update begins

    def _depart(self, headline: str, details: str = "", origin: str = "", stream: int | None = None) -> NoReturn:
        stack = self.lines()
        own = [line for line in stack if "site-packages" not in line]
        shown = dict.fromkeys([*stack[:1], *own[:_SHOWN_FRAMES]])
        text = [f"In step {self.steps + 1}, {headline}", *[f"  {details}"] * bool(details),
                *(f"  at {line}" for line in shown), *[f"  its module is called at {origin}"] * bool(origin)]
        if stream not in (None, self._stream()):
            text.append("The random streams have parted by now: something has drawn other numbers than PyTorch's.")
        self.stop(departure="\n".join(text))

    def _expect(self, values: Sequence[Seen]) -> None:
        """Stop unless PyTorch's next event has the same tensors."""
        theirs = self._next[0] or []
        for item, (label, form) in zip(values, theirs):
            if item.label != label:
                self._depart(f"the runs take different paths: torchshim comes to {item.label}, and PyTorch to {label}.")
            if _form(item.tensor) != form:
                self._depart(f"{label} is {_form(item.tensor)} on torchshim and {form} on PyTorch.", "", item.origin)
        if len(values) != len(theirs):
            side, label = (("torchshim", values[len(theirs)].label) if len(values) > len(theirs)
                           else ("PyTorch", theirs[len(values)][0]))
            self._depart(f"the runs take different paths: only {side} comes to {label}.")

    def _advance(self) -> None:
        self._next = pickle.load(self._file)
        if self._next[:2] == (None, False):
            self.stop()

    def _rtol(self, item: Seen) -> float:
        default = tolerance.precision(item.tensor)[0]
        if item.kind not in ("parameter", "update"):
            default = self._coarsest = max(self._coarsest, default)
        return default if self.job.rtol is None else self.job.rtol

    def _atol(self, rtol: float, scale: float) -> float:
        """A gradient that should cancel to zero is rounding noise at the size of the others."""
        return (rtol / 100 if self.job.atol is None else self.job.atol) + rtol * scale / 10

    def _take_over(self, item: Seen, expected: np.ndarray) -> None:
        if 0 not in item.tensor.stride():
            item.tensor.data.copy_(self.torch.from_numpy(expected))

    def _allowance(self, item: Seen, expected: np.ndarray, scale: float) -> np.ndarray | None:
        if expected.dtype.kind not in "fc":
            return None
        rtol, spacing = self._rtol(item), tolerance.precision(item.tensor)[1]
        if item.kind == "update":  # judged by the size of the change, which is far below that of the parameter
            start = self._before.pop(id(item.tensor), 0)
            return tolerance.allowance(expected - start, rtol, 0) + 2 * spacing * np.abs(expected)
        return tolerance.allowance(expected, rtol, self._atol(rtol, scale))

    def see(self, values: Sequence[Seen]) -> None:
        _, stream, scale = self._next
        self._expect(values)
        for item in values:
            expected = pickle.load(self._file)
            if expected is None:
                if item.tensor is not None:
                    self.notes["Tensors that are sparse, on the meta device or inside vmap were not compared."] = None
                continue
            ours = self._array(item.tensor)
            with np.errstate(all="ignore"):
                allowed = self._allowance(item, expected, scale)
            if details := tolerance.departure(ours, expected, allowed):
                self._depart(f"{item.label} departs from PyTorch's.", details, item.origin, stream)
            if not np.array_equal(ours, expected):
                self._take_over(item, expected)
            self.counts[item.kind] += 1
        self._advance()

    def remember(self, parameters: Sequence[Any]) -> None:
        self._before.update({id(item): self._array(item) for item in parameters})

    def share(self, label: str, tensor: Any) -> Any:
        self._expect([Seen("draw", label, tensor)])
        drawn, state = pickle.load(self._file)
        self.torch.set_rng_state(self.torch.tensor(state))
        self._advance()
        return self.torch.tensor(drawn, dtype=tensor.dtype)

    def finish(self) -> NoReturn:
        self._expect([])
        self.stop()
