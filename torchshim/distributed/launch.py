"""The older launcher: as `torchshim.distributed.run`, but it passes `--local-rank=N` to the script."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from torchshim.distributed.run import _launch, _prepare, get_args_parser

__all__ = ["main"]


def main(args: Sequence[str] | None = None) -> None:
    """Run the command."""
    parser = get_args_parser()
    parser.add_argument("--use-env", "--use_env", action="store_true",
                        help="do not pass --local-rank; the script reads LOCAL_RANK")
    options = parser.parse_args(args)
    _prepare(parser, options)
    if status := _launch(options, pass_local_rank=not options.use_env):
        sys.exit(status)


if __name__ == "__main__":
    main()
