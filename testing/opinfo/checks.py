"""Comparing one entry of the operator database with torchshim."""

import dataclasses
import functools
import random
import warnings

import numpy as np
import torch as pytorch
from torch.utils._pytree import tree_map

import torchshim
from testing.opinfo import database, known
from testing.oracle import assert_same
from torchshim._engine.runtime.policy import using_executor
from torchshim._engine.runtime.recorder import synchronize

DTYPES = ("float32", "float64", "int64", "uint8", "bool", "complex64", "bfloat16", "float16")
DIFFERENTIATED = ("float32", "float64", "complex64")
KNOWN = known.entries()


@dataclasses.dataclass
class Outcome:
    """What the comparison of one entry found."""

    compared: int = 0
    excused: int = 0
    failures: list = dataclasses.field(default_factory=list)


def tensors_in(item, torch):
    """The tensors in a nest, in order."""
    if isinstance(item, torch.Tensor):
        return [item]
    items = item.values() if isinstance(item, dict) else item if isinstance(item, (list, tuple)) else ()
    return [found for entry in items for found in tensors_in(entry, torch)]


def call(torch, function, sample, canonical=None, grad=False):
    """The result of a sample on one side; with `grad`, also the inputs' gradients for fixed output gradients."""
    first, args, kwargs = arguments = database.mirror((sample.input, sample.args, sample.kwargs), torch, grad)
    torch.manual_seed(0)
    result = function(first, *args, **kwargs)
    if canonical:
        result = canonical(torch, result, first, *args, **kwargs)
    if not grad:
        return result, arguments[0]
    rng = np.random.default_rng(0)
    for output in tensors_in(result, torch):
        seed = rng.uniform(-1, 1, output.shape) + 1j * rng.uniform(-1, 1, output.shape)
        if output.requires_grad:
            seed = np.asarray(seed if output.dtype.is_complex else seed.real)
            output.backward(torch.tensor(seed).to(output.dtype), retain_graph=True)
    return result, [item.grad for item in tensors_in(arguments, torch) if item.requires_grad and item.is_leaf]


def call_on_duals(torch, function, sample, canonical=None):
    """The tangents of a sample's results and arguments, with zeros for those that have none."""
    forward_ad, rng = torch.autograd.forward_ad, np.random.default_rng(0)

    def dual(item):
        if not (isinstance(item, torch.Tensor) and item.requires_grad):
            return item
        tangent = rng.uniform(-1, 1, item.shape) + 1j * rng.uniform(-1, 1, item.shape)
        tangent = torch.tensor(np.asarray(tangent if item.dtype.is_complex else tangent.real)).to(item.dtype)
        return forward_ad.make_dual(item.detach(), tangent)

    with forward_ad.dual_level():
        first, args, kwargs = tree_map(dual, database.mirror((sample.input, sample.args, sample.kwargs), torch, True))
        torch.manual_seed(0)
        result = function(first, *args, **kwargs)
        if canonical:
            result = canonical(torch, result, first, *args, **kwargs)
        return [torch.zeros_like(primal) if tangent is None else tangent.to(primal.dtype)
                for primal, tangent in map(forward_ad.unpack_dual, tensors_in((result, first), torch))]


def in_double(function, dtype):
    """One of PyTorch's functions, computed in double precision and rounded to `dtype`. Writes reach the arguments."""

    def widen(item):
        return item.to(pytorch.promote_types(item.dtype, pytorch.float64)) if is_inexact(item) else item

    def run(*args, **kwargs):
        wide = tree_map(widen, (args, kwargs))
        result = function(*wide[0], **wide[1])
        for given, copy in zip(tensors_in((args, kwargs), pytorch), tensors_in(wide, pytorch)):
            if not given.requires_grad and not pytorch.equal(widen(given), copy):
                given.copy_(copy)
        return tree_map(lambda item: item.to(dtype) if is_inexact(item) else item, result)

    return run


def is_inexact(item):
    """Whether something is one of PyTorch's floating or complex tensors."""
    return isinstance(item, pytorch.Tensor) and (item.is_floating_point() or item.is_complex())


def outline(result, torch):
    """The shapes and dtypes of a result."""
    return [(tuple(item.shape), str(item.dtype)) for item in tensors_in(result, torch)]


def is_random(name, sample):
    """Whether a sample's values cannot be compared."""
    if name == "nn.functional.multi_head_attention_forward":
        return bool(sample.args[9] and sample.kwargs["training"])  # dropout_p
    return bool(database.UNPREDICTABLE.fullmatch(name) or sample.kwargs.get("dropout_p"))


class Comparison:
    """One entry under one executor. `limit` caps the samples per dtype, chosen by `seed`."""

    def __init__(self, name, limit=None, seed=0):
        self.name, self.info, self.limit = name, database.ENTRIES[name], limit
        self.rng, self.outcome = random.Random(f"{name} {seed}"), Outcome()
        self.theirs, self.ours = (database.function(torch, self.info) for torch in (pytorch, torchshim))

    def known(self, kind, dtype, sample):
        """The known entries of one kind that cover a sample."""
        return [entry for entry in KNOWN.get(self.name, ()) if isinstance(entry, kind) and entry.covers(dtype, sample)]

    def attempt(self, part, dtype, sample, comparison):
        """Run a check, and file what it finds."""
        if any(part in entry.parts.split() for entry in self.known(known.Difference, dtype, sample)):
            self.outcome.excused += 1
            return
        self.outcome.compared += 1
        try:
            try:
                comparison()
            finally:
                synchronize("the end of a sample")
        except Exception as error:  # pylint: disable=broad-exception-caught
            self.outcome.failures.append((part, dtype, sample.summary(), error))

    def compare(self, dtype, sample, functions, grad=False):
        """Compare one call. PyTorch may refuse a gradient or another spelling, but not its own sample."""
        canonical = next((entry.canonical for entry in self.known(known.Compare, dtype, sample)), None)
        tolerance = next((entry.limits for entry in self.known(known.Tolerance, dtype, sample)), None)
        widened = self.known(known.Widened, dtype, sample)
        reference = in_double(functions[0], getattr(pytorch, dtype)) if widened else functions[0]
        try:
            expected = call(pytorch, reference, sample, canonical, grad)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            assert grad or functions[0] is not self.theirs, f"PyTorch refuses the call that was made of this: {error}"
            self.outcome.compared -= 1
            return
        assert functions[1] is not None, "this spelling is missing"
        actual = call(torchshim, functions[1], sample, canonical, grad)
        if is_random(self.name, sample):
            assert outline(actual, torchshim) == outline(expected, pytorch)
        else:
            assert_same(actual, expected, tolerance)

    def chosen(self, items):
        """The items that this run takes."""
        items = list(items)
        return items if self.limit is None or len(items) <= self.limit else self.rng.sample(items, self.limit)

    def samples(self, dtype):
        """Compare values and gradients, and on a few samples the other spellings."""
        pytorch_dtype = getattr(pytorch, dtype)
        grad = (dtype in DIFFERENTIATED and self.info.supports_autograd
                and pytorch_dtype in self.info.supported_backward_dtypes("cpu"))
        samples = self.chosen(self.info.sample_inputs("cpu", pytorch_dtype, requires_grad=grad))
        for sample in samples:
            compare = functools.partial(self.compare, dtype, sample, (self.theirs, self.ours))
            before = len(self.outcome.failures)
            self.attempt("values", dtype, sample, compare)
            if grad and len(self.outcome.failures) == before:
                self.attempt("gradients", dtype, sample, functools.partial(compare, grad=True))
        for spelling, inplace in database.other_spellings(self.info):
            functions = [database.lookup(torch, spelling) for torch in (pytorch, torchshim)]
            for sample in [item for item in samples if not (inplace and item.broadcasts_input)][:3]:
                self.attempt("inplace" if inplace else "values", dtype, sample,
                             functools.partial(self.compare, dtype, sample, functions))

    def tangents(self, dtype):
        """Compare forward-mode derivatives, of the function and of its in-place forms."""
        spellings = [[database.lookup(torch, name) for torch in (pytorch, torchshim)]
                     for name, inplace in database.other_spellings(self.info) if inplace][:1]
        for sample in self.chosen(self.info.sample_inputs("cpu", getattr(pytorch, dtype), requires_grad=True)):
            for functions in [(self.theirs, self.ours), *spellings * (not sample.broadcasts_input)]:
                if not is_random(self.name, sample):
                    self.attempt("tangents", dtype, sample,
                                 functools.partial(self.compare_tangents, dtype, sample, functions))

    def compare_tangents(self, dtype, sample, functions):
        """Compare one call on dual tensors, unless PyTorch has no forward formula for it."""
        canonical = next((entry.canonical for entry in self.known(known.Compare, dtype, sample)), None)
        try:
            expected = call_on_duals(pytorch, functions[0], sample, canonical)
        except RuntimeError:
            self.outcome.compared -= 1
            return
        assert_same(call_on_duals(torchshim, functions[1], sample, canonical), expected,
                    next((entry.limits for entry in self.known(known.Tolerance, dtype, sample)), None))

    def errors(self):
        """Every call that PyTorch refuses is refused, with the same built-in exception type."""
        for case in self.chosen(self.info.error_inputs("cpu")) if self.info.error_inputs_func else ():
            self.attempt("errors", "", case.sample_input, functools.partial(self.refused, case.sample_input))

    def refused(self, sample):
        """Check one error case."""
        try:
            call(pytorch, self.theirs, sample)
        except Exception as error:  # pylint: disable=broad-exception-caught
            wanted = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            message = str(error)[:150]
        else:  # it depends on arguments that overlap in memory, which copies do not
            self.outcome.compared -= 1
            return
        try:
            call(torchshim, self.ours, sample)
            synchronize("the end of a sample")
        except wanted:
            return
        except Exception as error:
            raise AssertionError(f"raised {error!r}, where PyTorch raises {wanted.__name__}: {message}") from error
        raise AssertionError(f"raised nothing, where PyTorch raises {wanted.__name__}: {message}")


def check(name, executor, dtypes=DTYPES, limit=None, seed=0):
    """The Outcome for one entry."""
    comparison = Comparison(name, limit, seed)
    with using_executor(executor), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for dtype in dtypes:
            if getattr(pytorch, dtype) in comparison.info.supported_dtypes("cpu"):
                comparison.samples(dtype)
        if executor != "compile":
            comparison.errors()
    return comparison.outcome


def check_tangents(name, executor, limit=None):
    """The Outcome of forward-mode differentiation for one entry, in double precision."""
    comparison = Comparison(name, limit)
    with using_executor(executor), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for dtype in ("float64", "complex128"):
            if getattr(pytorch, dtype) in comparison.info.supported_backward_dtypes("cpu"):
                comparison.tangents(dtype)
    return comparison.outcome


def describe(failure):
    """One failure, briefly."""
    part, dtype, sample, error = failure
    return f"{part} {dtype} {sample[:260]}\n      {type(error).__name__}: {' '.join(str(error).split())[:380]}"
