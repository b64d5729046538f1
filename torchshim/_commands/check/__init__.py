"""`torchshim check`: what source files use that is missing, inert or constrained."""

from __future__ import annotations

import argparse
import collections
import gc
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from torchshim._commands.check import sources
from torchshim._commands.check.catalog import ERROR, NOTE, WARNING
from torchshim._commands.check.libraries import Libraries, home_of
from torchshim._commands.check.walker import Walker

_WAIVER = re.compile(r"#.*\btorchshim:\s*ignore\b")


def _findings(path: str, unread: list[sources.Unread], libraries: Libraries | None) -> Iterator[dict[str, Any]]:
    """What one file uses. Whatever cannot be read of it goes to `unread`."""
    walker = Walker(home_of(path)[1])
    try:
        walker.walk(sources.read(path, unread))
    except RecursionError:
        unread.append(sources.Unread(path, None, None, "its expressions are nested too deeply"))
    if libraries is not None:
        libraries.begin(path)
        walker.found += [(source, node, finding) for source, node, known, called, guarded in walker.uses
                         for finding in libraries.findings(known, called, guarded)]
    for source, node, finding in sorted(walker.found, key=lambda item: (item[0].cell or 0, item[1].lineno,
                                                                       item[1].col_offset)):
        if not any(_WAIVER.search(line) for line in source.lines[node.lineno - 1:node.end_lineno]):
            column = len(source.lines[node.lineno - 1].encode()[:node.col_offset].decode(errors="ignore")) + 1
            yield {"file": path, "cell": source.cell, "line": node.lineno, "column": column, **finding._asdict()}


def _place(item: dict[str, Any]) -> str:
    parts = (item["file"], item["cell"] and f"cell {item['cell']}", item["line"], item.get("column"))
    return ":".join(str(part) for part in parts if part)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def main(options: argparse.Namespace) -> int:
    """Print the findings, and return the exit status."""
    unread: list[sources.Unread] = []
    paths = sources.find(options.paths, unread)
    libraries = None if options.no_libraries else Libraries(paths)
    gc.disable()  # it would take longer to look through the syntax trees than it takes to make them
    try:
        findings = [item for path in paths for item in _findings(path, unread, libraries)
                    if not (options.quiet and item["severity"] == NOTE)]
    finally:
        gc.enable()
    counts = collections.Counter(item["severity"] for item in findings)
    if options.json:
        print(json.dumps({"files": len(paths), "findings": findings, "unread": [item._asdict() for item in unread]},
                         indent=2))
    else:
        totals = [_counted(counts[name], name) for name in (ERROR, WARNING, NOTE) if name != NOTE or not options.quiet]
        text = "\n".join([
            *(f"{_place(item)}: {item['severity']}: {item['name']}: {item['message']}" for item in findings),
            *(f"{_place(item._asdict())}: not checked: {item.message}" for item in unread),
            f"{_counted(len(paths), 'file')}: {', '.join(totals)}" + f"; {len(unread)} not checked" * bool(unread)])
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 2 if unread else int(bool(counts[ERROR] or options.strict and counts[WARNING]))
