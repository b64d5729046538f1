"""One sharded parameter: the shard that the optimizer sees, and the whole that stands in for it during computation."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from torchshim._engine import Failure, Value, spec_of
from torchshim._ops.gradients import register_post_accumulate_grad_hook, set_data
from torchshim._tensor import primitives
from torchshim._tensor.dtypes import dtype as DType
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor, wrap
from torchshim.distributed.fsdp._movement import Cut
from torchshim.distributed.fsdp._policies import cast_floats
from torchshim.distributed.fsdp._spread import Spread
from torchshim.distributed.tensor import DTensor, distribute_tensor
from torchshim.distributed.tensor._dtensor import from_piece
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter, is_lazy
from torchshim.utils._swapping import exchange

Site = tuple[Module, str]  # where a parameter is registered; a tied one has several


class _Freed(Failure):
    """Stands for the contents of a whole parameter that is not gathered."""

    def __init__(self, name: str) -> None:
        super().__init__(RuntimeError(name))

    def error(self) -> BaseException:
        return RuntimeError(
            f"the sharded parameter {self.message!r} was read while it was not gathered. A backward pass gathers it on "
            "reaching an output of its module: return every tensor that the loss uses, in tuples, lists, dicts or "
            "dataclasses, or pass reshard_after_forward=False.")


# By the id of a parameter that was sharded. If it is still in use elsewhere, that unit shares the shard.
_replaced: dict[int, weakref.ref[Member]] = {}


def sharded_before(original: Tensor) -> Member | None:
    """The member that has taken the place of a parameter in another unit."""
    reference = _replaced.get(id(original))
    return reference() if reference else None


class Member:
    """A parameter of a unit. `twins` are the members, in all units, that have the same shard."""

    def __init__(self, name: str, original: Any, sites: list[Site], spread: Spread, dim: int | None) -> None:
        """`original` only says what is tied to what. The contents are those at the first site."""
        source = sites[0][0]._parameters[sites[0][1]]
        if is_lazy(source):
            raise RuntimeError(f"the lazy parameter {name!r} has no shape yet; run its module once before sharding it")
        self.name, self.sites = name, sites
        self.on_gradient: Callable[[Tensor], None] = lambda _: None
        # Under tensor parallelism, what we gather is itself this rank's part.
        self._outer = (source.device_mesh, source.placements) if isinstance(source, DTensor) else None
        own = source._local_tensor if self._outer else source
        self.cut = Cut(own._layout.shape, dim if spread.shards is not None and own.ndim else None)
        self.whole = Parameter(wrap(Value(spec_of(own._layout.shape, own._layout.spec.dtype, "meta"))), False)
        self.unreduced: Tensor | None = None  # the gradient of the whole, while it waits for synchronisation
        self.unreplicated: Tensor | None = None  # that of the shard, while it waits for the replicas
        self.summoned: Parameter | None = None
        self._shown: Tensor | None = None
        twin = sharded_before(original)
        self.twins: list[Member] = [] if twin is None else twin.twins
        self.shard: Any = twin.shard if twin else Parameter(spread.shard(source, self.cut), source.requires_grad)
        if twin is None:
            vars(self.shard).update(source._attributes() if self._outer else vars(source))
        elif (twin.cut, twin.shard.device_mesh) != (self.cut, spread.mesh_for(source)):
            raise ValueError(f"the parameter {name!r} is tied to one that is already sharded in another way; shard "
                             "both modules in one call, as fully_shard([first, second])")
        self.twins.append(self)
        _replaced[id(original)] = weakref.ref(self)
        weakref.finalize(original, _replaced.pop, id(original), None)
        self.show(None)

    @property
    def local(self) -> Tensor:
        """This rank's elements."""
        return self.shard._local_tensor.detach()

    def stamp(self) -> tuple[Any, ...]:
        """Changes on all ranks at once when the shard is updated."""
        return id(self.shard), self.shard._local_tensor._version

    def show(self, tensor: Tensor | None) -> None:
        """Register a tensor at every site; for None, the shard."""
        self._shown = tensor
        for module, name in self.sites:
            module._parameters[name] = self.shard if tensor is None else tensor

    def adopt(self) -> None:
        """Take over a parameter that `to_empty` or a load has put in the place of the shard, and tie it again."""
        for module, name in self.sites if self._shown is None else ():
            found = module._parameters.get(name)
            if found is not self.shard:
                if not isinstance(found, DTensor) or any(getattr(found, key) != getattr(self.shard, key)
                                                         for key in ("shape", "device_mesh", "placements")):
                    raise RuntimeError(f"the sharded parameter {self.name!r} was replaced by something that is not "
                                       "sharded as it was. Change and tie parameters before sharding them.")
                for twin in self.twins:
                    twin.shard = found
                    twin.show(twin._shown)
                return

    def inhabit(self, original: Tensor) -> None:
        """Have the object that was the parameter be the shard, for an optimizer that already holds it."""
        exchange(original, self.shard)
        for twin in self.twins:
            twin.shard = original
            twin.show(twin._shown)

    def fill(self, contents: Tensor) -> None:
        """Make `contents` the whole, also for the operations on the tape that have saved it."""
        self._move_to(contents._storage)
        set_data(self.whole, contents)

    def free(self) -> None:
        """Let go of the whole. A view of it that the program holds keeps its contents."""
        layout = self.whole._layout
        self._move_to(Storage(Value(layout.spec, None, _Freed(self.name)), layout))
        self.show(None)

    def _move_to(self, storage: Storage) -> None:
        old, self.whole._storage = self.whole._storage, storage
        cell = old.cell and old.cell()
        if cell:
            cell.storage, storage.cell, old.cell = storage, old.cell, None

    def show_whole(self) -> None:
        """Register the whole at every site."""
        first = self.whole._leaf is None
        self.whole.requires_grad_(self.shard.requires_grad)
        if first and self.shard.requires_grad:
            register_post_accumulate_grad_hook(self.whole, self.on_gradient)
        shown: Tensor = self.whole
        if self._outer is not None:
            shown = from_piece(self.whole, *self._outer, self.shard.shape)
            vars(shown)["_is_param"] = True
        self.show(shown)

    def take_gradient(self) -> Tensor | None:
        """The gradient of the whole, which is left without one."""
        grad, self.whole._grad = self.whole._grad, None
        return grad

    def collect_gradient(self, dtype: DType | None) -> bool:
        """Add the gradient of the whole to `unreduced`, in `dtype`. False if there is none."""
        grad = cast_floats(self.take_gradient(), dtype)
        if grad is not None:
            self.unreduced = grad if self.unreduced is None else primitives.add(self.unreduced, grad)
        return grad is not None

    def deliver(self, part: Tensor) -> None:
        """Add this rank's part of a reduced gradient to the shard's, and run the shard's hooks."""
        leaf = self.shard._local_tensor._leaf
        if leaf is not None:
            leaf.backward([primitives.cast(part, self.shard.dtype)])


@no_grad()
def sharded_like(shard: Any, whole: Tensor) -> Any:
    """A tensor that every rank has whole, divided as `shard` is. No data moves between ranks."""
    mesh, placements = shard.device_mesh, shard.placements
    piece = distribute_tensor(whole.detach(), mesh, placements, src_data_rank=None)._local_tensor
    return from_piece(piece if shard.is_meta else piece.to(shard.device), mesh, placements, shard.shape)
