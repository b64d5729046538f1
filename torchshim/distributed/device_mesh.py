"""Ranks laid out in a grid, with a process group along each of its dimensions."""

from __future__ import annotations

import copy
import math
import operator
import os
import threading
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._engine import accelerator_count
from torchshim._namespace import populate as _populate
from torchshim._tensor import devices
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import get_node_local_rank, get_rank, own_group
from torchshim.distributed._c10d.world import World, init_process_group, is_initialized, new_group, world
from torchshim.distributed._control.stores import HashStore

__all__ = ["DeviceMesh", "init_device_mesh"]

_NAMES_ONLY = '`backend_override` takes names of backends, without options. "fake" gives a group that works.'
_groups: weakref.WeakKeyDictionary[World, dict[Any, ProcessGroup]] = weakref.WeakKeyDictionary()


class _Entered(threading.local):
    meshes: tuple[DeviceMesh, ...] = ()


_entered = _Entered()


def _join(device_type: str) -> ProcessGroup:
    """The default group. If there is none, the launcher's ranks join, or this process makes a job of one."""
    if device_type not in ("cpu", "cuda"):
        raise RuntimeError(f"the device type must be 'cpu' or 'cuda', without an index, but is {device_type!r}")
    if not is_initialized():
        if "WORLD_SIZE" in os.environ:
            init_process_group()
        else:
            init_process_group(store=HashStore(), rank=0, world_size=1)
    if device_type == "cuda":
        devices.resolve("cuda")
        if not devices.Current.index:  # any other was chosen by the user
            devices.Current.index = get_node_local_rank(get_rank()) % accelerator_count()
    return world().default


def _group_of(ranks: Sequence[int], backend: str | None = None) -> ProcessGroup:
    """The group that all meshes share for these ranks, in this order."""
    joined, key = world(), (tuple(ranks), backend)
    if backend is None and list(ranks) == joined.default._ranks:
        return joined.default
    known = _groups.setdefault(joined, {})
    if key not in known or known[key] not in joined.groups:
        known[key] = new_group(ranks, timedelta(seconds=joined.default._seconds), backend, sort_ranks=False)
    return known[key]


def _agree(group: ProcessGroup, what: str) -> None:
    """Raise on every rank of a group unless all have come with the same description."""
    # Square brackets would be taken for a shape, whose ones do not count.
    group._compute(what.replace("[", "(").replace("]", ")"), lambda _: None)


def _grid(ranks: Any, size: int) -> np.ndarray:
    """Nested ranks as an array, if they fit a job of `size` ranks."""
    try:
        grid = np.array(ranks.tolist() if isinstance(ranks, Tensor) else ranks)
    except ValueError:
        raise ValueError(f"the rows of a mesh must have one length, but its ranks are {ranks}") from None
    if not grid.size or grid.dtype.kind not in "iu":
        raise ValueError(f"a mesh is made of one or more ranks, which are integers, but got {ranks!r}")
    if len(set(grid.flat)) < grid.size or not 0 <= grid.min() <= grid.max() < size:
        raise RuntimeError(f"the mesh {grid.tolist()} does not fit a job of {size} ranks: its ranks must be distinct, "
                           f"and between 0 and {size - 1}")
    return np.atleast_1d(grid)


def _backend_name(override: Any) -> str | None:
    name, options = override if isinstance(override, tuple) else (override, None)
    if options is not None or not (name is None or isinstance(name, str)):
        raise NotImplementedError(f"backend_override takes the names of backends and no options, but got {override!r}")
    return None if name == "fake" else name  # it spares PyTorch a group that is not used; ours cost no message


def _backends_by_axis(override: dict[Any, Any] | None, names: Sequence[str | None]) -> list[Any]:
    left = dict(override or {})
    backends = [left.pop(axis if axis in left else name, None) for axis, name in enumerate(names)]
    if left:
        raise RuntimeError(f"backend_override has the keys {list(left)}, which name no further dimension of the mesh")
    return backends


@constrained(differences=("Making one checks that every rank of the job gives the same mesh.",
                          "Meshes share one process group for the same ranks, which has the default group's timeout.",
                          _NAMES_ONLY))
class DeviceMesh:
    """A grid of ranks. Every rank of the job makes it alike, also those that are not in it."""

    _balanced = False  # whether it stands for a `placement`, whose uneven splits are balanced
    _backends: list[Any]  # for each dimension a group that the user made, a backend's name, or None

    def __init__(self, device_type: str, mesh: Any = None, *, mesh_dim_names: Sequence[str] | None = None,
                 backend_override: Sequence[Any] | None = None) -> None:
        if mesh is None:
            raise TypeError("DeviceMesh needs `mesh`: the ranks, as a tensor or as nested lists")
        everybody = _join(device_type)
        _agree(everybody, f"DeviceMesh of {mesh.tolist() if hasattr(mesh, 'tolist') else mesh} on {device_type} "
                          f"named {mesh_dim_names and tuple(mesh_dim_names)}")
        self._lay_out(device_type, _grid(mesh, everybody.size()), mesh_dim_names)
        if backend_override is not None:
            if len(backend_override) != self.ndim:
                raise ValueError(f"backend_override needs an entry for each of the mesh's {self.ndim} dimensions")
            self._backends = list(map(_backend_name, backend_override))
        if self._coordinate is not None:
            self.get_all_groups()

    def _lay_out(self, device_type: str, grid: np.ndarray, names: Sequence[str] | None) -> DeviceMesh:
        if names is not None and (len(set(names)) != grid.ndim or len(names) != grid.ndim):
            raise RuntimeError(f"a mesh of {grid.ndim} dimensions needs as many distinct names, but got {names}")
        self._device_type, self._ranks, self._names = device_type, grid, None if names is None else tuple(names)
        places = np.argwhere(grid == get_rank())
        self._coordinate: tuple[int, ...] | None = tuple(places[0].tolist()) if len(places) else None
        self._key = (device_type, grid.shape, tuple(grid.reshape(-1).tolist()), self._names)
        self._backends = [None] * grid.ndim
        self._root: DeviceMesh | None = None
        self._flattened: dict[str, DeviceMesh] = {}
        return self

    @staticmethod
    def _made(device_type: str, grid: np.ndarray, names: Sequence[str] | None = None) -> DeviceMesh:
        """A mesh, without a word to the other ranks."""
        return object.__new__(DeviceMesh)._lay_out(device_type, grid, names)

    @staticmethod
    def from_group(group: Any, device_type: str, mesh: Any = None, *,
                   mesh_dim_names: Sequence[str] | None = None) -> DeviceMesh:
        """A mesh over groups that exist: one group, or one for each dimension of `mesh`."""
        groups = [own_group(item) for item in (group if isinstance(group, (list, tuple)) else [group])]
        if mesh is None and len(groups) != 1:
            raise ValueError("from_group needs `mesh`, the grid of ranks, unless it is given a single group")
        grid = _grid(groups[0]._ranks if mesh is None else mesh, _join(device_type).size())
        made = DeviceMesh._made(device_type, grid, mesh_dim_names)
        if made._coordinate is None or [item._ranks for item in groups] != list(map(made._line, range(grid.ndim))):
            raise ValueError(f"the groups, of ranks {[item._ranks for item in groups]}, are not the lines of the mesh "
                             f"{grid.tolist()} through rank {get_rank()}")
        made._backends = list(groups)
        return made

    @property
    def device_type(self) -> str:
        """"cpu" or "cuda"."""
        return self._device_type

    @property
    def mesh(self) -> Tensor:
        """The grid of ranks."""
        return wrap_host(self._ranks.astype(np.int32))

    @property
    def mesh_dim_names(self) -> tuple[str, ...] | None:
        """The name of each dimension, if they have names."""
        return self._names

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._ranks.ndim

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of ranks along each dimension."""
        return self._ranks.shape

    def size(self, mesh_dim: int | None = None) -> int:
        """The number of ranks in the mesh, or along one dimension."""
        return self._ranks.size if mesh_dim is None else self._ranks.shape[self._axis(mesh_dim)]

    def get_rank(self) -> int:
        """This process's rank in the job."""
        return get_rank()

    def get_coordinate(self) -> tuple[int, ...] | None:
        """This rank's index along each dimension; None if it is not in the mesh."""
        return self._coordinate

    def get_local_rank(self, mesh_dim: int | str | None = None) -> int:
        """This rank's index along a dimension."""
        return self._own_coordinate()[self._axis(mesh_dim)]

    def get_group(self, mesh_dim: int | str | None = None) -> ProcessGroup:
        """The group of the ranks that differ from this one only along a dimension."""
        if mesh_dim in self._get_root_mesh()._flattened and mesh_dim not in (self._names or ()):
            return self._get_root_mesh()._flattened[str(mesh_dim)].get_group()
        axis = self._axis(mesh_dim)
        given = self._backends[axis]
        return given if isinstance(given, ProcessGroup) else _group_of(self._line(axis), given)

    def get_all_groups(self) -> list[ProcessGroup]:
        """The group along each dimension."""
        return [self.get_group(axis) for axis in range(self.ndim)]

    def _whole_group(self) -> ProcessGroup:
        return self.get_group() if self.ndim == 1 else _group_of(self._key[2])

    def _own_coordinate(self) -> tuple[int, ...]:
        if self._coordinate is None:
            raise RuntimeError(f"rank {get_rank()} is not in the mesh {self._ranks.tolist()}")
        return self._coordinate

    def _through_here(self, axes: Sequence[int]) -> np.ndarray:
        """The ranks that differ from this one only along some axes."""
        index = tuple(slice(None) if axis in axes else place for axis, place in enumerate(self._own_coordinate()))
        return self._ranks[index].transpose([sorted(axes).index(axis) for axis in axes])

    def _line(self, axis: int) -> list[int]:
        return self._through_here([axis]).tolist()

    def _axis(self, mesh_dim: int | str | None) -> int:
        if mesh_dim is None:
            if self.ndim > 1:
                raise RuntimeError(f"the mesh has {self.ndim} dimensions, so `mesh_dim` must say which is meant")
            return 0
        if isinstance(mesh_dim, str):
            return self._get_mesh_dim_by_name(mesh_dim)
        if not -self.ndim <= mesh_dim < self.ndim:
            raise IndexError(f"mesh_dim is {mesh_dim}, but the mesh has {self.ndim} dimensions")
        return mesh_dim % self.ndim

    def _get_mesh_dim_by_name(self, mesh_dim_name: str) -> int:
        if self._names is None or mesh_dim_name not in self._names:
            raise KeyError(f"the mesh has no dimension {mesh_dim_name!r}; its mesh_dim_names are {self._names}")
        return self._names.index(mesh_dim_name)

    def _get_root_mesh(self) -> DeviceMesh:
        return self._root or self

    def __getitem__(self, mesh_dim_names: str | Sequence[str]) -> DeviceMesh:
        """The part of the mesh through this rank that has only the named dimensions."""
        if self._names is None:
            raise RuntimeError("only a mesh with mesh_dim_names can be sliced")
        names = (mesh_dim_names,) if isinstance(mesh_dim_names, str) else tuple(mesh_dim_names)
        if names == self._names:
            return self
        root = self._get_root_mesh()
        parts = [root._flattened[name] if name in root._flattened and name not in self._names else self._along(name)
                 for name in names]
        return parts[0] if len(parts) == 1 else self._concatenate(parts)

    def _along(self, name: str) -> DeviceMesh:
        axis = self._get_mesh_dim_by_name(name)
        return self._part(self._through_here([axis]), [name], [self._backends[axis]])

    def _part(self, grid: np.ndarray, names: Sequence[str] | None, backends: list[Any]) -> DeviceMesh:
        part = self._made(self._device_type, grid, names)
        part._backends, part._root = backends, self._get_root_mesh()
        return part

    @staticmethod
    def _concatenate(device_mesh_list: Sequence[DeviceMesh]) -> DeviceMesh:
        """The mesh that has the dimensions of several slices of one mesh, in their order."""
        root = device_mesh_list[0]._get_root_mesh()
        if any(item._get_root_mesh() != root for item in device_mesh_list):
            raise RuntimeError(f"only slices of one mesh can be joined, but got {list(device_mesh_list)}")
        positions = {rank: position for position, rank in enumerate(root._key[2])}
        here = positions[get_rank()]
        found = np.array(here)
        for item in device_mesh_list:
            found = np.add.outer(found, np.vectorize(positions.get)(item._ranks) - here)
        if len(set(found.flat)) < found.size or not 0 <= found.min() <= found.max() < root.size():
            raise RuntimeError(f"the meshes {list(device_mesh_list)} share a dimension, so they cannot be joined")
        names = [name for item in device_mesh_list for name in item._names or ()]
        return root._part(root._ranks.reshape(-1)[found], names or None,
                          [backend for item in device_mesh_list for backend in item._backends])

    def _flatten(self, mesh_dim_name: str | None = None, backend_override: Any = None) -> DeviceMesh:
        """The same ranks in one dimension, which the root mesh then knows by its name."""
        name, root = mesh_dim_name or "_".join(self._names or ()), self._get_root_mesh()
        if self._names == (name,):
            return self
        flat = self._part(self._ranks.reshape(-1), [name], [_backend_name(backend_override)])
        if not name or name in (root._names or ()) or root._flattened.setdefault(name, flat) != flat:
            raise ValueError(f"a flattened mesh needs a name that is not in use, but got {name!r}")
        return root._flattened[name]

    def _unflatten(self, dim: int | str, mesh_sizes: Sequence[int], mesh_dim_names: Sequence[str],
                   backend_override: dict[str, Any] | None = None) -> DeviceMesh:
        """The same ranks, with one dimension divided into several."""
        axis = self._axis(dim)
        if len(mesh_sizes) != len(mesh_dim_names) or math.prod(mesh_sizes) != self.shape[axis]:
            raise RuntimeError(f"a dimension of {self.shape[axis]} ranks cannot be divided into the sizes "
                               f"{tuple(mesh_sizes)} with the names {tuple(mesh_dim_names)}")
        if self._names is None:
            raise RuntimeError("only a mesh with mesh_dim_names can be unflattened")
        shape, names, backends = list(self.shape), list(self._names), list(self._backends)
        shape[axis:axis + 1], names[axis:axis + 1] = mesh_sizes, mesh_dim_names
        backends[axis:axis + 1] = map(_backend_name, _backends_by_axis(backend_override, mesh_dim_names))
        made = self._part(self._ranks.reshape(shape), names, backends)
        if made._coordinate is not None:
            made.get_all_groups()
        return made

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, DeviceMesh) and self._key == other._key
                                 and self._balanced == other._balanced)

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        sizes = [f"{name}={size}" for name, size in zip(self._names or (), self.shape)] or list(map(str, self.shape))
        return f"DeviceMesh(({', '.join(sizes)}), {self._device_type!r}, ranks={self._ranks.tolist()})"

    def __enter__(self) -> DeviceMesh:
        """Make this the mesh of the calls that name none."""
        _entered.meshes = (*_entered.meshes, self)
        return self

    def __exit__(self, *_: Any) -> None:
        _entered.meshes = _entered.meshes[:-1]

    def __deepcopy__(self, memo: Any) -> DeviceMesh:
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = copy.copy(vars(self))
        state["_backends"] = [item if isinstance(item, str) else None for item in self._backends]
        return state


def _given_or_current(mesh: DeviceMesh | None) -> DeviceMesh:
    """A `device_mesh=` argument; by default the mesh of the innermost `with` block."""
    if mesh is None and not _entered.meshes:
        raise RuntimeError("no device mesh was given, and the call is not inside `with mesh:`")
    if mesh is not None and not isinstance(mesh, DeviceMesh):
        raise TypeError(f"device_mesh must be a DeviceMesh, not {type(mesh).__name__}")
    return _entered.meshes[-1] if mesh is None else mesh


@constrained(differences=_NAMES_ONLY)
def init_device_mesh(device_type: str, mesh_shape: Sequence[int], *, mesh_dim_names: Sequence[str] | None = None,
                     backend_override: dict[int | str, Any] | None = None) -> DeviceMesh:
    """The job's ranks, in order, as a grid of a shape. It joins the job if `init_process_group` has not."""
    shape = tuple(map(operator.index, mesh_shape))
    if not shape or min(shape) < 1:
        raise RuntimeError(f"mesh_shape must hold one or more positive sizes, but is {shape}")
    return DeviceMesh(device_type, np.arange(math.prod(shape)).reshape(shape), mesh_dim_names=mesh_dim_names,
                      backend_override=_backends_by_axis(backend_override, mesh_dim_names or [None] * len(shape)))


_populate(globals())
