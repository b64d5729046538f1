"""torchrun's command line and its `PET_` variables."""

from __future__ import annotations

import argparse
import copy
import math
import os
import re
import signal
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchshim._ranks import ending
from torchshim.distributed._ddp.replicas import CHECK_VARIABLE

STATIC_PORT, C10D_PORT = 29500, 29400
_WAITS = ("join_timeout", "timeout")
# These tune an elastic job's heartbeats and last call, or choose between stores that behave alike.
_IDLE_SETTINGS = ("read_timeout", "last_call_timeout", "close_timeout", "heartbeat_timeout", "keep_alive_interval",
                  "keep_alive_max_attempt", "use_libuv")
_INHERITED = {"virtual_gpus": "TORCHSHIM_VIRTUAL_GPUS", "check_replicas": CHECK_VARIABLE,
              "shutdown_timeout": ending.TIMEOUT_VARIABLE}
_LAUNCHERS = re.compile(r"torch(shim)?\.distributed\.(run|launch)")


def at_least(least: int, below: float = math.inf) -> Callable[[str], int]:
    """A parser of whole numbers."""

    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < below:
            limit = f" and below {below}" * (below < math.inf)
            raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}{limit}, but got {text!r}")
        return int(text)

    return parse


def _one_of(*choices: str, reason: str = "") -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            accepted = f"it takes {' or '.join(choices)}" if choices else "leave the option out"
            raise argparse.ArgumentTypeError(f"torchshim does not support {text!r}; {accepted}. {reason}".strip())
        return text

    return parse


def _switch(text: str) -> bool:
    return _one_of("1", "0", "true", "false")(text.lower()) in ("1", "true")


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a positive number of seconds, but got {text!r}")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _hosts(text: str) -> int:
    counts = {at_least(1)(item) for item in text.split(":", 1)}
    if len(counts) > 1:
        raise argparse.ArgumentTypeError(f"torchshim does not support an elastic range of hosts such as {text!r}. Give "
                                         "one number; --max-restarts then starts the same hosts again after a failure.")
    return counts.pop()


def _processes(text: str) -> int | str:
    return _one_of("gpu", "cpu", "auto", reason="Or give a number.")(text) if text.isalpha() else at_least(1)(text)


def _endpoint(text: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(\[[^\]]+\]|[^:/]+)(?::(\d+))?", text)
    if found is None:
        raise argparse.ArgumentTypeError(f"expected HOST[:PORT], with an IPv6 address in brackets, but got {text!r}")
    return found[1].strip("[]"), None if found[2] is None else at_least(0, 65536)(found[2])


def _settings(text: str) -> dict[str, Any]:
    parsers: dict[str, Callable[[str], Any]] = {**dict.fromkeys(_WAITS, _seconds), "is_host": _switch,
                                                "store_type": _one_of("tcp"), **dict.fromkeys(_IDLE_SETTINGS, str)}
    pairs = [[part.strip() for part in item.partition("=")] for item in _items(text)]
    return {name: parsers[_one_of(*parsers)(name)](value) for name, _, value in pairs}


def _streams(text: str) -> dict[int | None, int]:
    """Bits for stdout and stderr, by local rank. None stands for every rank."""
    if text.isdecimal():
        return {None: at_least(0, 4)(text)}
    pairs = [item.partition(":") for item in _items(text)]
    return {at_least(0)(rank): at_least(0, 4)(bits) for rank, _, bits in pairs}


def _phrases(text: str) -> list[str]:
    return [item.replace("\0", ",") for item in text.replace(",,", "\0").split(",") if item]


def _signals(text: str) -> list[signal.Signals]:
    for name in _items(text):
        if name not in signal.Signals.__members__ or name in ("SIGKILL", "SIGSTOP", "SIGCHLD"):
            raise argparse.ArgumentTypeError(f"{name!r} is no signal that the launcher can pass on")
    return [signal.Signals[name] for name in _items(text)]


class _Option(NamedTuple):
    name: str
    value: str  # what the help calls it; a switch has none
    parse: Callable[[str], Any]
    default: Any
    help: str
    short: str = ""
    launches: bool = True  # whether it makes `torchshim run` a launcher


_OPTIONS = (
    _Option("nproc_per_node", "N", _processes, 1, "start N ranks on this host; or gpu, cpu or auto, for one per "
            "accelerator or core"),
    _Option("nnodes", "N", _hosts, 1, "the number of hosts, each of which runs this command (default: 1)"),
    _Option("standalone", "", _switch, False, "one host, on loopback, at any free port"),
    _Option("node_rank", "I", at_least(0), None, "this host's number, from 0"),
    _Option("master_addr", "HOST", lambda text: text.strip("[]"), None, "the address of host 0 (default: loopback)"),
    _Option("master_port", "PORT", at_least(0, 65536), None, "a free port on host 0 (default: any for one host, else "
            f"{STATIC_PORT})"),
    _Option("rdzv_backend", "NAME", _one_of("static", "c10d"), "static", "static, or c10d to have the hosts numbered"),
    _Option("rdzv_endpoint", "HOST[:PORT]", _endpoint, None, "where the hosts meet"),
    _Option("rdzv_id", "NAME", str, "", "the job's name, which the ranks find in TORCHELASTIC_RUN_ID"),
    _Option("rdzv_conf", "KEY=VALUE,...", _settings, {}, "join_timeout, in seconds (default: 600), and is_host"),
    _Option("local_addr", "HOST", lambda text: text.strip("[]"), None, "under c10d, this host's address for the ranks"),
    _Option("max_restarts", "N", at_least(0), 0, "how often to start all ranks again after a failure (default: 0)"),
    _Option("shutdown_timeout", "SECONDS", at_least(0), None, "how long a rank may take to end (default: 30)"),
    _Option("signals_to_handle", "NAME,...", _signals, None, "the signals that are passed on, and end the job"),
    _Option("monitor_interval", "SECONDS", _seconds, 0.1, "look after the ranks at least this often"),
    _Option("role", "NAME", str, "default", "the ranks' ROLE_NAME, and the prefix of their lines under --tee"),
    _Option("virtual_local_rank", "", _switch, False, "show each rank only its own GPU, with LOCAL_RANK=0"),
    _Option("log_dir", "FOLDER", str, None, "where the logs go (default: a temporary folder)"),
    _Option("redirects", "STREAMS", _streams, {}, "send 1 (stdout), 2 (stderr) or 3 (both) to the logs; or by local "
            "rank, as in 0:1,1:3", "-r"),
    _Option("tee", "STREAMS", _streams, {}, "as --redirects, and show those lines too", "-t"),
    _Option("local_ranks_filter", "I,...", lambda text: set(map(at_least(0), _items(text))), set(),
            "show the output of these local ranks only"),
    _Option("duplicate_stdout_filters", "TEXT,...", _phrases, [], "copy the lines that --tee shows and that hold one "
            "of these to filtered_stdout.log"),
    _Option("duplicate_stderr_filters", "TEXT,...", _phrases, [], "likewise, to filtered_stderr.log"),
    _Option("start_method", "NAME", _one_of("spawn", "fork", "forkserver"), "spawn", "under each, a rank is a new "
            "interpreter"),
    _Option("event_log_handler", "null", _one_of("null", reason="The launcher has no events to log."), "null",
            "no other is supported"),
    _Option("logs_specs", "default", _one_of("default", reason="The launcher loads no plug-ins."), "default",
            "no other is supported"),
    _Option("numa_binding", "MODE", _one_of(reason="Each rank is bound to an even share of the cores."), None,
            "not supported"),
    _Option("virtual_gpus", "N", at_least(0), None, 'present N "cuda" devices that compute on the CPU', launches=False),
    _Option("check_replicas", "N", at_least(0), None, "have DDP compare the ranks' parameters every N steps",
            launches=False),
    _Option("module", "", _switch, False, "the program is a module's name, as in `python -m`", "-m", False),
    _Option("no_python", "", _switch, False, "the program is a command, such as a shell script", launches=False),
    _Option("run_path", "", _switch, False, "the program is a Python file, even with --no-python", launches=False),
)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_to(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """Give a parser the options. It keeps their text, and None for those left out; `settle` does the rest."""
    for item in _OPTIONS:
        details: dict[str, Any] = {"metavar": item.value} if item.value else {"action": "store_true", "default": None}
        parser.add_argument(*filter(None, dict.fromkeys([item.short, _flag(item.name), f"--{item.name}"])),
                            help=item.help, **details)
    parser.add_argument("training_script", metavar="program", help="the script, module or command")
    parser.add_argument("training_script_args", metavar="arguments", nargs=argparse.REMAINDER,
                        help="passed to the program")
    return parser


def spelt_out(words: Sequence[str]) -> list[str]:
    """A command line without abbreviated options. argparse's own expansion would trip over the program's options."""
    whole, place = list(words), 0
    while place < len(whole) and whole[place].startswith("-") and whole[place] != "--":
        start, equals, value = whole[place].partition("=")
        found = [item for item in _OPTIONS if start == item.short or _flag(item.name) == start.replace("_", "-")] or [
            item for item in _OPTIONS if _flag(item.name).startswith(start.replace("_", "-"))]
        if len(found) == 1:
            whole[place] = f"{_flag(found[0].name)}{equals}{value}"
            place += bool(found[0].value and not equals)
        place += 1
    return whole


def _variable(item: _Option) -> str:
    return f"PET_{item.name.upper()}"


def asks_for_ranks(args: argparse.Namespace) -> bool:
    """Whether `torchshim run` is to be a launcher. Variables do not count in a rank, nor if it runs a launcher."""
    launching = [item for item in _OPTIONS if item.launches]
    if any(getattr(args, item.name) is not None for item in launching):
        return True
    if args.no_launch or "TORCHELASTIC_RUN_ID" in os.environ or _LAUNCHERS.fullmatch(args.training_script):
        return False
    return args.training_script != "torchrun" and any(os.environ.get(_variable(item)) for item in launching)


def settle(parser: argparse.ArgumentParser, args: argparse.Namespace, launching: bool = True) -> argparse.Namespace:
    """The options' values, checked. Those that every process inherits are put in force."""
    options, inherited = copy.copy(args), set()
    for item in _OPTIONS:
        source, given = _flag(item.name), getattr(args, item.name, None)  # other launchers fill these in themselves
        if given is None and launching and (given := os.environ.get(_variable(item))):
            inherited.add(source := _variable(item))
        if isinstance(given, list):
            given = ",".join(phrase.replace(",", ",,") for phrase in given)
        elif given == "" and item.name in ("nproc_per_node", "nnodes", "node_rank") and source.startswith("-"):
            parser.error(f"{source} is empty; is a variable of the shell unset?")
        try:
            setattr(options, item.name, item.default if given in (None, "") else item.parse(str(given)))
        except argparse.ArgumentTypeError as error:
            parser.error(f"{source}: {error}")
    if "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE") != "1" and (
            twice := inherited & {"PET_NPROC_PER_NODE", "PET_NNODES"}):
        parser.error(f"this launcher runs in a rank of another, which has already used {' and '.join(sorted(twice))}. "
                     "Start the outer program with `torchshim run --no-launch`.")
    _check_program(parser, options)
    _settle_hosts(parser, options)
    os.environ.update({variable: str(number) for name, variable in _INHERITED.items()
                       if (number := getattr(options, name)) is not None})
    return options


def _check_program(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.run_path:
        options.module = options.no_python = False
    if options.module and options.no_python:
        parser.error("-m runs a module and --no-python a command; pass only one of them")
    if not (options.module or options.no_python or os.path.exists(options.training_script)):
        parser.error(f"there is no file {options.training_script!r}; pass -m before a module's name, or --no-python "
                     "before a command")


def _settle_hosts(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """Leave in `master_addr` and `master_port` where the hosts meet. No port means any."""
    numbered = options.rdzv_backend == "c10d"
    if options.rdzv_endpoint:
        options.master_addr, port = options.rdzv_endpoint
        options.master_port = options.master_port if port is None else port
    if options.master_port is None and (options.nnodes > 1 or options.rdzv_endpoint):
        options.master_port = C10D_PORT if numbered else STATIC_PORT
    if options.nnodes > 1 and (options.standalone or not options.master_addr or not options.master_port):
        parser.error("a job on several hosts needs --master-addr or --rdzv-endpoint with a fixed port, and cannot be "
                     "--standalone")
    if not numbered and (options.node_rank or 0) >= options.nnodes:
        parser.error(f"--node-rank must be below --nnodes ({options.nnodes})")
    if options.nnodes == 1 and (options.standalone or numbered):
        options.master_addr, options.master_port = options.local_addr, None
    options.join_timeout = next((options.rdzv_conf[name] for name in _WAITS if name in options.rdzv_conf), 600)
