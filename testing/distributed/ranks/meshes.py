"""Meshes and DTensors for tests that run on both sides."""

import itertools

import pytest

import torchshim
from testing.distributed.ranks.inputs import SIZE, normal
from testing.oracle import submodule

SHAPES = [(SIZE,), (2, 2)] if SIZE == 4 else [(SIZE,)]
# For tests of sharding rules, which do not depend on the transport.
on_one_transport = pytest.mark.parametrize("backend", ["mpi"], indirect=True)


def on_ranks(*default, thorough=()):
    """Mark a test for jobs of some sizes, and for further ones in the thorough run."""

    def mark(test):
        return pytest.mark.ranks(*default, *thorough)(test if SIZE in default else pytest.mark.thorough(test))

    return mark


def gathered():
    """The names of the ops that have gathered a sharded tensor since the last call."""
    return sorted({what.split()[0] for what, _ in torchshim.report(reset=True).notes if "gathered a sharded" in what})


def tensors(torch=torchshim):
    """`torch.distributed.tensor` on either side."""
    return submodule(torch, "distributed.tensor")


def mesh_of(torch, shape=(SIZE,)):
    """A mesh of all ranks. The last dimension is "tp"."""
    return submodule(torch, "distributed.device_mesh").init_device_mesh(
        "cpu", shape, mesh_dim_names=("dp", "tp")[-len(shape):])


def placed(torch, text):
    """Placements from one character each: a dimension's number, R or P."""
    module = tensors(torch)
    return tuple(module.Replicate() if letter == "R" else module.Partial() if letter == "P"
                 else module.Shard(int(letter)) for letter in text)


def every(letters, mesh):
    """Each way to give a mesh's dimensions one of some placements."""
    return ["".join(item) for item in itertools.product(letters, repeat=mesh.ndim)]


def shared(torch, *shape, salt=0):
    """Normal numbers that are the same on every rank."""
    return normal(torch, *shape, rank=0, salt=salt)


def spread(whole, mesh, text, exact=False):
    """A leaf of torchshim's with the values of `whole`. Partial terms differ from rank to rank; unless `exact`, their
    sum is rounded."""
    result = tensors().distribute_tensor(whole.detach(), mesh, placed(torchshim, text), src_data_rank=None)
    for axis, letter in enumerate(text):
        if letter == "P" and not exact:
            result.to_local().add_(2 * mesh.get_local_rank(axis) + 1 - mesh.size(axis))
    return result.requires_grad_(whole.requires_grad)
