"""Running a function on the pieces of DTensors, given a label for each dimension as `einsum` has.

Dimensions with one label are sharded alike, and one labelled None is needed whole. A label that the result lacks is
summed over, so sharding it makes the result partial. Each axis of the mesh is planned by itself.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple

from torchshim._engine import report
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._contents import Contents, Origin, note_write, piece_of, write_back
from torchshim.distributed.tensor._dtensor import DTensor, from_piece, with_strides
from torchshim.distributed.tensor._geometry import REPLICATE, SHARDS, SUM, Placements
from torchshim.distributed.tensor._moves import Route, copied, moved
from torchshim.distributed.tensor.placement_types import Partial, Placement

Labels = Sequence[Hashable | None]


class Rule(NamedTuple):
    """What is known of a function. Operands are given by position."""

    operands: Sequence[Labels]
    result: Labels = ()  # of every tensor that it returns; dimensions beyond these are whole
    factors: Collection[int] = ()  # it is linear in each of these, so one may be partial
    terms: Collection[int] = ()  # it adds these up, or adds them to the product of the factors
    in_place: bool = False  # the first operand receives the result, so the others come to it
    partial: Partial = SUM  # how the results for the shards of a label that the result lacks combine


class _Choice(NamedTuple):
    """The plan for one axis of the mesh."""

    operands: Sequence[Placement]
    result: Placement


def _keep_partial(rule: Rule, given: Sequence[Placement]) -> _Choice | None:
    """The plan that leaves the operands partial, if the function is linear in them."""
    partial = [place for place, item in enumerate(given) if isinstance(item, Partial)]
    kind: Any = given[partial[0]] if partial else None
    if kind is None or kind.reduce_op not in ("sum", "avg") or rule.in_place and partial[0] or any(
            item not in (kind, REPLICATE) for item in given):
        return None
    factors = [place for place in partial if place not in rule.terms]
    if len(factors) == 1 and factors[0] in rule.factors or not rule.factors and partial == sorted(rule.terms):
        return _Choice([kind if place in rule.terms else item for place, item in enumerate(given)], kind)
    return None


def _choose(rule: Rule, tensors: Sequence[DTensor], axis: int) -> _Choice:
    """Of the labels that are sharded along an axis, keep the one for which the fewest bytes must move."""
    given: list[Any] = [tensor._placements[axis] for tensor in tensors]

    def keeping(label: Hashable, shard: Placement) -> _Choice:
        result = _geometry.on_dim(shard, rule.result.index(label)) if label in rule.result else rule.partial
        return _Choice([_geometry.on_dim(shard, labels.index(label)) if label in labels
                        else result if isinstance(result, Partial) and place in rule.terms else REPLICATE
                        for place, labels in enumerate(rule.operands)], result)

    def cost(choice: _Choice) -> int:
        return sum(tensor._layout.spec.nbytes for tensor, old, new in zip(tensors, given, choice.operands)
                   if isinstance(old, SHARDS) and old != new)

    leading = given[:1] if rule.in_place else given
    choices = [keeping(labels[item.dim], item) for labels, item in zip(rule.operands, leading)
               if isinstance(item, SHARDS) and labels[item.dim] is not None]
    if choices:
        return choices[0] if len(choices) == 1 else min(choices, key=cost)
    return _keep_partial(rule, given) or _Choice([REPLICATE] * len(given), REPLICATE)


def _prepared(name: str, tensor: DTensor, wanted: Placements, result: Placements) -> Tensor:
    """An operand's piece. Where the ranks do different work with one replica, each finds a part of its gradient."""
    piece, mesh = piece_of(tensor), tensor._mesh
    arriving = tuple(REPLICATE if isinstance(own, Partial) else own if own != REPLICATE or made == REPLICATE
                     else made if isinstance(made, Partial) and made.reduce_op == "avg" else SUM
                     for own, made in zip(wanted, result))
    leaving = _geometry.reduced(tensor._placements)
    if wanted == tensor._placements and (arriving == leaving or not (mode.grad and edge_of(piece))):
        return piece
    if any(isinstance(old, SHARDS) and not isinstance(new, SHARDS) and mesh.size(axis) > 1
           for axis, (old, new) in enumerate(zip(tensor._placements, wanted))):
        report.note(f"{name} gathered a sharded tensor")
    return moved(piece, mesh, tensor._layout.shape, Route(tensor._placements, wanted), Route(arriving, leaving))


def _sizes(rule: Rule, tensors: Sequence[DTensor]) -> dict[Hashable, int] | None:
    """The global size of each label; None if the operands do not fit the rule."""
    sizes: dict[Hashable, int] = {}
    for tensor, labels in zip(tensors, rule.operands):
        if len(labels) != tensor.ndim or any(label is not None and sizes.setdefault(label, size) != size
                                             for label, size in zip(labels, tensor._layout.shape)):
            return None
    return sizes


def whole(tensors: Sequence[Tensor]) -> Rule:
    """The rule that is right for any function: every rank computes it on the whole operands."""
    return Rule([[None] * tensor.ndim for tensor in tensors])


class Run:
    """One call, from the choice of placements to the DTensors of its result."""

    def __init__(self, name: str, tensors: Sequence[DTensor], rule: Rule) -> None:
        sizes = _sizes(rule, tensors)
        if sizes is None:  # the function then raises, and alike on every rank
            rule = whole(tensors)
        self.tensors, self.rule, self.sizes, self.mesh = tensors, rule, sizes or {}, tensors[0]._mesh
        choices = [_choose(rule, tensors, axis) for axis in range(self.mesh.ndim)]
        self.placements: list[Placements] = list(zip(*(choice.operands for choice in choices)))
        self.result: Placements = tuple(choice.result for choice in choices)
        self.pieces = [_prepared(name, tensor, wanted, self.result) for tensor, wanted in zip(tensors, self.placements)]
        self._written: list[bool] = [False] * len(tensors)
        self._linked: dict[int, Contents] = {}

    def compute(self, function: Callable[..., Any]) -> Any:
        """Call a function of the pieces. What it writes to a redistributed copy also reaches the operand."""
        before = [piece._version + piece._storage.version for piece in self.pieces]
        values = [None if piece is tensor._local_tensor else piece._storage.value
                  for piece, tensor in zip(self.pieces, self.tensors)]
        result = function(*self.pieces)
        for place, (tensor, piece) in enumerate(zip(self.tensors, self.pieces)):
            if (piece._version + piece._storage.version != before[place]
                    or values[place] is not None and values[place] is not piece._storage.value):
                self._written[place] = True
                if piece is tensor._local_tensor:
                    note_write(tensor)
                else:
                    write_back(tensor, piece, self.placements[place])
        return result

    def detour(self) -> None:
        """Work on a row-major copy of the first piece. Its views stay in step with the operand all the same."""
        self.pieces[0] = copied(self.pieces[0])

    def wrapped(self, result: Any, like: Any = None, placements: Placements | None = None) -> Any:
        """A result's tensors as DTensors. `like` has twins with their global shapes and strides, if they are known."""
        if isinstance(result, (tuple, list)) and any(isinstance(item, (Tensor, tuple, list)) for item in result):
            items = [self.wrapped(item, twin) for item, twin in zip(result, like or [None] * len(result))]
            return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
        if not isinstance(result, Tensor):
            return result
        placements, shape = placements or self.result, list((result if like is None else like)._layout.shape)
        sharded = [item.dim for item in placements if isinstance(item, SHARDS)]
        for dim in sharded if like is None else ():
            shape[dim] = self.sizes[self.rule.result[dim]]
        strides = like._layout.strides if like is not None else None if sharded else result._layout.strides
        contents = None
        for place, (tensor, piece) in enumerate(zip(self.tensors, self.pieces)):
            if result is piece and (self._written[place] or like is None and piece is tensor._local_tensor):
                return tensor
            if result._storage is piece._storage:
                result, contents = result.view(result.shape) if result is piece else result, self._contents(place)
                break
        return with_strides(from_piece(result, self.mesh, placements, shape, contents), strides)

    def _contents(self, place: int) -> Any:
        """What the views of an operand share."""
        tensor, piece = self.tensors[place], self.pieces[place]
        if piece is tensor._local_tensor:
            return tensor._storage
        if place not in self._linked:
            self._linked[place] = Contents(tensor._layout, Origin(tensor, piece, self.placements[place], mode.grad))
        return self._linked[place]


def on_pieces(name: str, function: Callable[..., Any], tensors: Sequence[DTensor], rule: Rule) -> Any:
    """`function(*tensors)`, computed piece by piece."""
    run = Run(name, tensors, rule)
    return run.wrapped(run.compute(function))
