"""Under mpirun only the tests in `ranks` and `accelerators` run: the others start jobs of their own."""

import os
from pathlib import Path

from torchshim._ranks.environment import mpi_place

collect_ignore = [path.name for path in Path(__file__).parent.glob("test_*.py")] if mpi_place() else []
if "RANK" not in os.environ and not mpi_place():
    collect_ignore.append("accelerators")
