"""Check that imports point down the layers, that only some layers import JAX, and that none imports PyTorch."""

import ast
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "torchshim"
PUBLIC = 5  # PyTorch's public paths, and the top-level module
LAYERS = {"_ranks": 0, "_catalog": 0, "_inert": 0, "_einops": 0, "_engine": 1, "_tensor": 2, "_stubs": 2, "_ops": 3,
          "_api": 4, "_namespace": 4, "distributed": 6, "nn.parallel": 6, "nn.modules._sync_batchnorm": 6, "multiprocessing": 6,
          "_alias": 6, "nn.graph": 6, "moe": 7, "_commands": 7, "cli": 7, "__main__": 7}
MAY_IMPORT_JAX = ("_engine", "_ops", "_api", "distributed._transport")


def inside(module, prefix):
    """Whether a dotted name is `prefix` or lies below it."""
    return f"{module}.".startswith(f"{prefix}.")


def layer(module):
    """The height of a module, named without "torchshim."."""
    return next((height for prefix, height in LAYERS.items() if inside(module, prefix)), PUBLIC)


def imports(path):
    """(line, dotted name) for everything that a file imports."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, item.name) for item in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.lineno, f"{'.' * node.level}{node.module}.{item.name}") for item in node.names)


def violations(package=PACKAGE):
    """A line for each import that breaks a rule."""
    for path in sorted(package.rglob("*.py")):
        module = ".".join(path.relative_to(package).with_suffix("").parts)
        for line, name in imports(path):
            top, _, rest = name.partition(".")
            if top in ("torch", ""):
                yield f"{path}:{line}: imports {name}; use absolute imports of torchshim"
            elif top in ("jax", "jaxlib") and not any(inside(module, prefix) for prefix in MAY_IMPORT_JAX):
                yield f"{path}:{line}: imports JAX, which only {', '.join(MAY_IMPORT_JAX)} may"
            elif top == "torchshim" and layer(rest) > layer(module):
                yield f"{path}:{line}: imports {name}, which lies in a higher layer"


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or None)
