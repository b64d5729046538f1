"""`python -m torchshim`, the same as the `torchshim` command."""

import sys

from torchshim.cli import main

if __name__ == "__main__":
    sys.exit(main())
