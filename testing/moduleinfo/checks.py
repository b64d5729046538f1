"""Comparing one entry of the module database with torchshim."""

import functools
import random
import warnings

import numpy as np
import torch as pytorch

import torchshim
from testing.moduleinfo import database, known
from testing.opinfo.checks import Outcome, outline, tensors_in
from testing.oracle import assert_same
from torchshim._engine.runtime.policy import using_executor
from torchshim._engine.runtime.recorder import synchronize

DTYPES = ("float32", "float64")
KNOWN = known.entries(known.__name__)


def construct(torch, name, sample):
    """The sample's layer on one side, from a fixed seed."""
    args, kwargs = database.mirror((sample.constructor_input.args, sample.constructor_input.kwargs), torch)
    torch.manual_seed(0)
    return database.layer_class(torch, name)(*args, **kwargs)


def is_lazy(layer):
    """Whether a layer of either side still waits for its first input."""
    return hasattr(layer, "has_uninitialized_params")


def as_built(torch, name, sample):
    """What can be seen of a new layer: its repr, the names and first values of its tensors, and their versions."""
    layer = construct(torch, name, sample)
    state = layer.state_dict(keep_vars=True)
    return repr(layer), list(state) if is_lazy(layer) else dict(state), dict(state._metadata)


def prepare(torch, name, sample, dtype, training):
    """The layer, with its parameters and running statistics moved off their first values, such as 0 and 1."""
    layer, rng = construct(torch, name, sample).to(getattr(torch, dtype)).train(training), np.random.default_rng(0)
    if not is_lazy(layer):
        # Both sides start from PyTorch's values: normal draws only agree to within float32 rounding.
        first = construct(pytorch, name, sample).to(getattr(pytorch, dtype)).state_dict()
        moved = {*dict(layer.named_parameters()), "running_mean", "running_var"}
        first.update({key: item + pytorch.tensor(rng.uniform(-0.1, 0.1, item.shape), dtype=item.dtype)
                      for key, item in first.items() if key in moved})
        layer.load_state_dict(database.mirror(first, torch))
    return layer


def run(torch, layer, sample, grad):
    """The outputs and the layer's state after a call; with `grad`, the gradients of the inputs and the parameters."""
    args, kwargs = arguments = database.mirror((sample.forward_input.args, sample.forward_input.kwargs), torch, grad)
    result = layer(*args, **kwargs)
    if not grad:
        return {"output": result, "state": dict(layer.state_dict())}
    rng = np.random.default_rng(0)
    terms = [(item * torch.tensor(rng.uniform(-1, 1, item.shape), dtype=item.dtype)).sum()
             for item in tensors_in(result, torch) if item.requires_grad]
    if terms:
        sum(terms).backward()
    leaves = {f"input {place}": item for place, item in enumerate(tensors_in(arguments, torch)) if item.requires_grad}
    # An unused input may get zeros or nothing.
    return {key: torch.zeros_like(item) if item.grad is None else item.grad
            for key, item in {**leaves, **dict(layer.named_parameters())}.items()}


def refusal(torch, name, sample):
    """The stage at which a sample fails on one side, and the error."""
    stage = "construction"
    try:
        layer = construct(torch, name, sample)
        stage = "the call"
        run(torch, layer, sample, False)
        synchronize("the end of a sample")
    except Exception as error:  # pylint: disable=broad-exception-caught
        return stage, error
    return None, None


class Comparison:
    """One entry under one executor. `limit` caps the samples per dtype and mode, chosen by `seed`."""

    def __init__(self, name, limit=None, seed=0):
        self.name, self.limit = name, limit
        self.rng, self.outcome = random.Random(f"{name} {seed}"), Outcome()

    def known(self, kind, dtype, sample):
        """The known entries of one kind that cover a sample."""
        return [entry for entry in KNOWN.get(self.name, ()) if isinstance(entry, kind) and entry.covers(dtype, sample)]

    def attempt(self, part, dtype, sample, test):
        """Run a check, and file what it finds. Returns whether it passed."""
        if any(part in entry.parts.split() for entry in self.known(known.Difference, dtype, sample)):
            self.outcome.excused += 1
            return False
        self.outcome.compared += 1
        try:
            try:
                test()
            finally:
                synchronize("the end of a sample")
        except Exception as error:  # pylint: disable=broad-exception-caught
            self.outcome.failures.append((part, dtype, database.summary(sample), error))
            return False
        return True

    def chosen(self, items):
        """The items that this run takes."""
        return items if self.limit is None or len(items) <= self.limit else self.rng.sample(items, self.limit)

    def built_alike(self, sample):
        """Compare two new layers."""
        assert_same(as_built(torchshim, self.name, sample), as_built(pytorch, self.name, sample))

    def compare(self, sample, dtype, training, grad):
        """Compare one call. Where PyTorch draws a dropout mask, only shapes and dtypes can agree."""
        layer = prepare(pytorch, self.name, sample, dtype, training)
        before, draws_weights = pytorch.get_rng_state(), is_lazy(layer)
        expected = run(pytorch, layer, sample, grad)
        is_random = not draws_weights and not pytorch.equal(before, pytorch.get_rng_state())
        actual = run(torchshim, prepare(torchshim, self.name, sample, dtype, training), sample, grad)
        if is_random:
            assert outline(actual, torchshim) == outline(expected, pytorch)
        else:
            tolerance = next((entry.limits for entry in self.known(known.Tolerance, dtype, sample)), None)
            assert_same(actual, expected, tolerance, "train" if training else "eval")

    def samples(self, dtype):
        """Compare construction, values and gradients; in both modes, where the database says that they differ."""
        for training in (True, False) if database.ENTRIES[self.name].train_and_eval_differ else (True,):
            for sample in self.chosen(database.samples(self.name, dtype, training)):
                if training:
                    self.attempt("construction", dtype, sample, functools.partial(self.built_alike, sample))
                compare = functools.partial(self.compare, sample, dtype, training)
                if self.attempt("values", dtype, sample, functools.partial(compare, False)):
                    self.attempt("gradients", dtype, sample, functools.partial(compare, True))

    def errors(self):
        """Everything that PyTorch refuses is refused at the same stage, with the same built-in exception type."""
        for sample in database.error_samples(self.name):
            self.attempt("errors", "", sample, functools.partial(self.refused, sample))

    def refused(self, sample):
        """Check one error case."""
        (stage, expected), (our_stage, actual) = (refusal(torch, self.name, sample) for torch in (pytorch, torchshim))
        wanted = next(kind for kind in type(expected).__mro__ if kind.__module__ == "builtins")
        if our_stage != stage or not isinstance(actual, wanted):
            raise AssertionError(f"{actual!r} in {our_stage}, where PyTorch raises {expected!r} in {stage}") from actual


def check(name, executor, dtypes=DTYPES, limit=None, seed=0):
    """The Outcome for one entry."""
    comparison = Comparison(name, limit, seed)
    with using_executor(executor), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for dtype in dtypes:
            comparison.samples(dtype)
        if executor != "compile":
            comparison.errors()
    return comparison.outcome
