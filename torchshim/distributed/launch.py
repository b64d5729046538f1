"""The older launcher: as `torchshim.distributed.run`, but it passes `--local-rank=N` to the script."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from torchshim.distributed._control import options
from torchshim.distributed.run import get_args_parser, run

__all__ = ["launch", "main", "parse_args"]


def parse_args(args: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line, by default this process's."""
    parser = get_args_parser()
    parser.add_argument("--use-env", "--use_env", action="store_true",
                        help="do not pass --local-rank; the script reads LOCAL_RANK")
    return parser.parse_args(options.spelt_out(sys.argv[1:] if args is None else args))


def launch(args: argparse.Namespace) -> None:
    """Run the job that parsed arguments describe. Exits with its status if it fails."""
    words = ["--local-rank=${local_rank}"] * (not args.use_env) + args.training_script_args
    run(argparse.Namespace(**{**vars(args), "training_script_args": words}))


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    launch(parse_args(args))


if __name__ == "__main__":
    main()
