"""torchrun's job: `python -m torchshim.distributed.run --nproc-per-node N script.py`. `torchshim run` shares it."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from torchshim.distributed._control import options
from torchshim.distributed._control.launcher import launch

__all__ = ["get_args_parser", "main", "parse_args", "run"]


def get_args_parser() -> argparse.ArgumentParser:
    """The parser of the command line."""
    return options.add_to(argparse.ArgumentParser(
        description="Start the ranks of a job. PET_NAME gives the option --name its default.", allow_abbrev=False))


def parse_args(args: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line, by default this process's."""
    return get_args_parser().parse_args(options.spelt_out(sys.argv[1:] if args is None else args))


def run(args: argparse.Namespace) -> None:
    """Run the job that parsed arguments describe. Exits with its status if it fails."""
    if status := launch(options.settle(get_args_parser(), args)):
        sys.exit(status)


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    run(parse_args(args))


if __name__ == "__main__":
    main()
