"""torchrun's job: `python -m torchshim.distributed.run --nproc-per-node N script.py`. `torchshim run` shares it."""

from __future__ import annotations

import argparse
import os
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._engine import accelerator_count
from torchshim._ranks import cores, environment
from torchshim.distributed._control.launcher import supervise
from torchshim.distributed._ddp.replicas import CHECK_VARIABLE

__all__ = ["get_args_parser", "main", "run"]

_DEFAULT_PORT = 29500
# Any of these makes `torchshim run` a launcher.
_LAUNCH_OPTIONS = ("nproc_per_node", "nnodes", "node_rank", "master_addr", "master_port", "standalone", "max_restarts",
                   "rdzv_endpoint", "rdzv_id")


def _at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, but got {text!r}")
        return int(text)

    return parse


def _add_options(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    def option(name: str, text: str, **details: Any) -> None:
        parser.add_argument(*dict.fromkeys([name, "--" + name[2:].replace("-", "_")]), help=text, **details)

    option("--nproc-per-node", "start N ranks on this host; or gpu, cpu or auto, for one per accelerator or core",
           metavar="N", type=lambda text: text if text in ("gpu", "cpu", "auto") else _at_least(1)(text))
    option("--nnodes", "the number of hosts, each of which runs this command (default: 1)", type=_at_least(1))
    option("--node-rank", "this host's number, from 0", type=_at_least(0))
    option("--master-addr", "the address of host 0 (default: loopback)")
    option("--master-port", f"a free port on host 0 (default: any for one host, else {_DEFAULT_PORT})",
           type=_at_least(0))
    option("--rdzv-endpoint", "--master-addr and --master-port in one", metavar="HOST[:PORT]")
    option("--rdzv-backend", "either way, host 0 serves the store", choices=("static", "c10d"))
    option("--rdzv-id", "the job's name, which the ranks find in TORCHELASTIC_RUN_ID")
    option("--standalone", "one host, on loopback, at any free port", action="store_true", default=None)
    option("--max-restarts", "how often to start all ranks again after a failure (default: 0)", type=_at_least(0))
    option("--virtual-gpus", 'present N "cuda" devices that compute on the CPU', metavar="N", type=_at_least(0))
    option("--check-replicas", "have DDP compare the ranks' parameters every N steps", metavar="N", type=_at_least(0))
    parser.add_argument("-m", "--module", action="store_true", help="the program is a module's name, as in `python -m`")
    parser.add_argument("training_script", metavar="program", help="the script, or with -m the module")
    parser.add_argument("training_script_args", metavar="arguments", nargs=argparse.REMAINDER,
                        help="passed to the program")
    return parser


def get_args_parser() -> argparse.ArgumentParser:
    """The parser of the command line."""
    return _add_options(argparse.ArgumentParser(description="Start the ranks of a job.", allow_abbrev=False))


def _prepare(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Refuse options that do not go together, and put in force those that every process inherits."""
    if not args.module and not os.path.exists(args.training_script):
        parser.error(f"there is no file {args.training_script!r}; to run a module, pass -m before its name")
    if args.rdzv_endpoint:
        host, _, port = args.rdzv_endpoint.rpartition(":")
        if not port.isdecimal():
            host, port = args.rdzv_endpoint, args.master_port or _DEFAULT_PORT
        args.master_addr, args.master_port = host.strip("[]"), int(port)
    nodes = args.nnodes or 1
    if nodes > 1 and (args.standalone or not args.master_addr or args.master_port == 0):
        parser.error("a job on several hosts needs --master-addr and a fixed port, and cannot be --standalone")
    if nodes > 1 and args.node_rank is None and args.rdzv_backend == "c10d":
        parser.error("hosts are not numbered automatically; give each its --node-rank")
    if (args.node_rank or 0) >= nodes or (args.master_port or 0) > 65535:
        parser.error(f"--node-rank must be below --nnodes ({nodes}), and --master-port below 65536")
    for name, number in (("TORCHSHIM_VIRTUAL_GPUS", args.virtual_gpus), (CHECK_VARIABLE, args.check_replicas)):
        if number is not None:
            os.environ[name] = str(number)


def _launches(args: argparse.Namespace) -> bool:
    return any(getattr(args, name) is not None for name in _LAUNCH_OPTIONS)


def _process_count(given: int | str | None) -> int:
    if not isinstance(given, str):
        return given or 1
    accelerators = accelerator_count() if given != "cpu" else 0
    if given == "gpu" and not accelerators:
        sys.exit("torchshim: --nproc-per-node gpu found no accelerator; give a number, or add --virtual-gpus N")
    return accelerators or len(cores.usable())


def _launch(args: argparse.Namespace, pass_local_rank: bool = False) -> int:
    count, nodes, node = _process_count(args.nproc_per_node), args.nnodes or 1, args.node_rank or 0
    address = environment.LOOPBACK if args.standalone else args.master_addr or environment.LOOPBACK
    job = {"GROUP_RANK": str(node), "GROUP_WORLD_SIZE": str(nodes),
           "TORCHELASTIC_RUN_ID": args.rdzv_id or uuid.uuid4().hex,
           "TORCHELASTIC_MAX_RESTARTS": str(args.max_restarts or 0)}

    def variables(attempt: int) -> list[dict[str, str]]:
        port = not args.standalone and args.master_port or (_DEFAULT_PORT if nodes > 1 else environment.free_port())
        places = [environment.Place(node * count + index, nodes * count, index, count) for index in range(count)]
        return [{**environment.child_variables(place, address, port), **job, "TORCHELASTIC_RESTART_COUNT": str(attempt)}
                for place in places]

    start = [sys.executable, "-u", "-m", "torchshim", "run", *["-m"] * bool(args.module), args.training_script]
    return supervise([[*start, *[f"--local-rank={index}"] * pass_local_rank, *args.training_script_args]
                      for index in range(count)], variables, args.max_restarts or 0)


def run(args: argparse.Namespace) -> None:
    """Run the job that parsed arguments describe. Exits with its status if it fails."""
    parser = get_args_parser()
    for action in parser._actions:  # other launchers fill these in themselves, with numbers as text
        if callable(action.type) and isinstance(text := getattr(args, action.dest, None), str):
            try:
                setattr(args, action.dest, action.type(text))
            except argparse.ArgumentTypeError as error:
                parser.error(f"{action.option_strings[0]}: {error}")
    _prepare(parser, args)
    if status := _launch(args):
        sys.exit(status)


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    run(get_args_parser().parse_args(args))


if __name__ == "__main__":
    main()
