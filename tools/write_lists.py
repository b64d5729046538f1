"""Write SupportedList.md and ConstraintList.md from the metadata in the code.

With `--check`, write nothing and exit 1 if a list is stale.
"""

import importlib
import sys
import textwrap
from pathlib import Path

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


def supported_list(namespaces):
    """The lines of SupportedList.md."""
    lines = ["# Supported list", "", NOTICE, "",
             "PyTorch 2.13's public names, and their state in torchshim. A supported name is compared with PyTorch by",
             "a test; one marked * has an entry in [ConstraintList.md](ConstraintList.md). An inert name exists so",
             "that imports work, and does not do PyTorch's work. A missing name raises an error that says so.",
             "Extensions are names that PyTorch does not have.", "",
             "| Namespace | Supported | Inert | Missing | In PyTorch |", "|---|--:|--:|--:|--:|"]
    counts = {item.name: (len(item.supported), len(item.inert), len(item.missing), item.total) for item in namespaces}
    lines += [f"| [{name}](#{name.replace('.', '').lower()}) | {' | '.join(map(str, row))} |"
              for name, row in counts.items()]
    lines += [f"| **Total** | {' | '.join(f'**{sum(column)}**' for column in zip(*counts.values()))} |", ""]
    for item in namespaces:
        marked = {name.partition(".")[0] for name, _ in item.constraints()}
        lines += opening(item)
        lines += paragraph("Supported", [f"`{name}`" + "\\*" * (name in marked) for name in item.supported])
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
    sys.path.insert(0, str(ROOT))
    known = importlib.import_module("testing.opinfo.known")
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
            count = f"{len(item.supported)} of PyTorch's {item.total} names are supported."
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
