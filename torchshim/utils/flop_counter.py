"""Counting the floating-point operations of products, convolutions and attention, by module."""

from __future__ import annotations

import bisect
import collections
import contextlib
import threading
import warnings
from collections.abc import Callable
from typing import Any

from torchshim import ops
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._ops import flops
from torchshim._tensor.nodes import Node
from torchshim._tensor.watching import Recording, watching
from torchshim.autograd.profiler_util import _grid
from torchshim.nn.modules.module import Module, register_module_forward_hook, register_module_forward_pre_hook

__all__ = ["FlopCounterMode"]

_GLOBAL = "Global"


class _Modules:
    """The names of the modules whose `forward` is under way, now and when each node of the tape was made."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._names: dict[Module, str] = {}
        self._history: list[tuple[int, tuple[str, ...]]] = [(-1, (_GLOBAL,))]

    def _note(self, running: tuple[str, ...]) -> None:
        self._history.append((-Node((), ()).rank, running))

    def enter(self, module: Module, _: Any) -> None:
        """A forward pre-hook."""
        if threading.get_ident() == self._thread:
            if module not in self._names:
                for name, member in module.named_modules(prefix=type(module).__name__):
                    self._names.setdefault(member, name)
            self._note((*self._history[-1][1], self._names[module]))

    def leave(self, *_: Any) -> None:
        """A forward hook."""
        if threading.get_ident() == self._thread:
            self._note(self._history[-1][1][:-1] or (_GLOBAL,))

    def around(self, node: Node | None) -> set[str]:
        """The modules in which a node was made, or those that are running."""
        place = 0 if node is None else bisect.bisect(self._history, -node.rank, key=lambda entry: entry[0])
        return set(self._history[place - 1][1])


@constrained(ignored={"mods": "Modules are found as they are called."},
             unsupported={"custom_mapping": "The counts come from torchshim's own kernels."},
             differences="Attention and `LSTM` are counted on every device, as the products that define them; PyTorch "
             "leaves out its fused CPU kernels. A recurrent layer's backward pass includes the gradient of its first "
             "state. One kernel has one name, where PyTorch may split it.")
class FlopCounterMode:
    """Counts the work of a block, forward and backward. Shapes suffice, so tensors on `meta` cost nothing."""

    def __init__(self, mods: Any = None, depth: int = 2, display: bool = True, custom_mapping: Any = None) -> None:
        del custom_mapping
        if mods is not None:
            warnings.warn("FlopCounterMode finds the modules by itself; leave `mods` out", stacklevel=2)
        self.depth, self.display = depth, display
        self._counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self._modules, self._hooks = _Modules(), contextlib.ExitStack()

    def __enter__(self) -> FlopCounterMode:
        self._counts.clear()
        self._hooks.close()
        self._modules = _Modules()
        self._hooks.enter_context(register_module_forward_pre_hook(self._modules.enter))
        self._hooks.enter_context(register_module_forward_hook(self._modules.leave, always_call=True))
        self._hooks.enter_context(watching(self._watch))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._hooks.close()
        self._modules = _Modules()
        if self.display:
            print(self.get_table())

    def _watch(self, recording: Recording, proceed: Callable[[], list[Any]]) -> list[Any]:
        if counted := flops.count(recording):
            for module in sorted(self._modules.around(recording.node)):
                self._counts[module][counted[0]] += counted[1]
        return proceed()

    def get_total_flops(self) -> int:
        """All the operations of the block."""
        return sum(self._counts.get(_GLOBAL, {}).values())

    def get_flop_counts(self) -> dict[str, dict[Any, int]]:
        """The operations by module and by operator of `torch.ops.aten`. The module "Global" has them all."""
        return {module: {getattr(ops.aten, name): count for name, count in counts.items()}
                for module, counts in self._counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        """The counts as text, for modules down to `depth` levels."""
        depth, total = self.depth if depth is None else depth, self.get_total_flops()
        scale = min(max(len(str(total)) - 2, 0) // 3, 4)
        rows = []
        for module in sorted(self._counts, key=lambda name: (name != _GLOBAL, name)):
            level = 0 if module == _GLOBAL else module.count(".") + 1
            if depth is None or level <= depth:
                rows.append((" " * level + module, self._counts[module].total()))
                rows += [(f"{' ' * level} - aten.{name}", count) for name, count in self._counts[module].items()]
        width = max((len(name) for name, _ in rows), default=0)
        return "\n".join(_grid({
            "Module".ljust(width): [name.ljust(width) for name, _ in rows],
            "FLOP": [f"{count / 1000 ** scale:.3f}{' KMBT'[scale]}".strip() for _, count in rows],
            "% Total": [f"{count / total:.2%}" for _, count in rows]}))


_populate(globals())
