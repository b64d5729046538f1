"""Compile parallel steps for eight H100s without one, and print what they hold as JSON. See testing/devices/h100.py."""

import itertools
import json
import re
import weakref
from unittest import mock

import jax
from jax.experimental import topologies

import torchshim as torch
from testing.distributed import phantom
from testing.processes import ROOT
from torchshim._engine.backends import null as null_backend
from torchshim._engine.backends.xla import compilation, teams

COUNT = 8


def compiled(cards, program):
    target = teams.target_for(cards, compilation.Target(cards[0], None, {}))
    return compilation.Job(teams.on_mesh(program.function, target.mesh), program.signature, target).finish().compiled


def steady_step(build, *batch):
    """The programs of the third step, each with the most bytes that arrays took during one of its launches."""
    arrays, launches = weakref.WeakSet(), {}
    make, launch = null_backend.Nothing.__init__, null_backend.Unbuilt.compiled

    def made(self, *arguments):
        make(self, *arguments)
        arrays.add(self)

    def launched(self, *arguments):
        results = launch(self, *arguments)
        held = sum(item.nbytes for item in arrays if not item.donated)
        launches[id(self)] = self, max(held, launches.get(id(self), (self, 0))[1])
        return results

    with mock.patch.object(null_backend.Nothing, "__init__", made), phantom.phantom_job(COUNT):
        steps = phantom.training(build(), *batch)
        list(itertools.islice(steps, 2))
        with mock.patch.object(null_backend.Unbuilt, "compiled", launched):
            next(steps)
    return list(launches.values())


def figures(cards, launches):
    """The collectives and products of each program that has any, and the peak. An update's scratch is left out."""
    programs, peak = [], 0
    for program, held in launches:
        if program.signature and not program.donated:
            executable = compiled(cards, program)
            held += executable.memory_analysis().temp_size_in_bytes
            programs.append(sorted(set(re.findall(r"gemm|cublas|all-reduce|all-gather|reduce-scatter|all-to-all",
                                                  executable.as_text()))))
        peak = max(peak, held)
    return {"programs": [item for item in programs if item], "peak": peak}


def main():
    jax.devices()
    cards = tuple(topologies.get_topology_desc(platform="cuda", topology=f"1x1x{COUNT}", target_config=(
        ROOT / "testing/devices/h100.txtpb").read_text("utf-8")).devices)
    large = {"vocabulary": 65536, "width": 4096, "depth": 52, "heads": 32, "context": 2048}
    cases = {"replicated": (lambda: phantom.replicated_gpt(depth=1), 2, 64),
             "sharded": (lambda: phantom.sharded_gpt(vocabulary=64, depth=2), 2, 64),
             "11 billion": (lambda: phantom.sharded_gpt(True, torch.bfloat16, **large), 1, 2048)}
    for name, case in cases.items():
        print(json.dumps([name, figures(cards, steady_step(*case))]), flush=True)


if __name__ == "__main__":
    main()
