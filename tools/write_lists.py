"""Write SupportedList.md and ConstraintList.md from the metadata in the code.

With `--check`, write nothing and exit 1 if a list is stale.
"""

import collections
import importlib
import sys
import textwrap
from pathlib import Path

from torchshim._catalog.missing import pytorch_index
from torchshim._catalog.records import COMMON
from torchshim._catalog.survey import other_inert_names, survey

ROOT = Path(__file__).parents[1]
NOTICE = "<!-- Written by tools/write_lists.py. Change the metadata in the code, not this file. -->"


def paragraph(title, names):
    """A titled run of names."""
    return [textwrap.fill(f"**{title} ({len(names)}):** " + ", ".join(names), 120), ""] if names else []


def opening(namespace):
    """A section's heading and the constraints that hold throughout it."""
    common = [f"- {sentence}" for sentence in sorted(set(COMMON.get(namespace.name, ())))]
    return [f"## {namespace.name}", "", *common, *[""] * bool(common)]


def from_root(module):
    """A module of the tests or tools."""
    sys.path.insert(0, str(ROOT))
    return importlib.import_module(module)


def untested_names(namespaces):
    """By namespace, the names that are provided and that no test calls."""
    untested = from_root("tools.tested_names").untested(namespaces)
    return {item.name: [name for name in item.supported if f"{item.name}.{name}" in untested] for item in namespaces}


def counts_table(rows):
    """Rows of counts by name, and their total."""
    return ["| Namespace | Supported | Untested | Inert | Missing | In PyTorch |", "|---|--:|--:|--:|--:|--:|",
            *(f"| {name} | {' | '.join(map(str, row))} |" for name, row in rows.items()),
            f"| **Total** | {' | '.join(f'**{sum(column)}**' for column in zip(*rows.values()))} |", ""]


def overview(namespaces, untested):
    """The counts. Further namespaces of which nothing is provided share a row with their neighbours."""
    core, further = {}, collections.defaultdict(lambda: (0,) * 5)
    for item in namespaces:
        row = (len(item.supported) - len(untested[item.name]), len(untested[item.name]), len(item.inert),
               len(item.missing), item.total)
        label = f"[{item.name}](#{item.name.replace('.', '').lower()})"
        if item.name in pytorch_index()["core"] or not item.total:
            core[label] = row
            continue
        if not has_section(item):
            depth = 3 if item.name.startswith(("torch.distributed.", "torch.utils.")) else 2
            label = f"{'.'.join(item.name.split('.')[:depth])}.\\*"
        further[label] = tuple(map(sum, zip(further[label], row)))
    totals = [sum(column) for column in zip(*core.values(), *further.values())]
    return [f"In all, {totals[0]} of {totals[-1]} names are supported.", "", "## The core namespaces", "",
            *counts_table(core), "## All other public namespaces", "",
            "A name counts here once, at its shortest path, and only if no core namespace has it. A row with a star",
            "sums up the modules, at that path and below, of which nothing is provided.", "",
            *counts_table(further)]


def has_section(namespace):
    """Whether a namespace's names are listed."""
    return (namespace.name in pytorch_index()["core"] or namespace.name in COMMON
            or len(namespace.missing) < namespace.total)


def supported_list(namespaces):
    """The lines of SupportedList.md."""
    untested = untested_names(namespaces)
    lines = ["# Supported list", "", NOTICE, "",
             "PyTorch 2.13's public names, and their state in torchshim. A supported name is",
             "[called by a test](docs/testing.md#what-supported-rests-on), and an untested one is only provided.",
             "One marked * has an entry in [ConstraintList.md](ConstraintList.md). An inert name exists so that",
             "imports work, and does not do PyTorch's work. A missing name raises an error that says so. Extensions",
             "are names that PyTorch does not have.", "", *overview(namespaces, untested)]
    for item in filter(has_section, namespaces):
        marked = {name.partition(".")[0] for name, _ in item.constraints()}
        lines += opening(item)
        for title, wanted in (("Supported", False), ("Untested", True)):
            lines += paragraph(title, [f"`{name}`" + "\\*" * (name in marked) for name in item.supported
                                       if (name in untested[item.name]) == wanted])
        for title, names in (("Extensions", item.extensions), ("Inert", item.inert), ("Missing", item.missing)):
            lines += paragraph(title, [f"`{name}`" for name in names])
    return [*lines, "## Other inert names", "",
            "These belong to PyTorch's compilers and internals, and exist so that libraries can be imported.", "",
            *table("What it does here", other_inert_names())]


def sentences(record):
    """A name's constraints as text."""
    return [*[f"Extension: {record.extension}"] * bool(record.extension),
            *[f"Inert: {record.inert}"] * bool(record.inert),
            *(f"`{name}` is not supported, and raises. {why}" for name, why in record.unsupported.items()),
            *(f"`{name}` has no effect. {why}" for name, why in record.ignored.items()), *record.differences]


def table(heading, pairs):
    """(name, text) pairs as rows, with the names that share a text in one."""
    rows = {}
    for name, text in pairs:
        rows.setdefault(text.replace("|", "\\|"), []).append(f"`{name}`")
    body = [f"| {', '.join(names)} | {text} |" for text, names in rows.items()]
    return [f"| Name | {heading} |", "|---|---|", *body, ""] if body else []


def database_differences():
    """What the comparison with PyTorch's own test databases knows to differ."""
    known = from_root("testing.opinfo.known")
    kinds = {known.Difference: "Differs", known.Tolerance: "Rounding", known.Compare: "Not unique",
             known.Widened: "Closer to the exact result"}
    return [(name, f"{kinds[type(entry)]}{f' ({entry.dtypes})' if entry.dtypes else ''}: {entry.reason}")
            for name, entries in sorted(known.entries().items()) for entry in entries]


def constraint_list(namespaces):
    """The lines of ConstraintList.md."""
    lines = ["# Constraint list", "", NOTICE, "",
             "Where torchshim departs from PyTorch 2.13. Each section opens with what holds for its whole namespace.",
             "[SupportedList.md](SupportedList.md) shows which names exist.", ""]
    for item in namespaces:
        rows = table("Constraints", [(name, " ".join(sentences(record))) for name, record in item.constraints()])
        if rows or COMMON.get(item.name):
            count = f"{len(item.supported)} of PyTorch's {item.total} names are provided."
            lines += [*opening(item), count, "", *rows]
    return [*lines, "## On PyTorch's operator database", "",
            "What the tests know to differ on the samples of `op_db`, under its names.", "",
            *table("Difference", database_differences())]


def main():
    """Write the lists, or check them."""
    namespaces = [item for item in survey() if item.total or COMMON.get(item.name)]
    for name, lines in (("SupportedList.md", supported_list), ("ConstraintList.md", constraint_list)):
        path, text = ROOT / name, "\n".join(lines(namespaces))
        if "--check" not in sys.argv:
            path.write_text(text, "utf-8")
        elif not path.exists() or path.read_text("utf-8") != text:
            sys.exit(f"{name} is stale. Run python tools/write_lists.py")


if __name__ == "__main__":
    main()
