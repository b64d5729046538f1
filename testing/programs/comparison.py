"""Holding both executors to PyTorch on one program, and cutting a failing program down."""

import dataclasses
import random
import warnings

import numpy as np
import torch as pytorch

import torchshim
from testing.oracle import to_numpy
from testing.padding import padding
from testing.programs.program import SUBNORMAL
from testing.programs.rounding import Noise
from torchshim._engine.runtime.policy import using_executor

EXECUTORS = ("interpret", "compile")
PADDED = "padded"  # stands for an executor: it runs programs whose sizes change
# A result is wrong if it lies further from PyTorch's than MARGIN times the furthest of TRIALS noisy runs. Rounding
# stays within a typical run, so the chance of a false alarm is below 2 ** -TRIALS for an element.
TRIALS, MARGIN = 40, 2


def outcome(program, torch, **options):
    """The description and the values of each result."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = program.run(torch, **options)
        return [((tuple(item.shape), str(item.dtype), item.requires_grad), to_numpy(item)) for item in results]


def distance(actual, expected):
    """The difference of each element: zero between two NaNs, and infinite between a NaN and anything else."""
    actual, expected = (np.asarray(item, np.float64).reshape(-1) for item in (actual, expected))
    with np.errstate(all="ignore"):
        apart = np.abs(actual - expected)
    apart[np.isnan(apart)] = np.inf
    apart[(actual == expected) | np.isnan(actual) & np.isnan(expected)] = 0
    return apart


class Reference:
    """PyTorch's results for a program, and how far rounding has been seen to move each element."""

    def __init__(self, program):
        self.program, self.rng, self.trials = program, random.Random(0), 0
        self.results = outcome(program, pytorch)
        self.spreads = [np.zeros(values.size) for _, values in self.results]

    def widen(self, flushing):
        """Run one more noisy trial. With `flushing`, every other one has no subnormal numbers."""
        self.trials += 1
        pytorch.set_flush_denormal(flushing and self.trials % 2 == 0)
        try:
            noisy = outcome(self.program, pytorch, inexact=Noise(self.rng))
        finally:
            pytorch.set_flush_denormal(False)
        for spread, (_, moved), (_, values) in zip(self.spreads, noisy, self.results):
            np.maximum(spread, distance(moved, values), out=spread)

    def fault(self, results, flushing=False):
        """The first of these results that rounding does not explain, and what is wrong with it; None if all agree."""
        for name, (kind, actual), (wanted, expected), spread in zip(
                self.program.results, results, self.results, self.spreads):
            if kind != wanted:
                return name, f"has (shape, dtype, requires_grad) {kind}, but PyTorch's has {wanted}"
            apart = distance(actual, expected)
            while (wrong := apart > MARGIN * spread).any() and self.trials < TRIALS:
                self.widen(flushing)
            if wrong.any():
                worst = np.argmax(np.where(wrong, apart, 0))
                return name, (f"differs in {wrong.sum()} of {wrong.size} elements: {actual.flat[worst]!s} where "
                              f"PyTorch has {expected.flat[worst]!s} and rounding explains "
                              f"{MARGIN * spread[worst]:.2g}")
        return None


def fault(reference, executor):
    """The result of the reference's program that an executor gets wrong, and how; or None."""
    program = reference.program
    try:
        with using_executor(executor):
            results = outcome(program, torchshim)
    except Exception as error:  # pylint: disable=broad-exception-caught
        return program.results[-1], f"raises {type(error).__name__}: {error}"
    # XLA flushes the subnormal numbers that it computes, which only the first-run check can catch. One that the program
    # spells out has to work.
    flushing = executor == "compile" and SUBNORMAL not in str(program)
    return reference.fault(results, flushing)


def padded_fault(program):
    """As `fault`, for a program whose rounds run padded one after another."""
    with padding():
        for count, sizes in enumerate(program.rounds, 1):
            reference = Reference(program.until(count))
            # How far a NaN spreads differs between PyTorch's own kernels. Padding must add nothing to that.
            if "edged(" in str(program) and fault(reference, "interpret"):
                with using_executor("interpret"):
                    reference.results = outcome(reference.program, torchshim)
            if found := fault(reference, "compile"):
                return found[0], f"{found[1]}, at the sizes {sizes}"
    return None


def fault_in(program, executor):
    """As `fault`, for one of the `EXECUTORS` or for `PADDED`."""
    return padded_fault(program) if executor == PADDED else fault(Reference(program), executor)


def shrunk(program, executor, found):
    """A program with the results and lines left out that its fault does not need, and that fault."""

    def attempt(**changes):
        nonlocal program, found
        shorter = dataclasses.replace(program, **changes)
        try:
            again = fault_in(shorter, executor)
        except (NameError, AttributeError, RuntimeError):  # the line was needed
            return
        if again:
            program, found = shorter, again

    attempt(results=found[:1])
    for position in reversed(range(len(program.lines))):
        attempt(lines=program.lines[:position] + program.lines[position + 1:])
    return program, found
