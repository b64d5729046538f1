"""Running graphs padded, with the worst that padding may hold in it."""

import collections
import contextlib
import dataclasses
import functools
import itertools

import jax.numpy as jnp
import numpy as np
import pytest

import torchshim
from testing.oracle import agree_on
from torchshim._engine.backends import registry
from torchshim._engine.ir import padded
from torchshim._engine.ir.interning import Interned
from torchshim._engine.runtime import buckets, families, launching, policy, programs, recorder, report, steps
from torchshim._engine.transforms.padding import kernels, sizes

POISONS = np.nan, np.inf, np.nan, -np.inf  # for floats, in turn


@dataclasses.dataclass
class Watch:
    """Counts the `padded` graphs. `cold` names the kernels that they left out, `unpadded` those of other graphs."""

    padded: int = 0
    cold: set = dataclasses.field(default_factory=set)
    unpadded: set = dataclasses.field(default_factory=set)

    def forget(self):
        """Start counting again."""
        self.padded, self.cold, self.unpadded = 0, set(), set()


def _poisons(dtype):
    """An index that is in range can do more harm than one that is not."""
    if dtype == np.bool_:
        return True, True, False, True
    if jnp.issubdtype(dtype, jnp.integer):
        return jnp.iinfo(dtype).max, 1, jnp.iinfo(dtype).min, 0
    return POISONS


def _poison(patch):
    """Poison the padding where it is made, and again in the results of every kernel."""
    turns, results = itertools.count(), kernels._results

    def filler(dtype):
        return np.array(_poisons(dtype)[next(turns) % 4], dtype)

    def poisoned(form, arrays):
        return [sizes.masked(array, dims, range(len(dims)), filler(dtype))
                for array, (dims, dtype, _) in zip(results(form, arrays), form.outputs)]

    patch.setattr(padded, "filler", filler)
    patch.setattr(kernels, "_results", poisoned)
    patch.setattr(kernels, "_kernels", Interned(kernels._build))


def _observe(patch, watch):
    choose, interpret, exact = policy.choose, launching.Launcher._interpret, policy._Sighting._exact

    def chosen(graph, *arguments):
        choice = choose(graph, *arguments)
        if choice and choice.sizes:
            watch.padded += 1
        elif policy.Settings.executor == "compile":
            watch.unpadded.update(node[0].name for node in graph.nodes)
        return choice

    def interpreted(run, step):
        watch.cold.update(run.graph.nodes[place][0].name for place in step.places)
        interpret(run, step)

    patch.setattr(policy, "choose", chosen)
    patch.setattr(launching.Launcher, "_interpret", interpreted)
    # Compiling the first sizes of each graph on the host would double the time, and test nothing of padding.
    patch.setattr(policy._Sighting, "_exact",
                  lambda self, *rest: exact(self, *rest) if self.graph.backend.cold_compiles else None)


@contextlib.contextmanager
def padding():
    """Pad every graph that has come before, within this block, in other sizes. No first-run check hides a fault.

    A length is padded to the next power of two, so that a test can fill a capacity exactly.
    """
    watch = Watch()
    with pytest.MonkeyPatch.context() as patch, policy.using_executor("compile"):
        patch.setattr(policy.Settings, "pad", True)
        patch.setattr(families, "_families", collections.OrderedDict())
        patch.setattr(policy, "_sightings", collections.OrderedDict())
        programs.schedules.clear()
        patch.setattr(buckets, "_GRIDS", [lambda length: 1 << (length - 1).bit_length()])
        patch.setattr(steps, "_deserves_cut", lambda _: False)  # a size that is run twice must be the same graph
        _poison(patch)
        _observe(patch, watch)
        notes = report.current.notes.copy()
        yield watch
        assert not [what for what, _ in report.current.notes - notes if "padded form" in what], "a rule has failed"
        recorder.synchronize("the end of a test")


def trace_beforehand(device, program, lengths):
    """Have a program's ops traced for all sizes. Their first traces have other forms, which take rounds to settle."""
    with policy.using_executor("interpret"), contextlib.nullcontext() if device == "cpu" else registry.null_device():
        for more in (18, 24, 30):
            program(torchshim, device, *(length + more for length in lengths))
            recorder.synchronize("the end of a round")


def agree_when_padded(device, program, rounds, learning=1, cold=(), tolerance=None):
    """`program(torch, device, *sizes)` agrees with PyTorch in each round.

    After so many rounds of `learning` it must be padded whole, but for the kernels that are named in `cold`.
    """

    def run(lengths, torch, where):
        with policy.using_executor("compile"):
            results = program(torch, where, *lengths)
            recorder.flush("the end of a round")
        return results

    trace_beforehand(device, program, rounds[0])
    with padding() as watch:
        for count, lengths in enumerate(rounds):
            watch.forget()
            runs = report.current.padded_runs
            with policy.using_executor("interpret"):  # for the graphs that only read the results
                agree_on(device, functools.partial(run, lengths), tolerance)
            if count >= learning:
                assert report.current.padded_runs - runs == watch.padded, "a padded run was abandoned"
                assert watch.padded and not watch.unpadded and watch.cold == set(cold), f"at {lengths}: {watch}"


def dropped(tensor, seed):
    """Dropout of a half, on either side. PyTorch is given the mask that torchshim draws when nothing is padded."""
    ours = isinstance(tensor, torchshim.Tensor)
    torchshim.manual_seed(seed)
    if ours:
        return torchshim.nn.functional.dropout(tensor)
    with policy.using_executor("interpret"):
        mask = torchshim.nn.functional.dropout(torchshim.ones(tuple(tensor.shape))).numpy()
    if not tensor.is_floating_point():
        raise RuntimeError("dropout needs a floating input")
    return tensor * tensor.new_tensor(mask)
