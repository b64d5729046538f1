"""The lists and dicts among a node's arguments. A change in place would go unseen by the nodes that they name."""

from __future__ import annotations

from typing import Any, NoReturn

from torchshim.utils import _pytree

__all__ = ["immutable_dict", "immutable_list"]


def _refuse(self: Any, *_args: Any, **_kwargs: Any) -> NoReturn:
    raise TypeError(f"an {type(self).__name__} cannot be changed. Build a new one, and assign it to the node's `args` "
                    "or `kwargs`, or call update_arg() or update_kwarg().")


class immutable_list(list[Any]):
    """A list that cannot be changed."""

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


class immutable_dict(dict[Any, Any]):
    """A dict that cannot be changed."""

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


_pytree.register_pytree_node(immutable_list, lambda items: (list(items), None), lambda items, _: immutable_list(items))
_pytree.register_pytree_node(immutable_dict, lambda items: (list(items.values()), list(items)),
                             lambda items, keys: immutable_dict(zip(keys, items)))
