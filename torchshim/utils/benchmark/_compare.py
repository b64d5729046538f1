"""Tables of measurements: one for each label, with a column for each description and rows by threads and sub-label."""

from __future__ import annotations

import builtins
import math
from collections.abc import Iterable, Iterator, Sequence

from torchshim.utils.benchmark._measurement import Measurement, select_unit, trim_sigfig

_UNIT_NAMES = {"ns": "nanoseconds", "us": "microseconds", "ms": "milliseconds", "s": "seconds"}
# Up to each ratio to the best time, the terminal's style: bold green, blue, none, dim red and bold red.
_STYLES = ((1.01, "1;92"), (1.1, "1;34"), (2, ""), (5, "2;91"), (math.inf, "1;31"))
_Row = tuple[int, str | None, str]


def _row_of(item: Measurement) -> _Row:
    return item.num_threads, item.env, item.as_row_name


class Compare:
    """Arranges measurements. Those of one task are merged."""

    def __init__(self, results: Iterable[Measurement]) -> None:
        self._results: list[Measurement] = []
        self._trimmed = self._warned = False
        self._colours: str | None = None
        self.extend_results(results)

    def extend_results(self, results: Iterable[Measurement]) -> None:
        """Add measurements."""
        for item in results:
            if not isinstance(item, Measurement):
                raise ValueError(f"Compare takes the Measurements that a Timer gives, not a {type(item).__name__}")
            self._results.append(item)

    def trim_significant_figures(self) -> None:
        """Show only the digits that the times bear out."""
        self._trimmed = True

    def colorize(self, rowwise: bool = False) -> None:
        """Colour each time by its ratio to the best of its column, for as many threads, or of its row."""
        self._colours = "row" if rowwise else "column"

    def highlight_warnings(self) -> None:
        """Show the spread beside each time that varied too much."""
        self._warned = True

    def print(self) -> None:
        """Print the tables."""
        builtins.print(self)

    def __str__(self) -> str:
        by_label: dict[str, list[Measurement]] = {}
        for item in Measurement.merge(self._results):
            by_label.setdefault(item.label or item.stmt, []).append(item)
        return "\n".join(line for label, items in by_label.items() for line in self._table(label, items))

    def _text(self, item: Measurement, size: float) -> str:
        time, decimals = item.median / size, 1
        if self._trimmed and time:
            time = trim_sigfig(time, item.significant_figures)
            decimals = max(item.significant_figures - 1 - math.floor(math.log10(time)), 0)
        return f"{time:.{decimals}f}" + (f" (! {item.iqr / item.median:.0%})" if self._warned and item.has_warnings
                                         else "")

    def _coloured(self, text: str, item: Measurement | None, items: Sequence[Measurement]) -> str:
        if item is None or self._colours is None:
            return text
        best = min(other.median for other in items if (
            _row_of(other) == _row_of(item) if self._colours == "row"
            else (other.num_threads, other.description) == (item.num_threads, item.description)))
        style = next(style for ratio, style in _STYLES if not item.median > ratio * best)
        return f"\033[{style}m{text}\033[0m" if style else text

    def _table(self, label: str, items: Sequence[Measurement]) -> Iterator[str]:
        unit, size = select_unit(min(item.median for item in items))
        cells = {(_row_of(item), item.description): item for item in items}
        if len(cells) < len(items):  # they differ only in their statement or setup, and must not hide each other
            raise ValueError(f"two tasks under {label!r} would share a cell. Give each its own description.")
        several = len({item.env for item in items}) > 1
        names = {row: f"({row[1]})  " * several + " ".join(row[2].split())
                 for row in sorted(map(_row_of, items), key=lambda row: row[0])}
        widths = {column: max(len(column or ""), *(len(self._text(item, size)) for item in items
                                                   if item.description == column)) for _, column in cells}
        margin = max(map(len, names.values()))
        header = "  |  ".join([" " * (margin + 6), *((column or "").rjust(width) for column, width in widths.items())])
        yield f"[{f' {label} '.center(len(header) - 2, '-')}]"
        yield header
        threads = None
        for row, name in names.items():
            if row[0] != threads:
                threads = row[0]
                yield f"{threads} threads: ".ljust(len(header), "-")
            found = [(cells.get((row, column)), width) for column, width in widths.items()]
            yield "  |  ".join([f"      {name:<{margin}}", *(
                self._coloured((self._text(item, size) if item else "").rjust(width), item, items)
                for item, width in found)])
        yield f"\nTimes are in {_UNIT_NAMES[unit]} ({unit}).\n"
