"""Check the rules of docs/architecture.md on who may import what, and on who may ask for the platform."""

import ast
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "torchshim"
OPS, PUBLIC = 3, 5  # the latter for PyTorch's public paths, and the top-level module
LAYERS = {"_ranks": 0, "_catalog": 0, "_inert": 0, "_einops": 0, "_deferred": 0, "_engine": 1, "_tensor": 2,
          "_stubs": 2, "_ops": OPS, "_api": 4, "_namespace": 4, "distributed": 6, "nn.parallel": 6,
          "nn.modules._sync_batchnorm": 6, "multiprocessing": 6, "_alias": 6, "nn.graph": 6, "moe": 7, "_commands": 7,
          "cli": 7, "__main__": 7}
MAY_IMPORT_JAX = ("_engine", "_ops", "distributed._transport")
JAX_PRIVATE, KNOWS_JAX_PRIVATE = ("jax._src", "jaxlib"), "_engine.backends.xla.private"
BACKENDS = "_engine.backends"


def inside(module, *prefixes):
    """Whether a dotted name is one of `prefixes` or lies below it."""
    return any(f"{module}.".startswith(f"{prefix}.") for prefix in prefixes)


def layer(module):
    """The height of a module, named without "torchshim."."""
    return next((height for prefix, height in LAYERS.items() if inside(module, prefix)), PUBLIC)


def imports(node):
    """The dotted names that a node imports. Of a name that is computed, the part that is written out."""
    if isinstance(node, ast.Import):
        return [item.name for item in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module}.{item.name}" for item in node.names]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
        first = node.args[0].values[0] if isinstance(node.args[0], ast.JoinedStr) else node.args[0]
        return [first.value.rstrip(".")] if isinstance(first, ast.Constant) else []
    return []


def fault(module, name):
    """What is wrong with an import, if anything."""
    top, _, rest = name.partition(".")
    if top in ("torch", "") and not inside(module, "_commands.verify"):  # that command runs programs on PyTorch
        return "use absolute imports of torchshim"
    if inside(name, *JAX_PRIVATE) and module != KNOWS_JAX_PRIVATE:
        return f"JAX's private API belongs in {KNOWS_JAX_PRIVATE}"
    if top == "jax" and not inside(module, *MAY_IMPORT_JAX):
        return f"only {', '.join(MAY_IMPORT_JAX)} may import JAX"
    if top == "torchshim" and layer(rest) > layer(module) and module != "_deferred":
        return "it lies in a higher layer"
    if inside(rest, "_engine") and rest.count(".") > 1 and layer(module) > OPS:
        return "above the ops, only what _engine/__init__.py shows may be used"
    return None


def asks_for_platform(node):
    """Whether a node reads a JAX device's platform."""
    return isinstance(node, ast.Attribute) and node.attr == "platform" and ast.unparse(node.value) not in (
        "sys", "platform")


def violations(package=PACKAGE):
    """A line for each place that breaks a rule."""
    for path in sorted(package.rglob("*.py")):
        module = ".".join(path.relative_to(package).with_suffix("").parts)
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            for name in imports(node):
                if reason := fault(module, name):
                    yield f"{path}:{node.lineno}: imports {name}; {reason}"
            if asks_for_platform(node) and not inside(module, BACKENDS):
                yield f"{path}:{node.lineno}: asks for the platform, which only {BACKENDS} may"


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or None)
